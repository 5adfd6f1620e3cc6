package main

import (
	_ "embed"
	"sync/atomic"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
)

//go:embed potrf.ptx
var ptx []byte

// blockSide is the largest block that potrf takes.
const blockSide = 128

var potrf = &gpu.Kernel{Name: "potrf", Image: ptx, Sim: func(n, stride int32, block []float64, failed []uint32) {
	if !(gonum.Implementation{}).Dpotrf(blas.Lower, int(n), block, int(stride)) {
		atomic.StoreUint32(&failed[0], 1)
	}
}}

// tiling stores the tiles on and below the diagonal, one after another, each by rows.
type tiling struct{ n, side int }

// count returns how many tiles there are along the diagonal.
func (t tiling) count() int { return (t.n + t.side - 1) / t.side }

// extent returns the side of the i-th of them. The last may be smaller.
func (t tiling) extent(i int) int { return min(t.side, t.n-i*t.side) }

func (t tiling) offset(i, j int) int { return i*(i+1)/2*t.side*t.side + j*t.side*t.extent(i) }

// index returns the place of an element on or below the diagonal.
func (t tiling) index(row, col int) int {
	return t.offset(row/t.side, col/t.side) + row%t.side*t.extent(col/t.side) + col%t.side
}

func (t tiling) size() int { return t.index(t.n-1, t.n-1) + 1 }

// factorise returns the graph that replaces a by L, where A = L·Lᵀ. It is the textbook's three loops: every edge
// comes from the tiles that the tasks use. failed is set if A is not positive definite.
func (t tiling) factorise(a *gpu.Buffer[float64], failed *gpu.Buffer[uint32]) *graph.Graph {
	data := func(i, j int) *gpu.Buffer[float64] {
		return a.Slice(t.offset(i, j), t.offset(i, j)+t.extent(i)*t.extent(j))
	}
	tile := func(i, j int) cublas.Matrix[float64] { return cublas.NewMatrix(data(i, j), t.extent(i), t.extent(j)) }
	// The next diagonal tile holds up everything, so the tasks that lead to it are urgent.
	urgentIf := func(critical bool, task *graph.Task) *graph.Task {
		if critical {
			task.Priority(-1)
		}
		return task
	}

	g := graph.New()
	for k := range t.count() {
		for _, task := range factoriseTile(data(k, k), t.extent(k), failed) {
			g.Add(task.Priority(-1))
		}
		for i := k + 1; i < t.count(); i++ {
			g.Add(urgentIf(i == k+1, cublas.Trsm(cublas.Right, 1, tile(k, k).Lower().T(), tile(i, k))))
		}
		for j := k + 1; j < t.count(); j++ {
			g.Add(urgentIf(j == k+1, cublas.Syrk(-1, tile(j, k), 1, tile(j, j).Lower())))
			for i := j + 1; i < t.count(); i++ {
				g.Add(urgentIf(i == k+2, cublas.Gemm(-1, tile(i, k), tile(j, k).T(), 1, tile(i, j))))
			}
		}
	}
	return g
}

// factoriseTile does the same within one tile of n rows, by blocks that potrf takes.
func factoriseTile(data *gpu.Buffer[float64], n int, failed *gpu.Buffer[uint32]) (tasks []*graph.Task) {
	m, threads := cublas.NewMatrix(data, n, n), gpu.Dims{Grid: [3]int{1}, Block: [3]int{16, 16}}
	for lo := 0; lo < n; lo += blockSide {
		hi := min(lo+blockSide, n)
		tasks = append(tasks, graph.Launch(potrf, threads, int32(hi-lo), int32(n), data.Slice(lo*n+lo, (hi-1)*n+hi), gpu.Atomic(failed)))
		if below := m.Slice(hi, n, lo, hi); hi < n {
			tasks = append(tasks,
				cublas.Trsm(cublas.Right, 1, m.Slice(lo, hi, lo, hi).Lower().T(), below),
				cublas.Syrk(-1, below, 1, m.Slice(hi, n, hi, n).Lower()))
		}
	}
	return tasks
}
