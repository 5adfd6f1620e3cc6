package cublas_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func each(t *testing.T, fn func(t *testing.T, s *sched.Scheduler, d *gpu.Device)) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) { fn(t, must(sched.New(p)), p.Devices()[0]) })
}

// operand is a matrix inside a larger one, on the device and as the host expects it.
type operand[T cublas.Float] struct {
	cublas.Matrix[T]
	buffer *gpu.Buffer[T]
	values []T
	at     func(i, j int) *T
}

// newOperand has small whole numbers, for which all arithmetic is exact. It is a transpose half of the time.
func newOperand[T cublas.Float](t *testing.T, r *rand.Rand, d *gpu.Device, rows, cols int, prepare func(operand[T])) operand[T] {
	flip, top, left := r.IntN(2) == 0, r.IntN(3), r.IntN(3)
	if flip {
		rows, cols = cols, rows
	}
	height, width := top+rows+r.IntN(2), left+cols+r.IntN(2)
	o := operand[T]{values: make([]T, height*width)}
	for i := range o.values {
		o.values[i] = T(r.IntN(7) - 3)
	}
	o.at = func(i, j int) *T {
		if flip {
			i, j = j, i
		}
		return &o.values[(top+i)*width+left+j]
	}
	if prepare != nil {
		prepare(o)
	}
	o.buffer = gputest.Alloc(t, d, o.values...)
	if o.Matrix = cublas.NewMatrix(o.buffer, height, width).Slice(top, top+rows, left, left+cols); flip {
		o.Matrix = o.T()
	}
	return o
}

func forEach(rows, cols int, fn func(i, j int)) {
	for i := range rows {
		for j := range cols {
			fn(i, j)
		}
	}
}

func sum[T cublas.Float](n int, term func(int) T) (total T) {
	for i := range n {
		total += term(i)
	}
	return total
}

func side(r *rand.Rand) int { return []int{0, 1, 2, 5, 17, 40}[r.IntN(6)] }

// Each case returns a task, and an operand with the values that it must leave, the elements around it included.

func gemmCase[T cublas.Float](t *testing.T, r *rand.Rand, d *gpu.Device) (*graph.Task, operand[T]) {
	m, n, k, alpha, beta := side(r), side(r), side(r), T(r.IntN(4)-1), T(r.IntN(3))
	a, b := newOperand[T](t, r, d, m, k, nil), newOperand[T](t, r, d, k, n, nil)
	c := newOperand(t, r, d, m, n, func(c operand[T]) {
		if beta == 0 {
			forEach(m, n, func(i, j int) { *c.at(i, j) = T(math.NaN()) })
		}
	})
	forEach(m, n, func(i, j int) {
		if beta == 0 {
			*c.at(i, j) = 0
		}
		*c.at(i, j) = alpha*sum(k, func(x int) T { return *a.at(i, x) * *b.at(x, j) }) + beta**c.at(i, j)
	})
	return cublas.Gemm(alpha, a.Matrix, b.Matrix, beta, c.Matrix), c
}

func halfOf[T cublas.Float](r *rand.Rand, m cublas.Matrix[T]) (_ cublas.Triangle[T], has func(i, j int) bool) {
	switch r.IntN(3) {
	case 0:
		return m.Upper(), func(i, j int) bool { return i <= j }
	case 1:
		return m.T().Upper().T(), func(i, j int) bool { return i >= j }
	}
	return m.Lower(), func(i, j int) bool { return i >= j }
}

func syrkCase[T cublas.Float](t *testing.T, r *rand.Rand, d *gpu.Device) (*graph.Task, operand[T]) {
	n, k, alpha, beta := side(r), side(r), T(r.IntN(4)-1), T(r.IntN(3))
	a, c := newOperand[T](t, r, d, n, k, nil), newOperand[T](t, r, d, n, n, nil)
	half, has := halfOf(r, c.Matrix)
	forEach(n, n, func(i, j int) {
		if has(i, j) {
			*c.at(i, j) = alpha*sum(k, func(x int) T { return *a.at(i, x) * *a.at(j, x) }) + beta**c.at(i, j)
		}
	})
	return cublas.Syrk(alpha, a.Matrix, beta, half), c
}

// trsmCase multiplies a known x by the triangle, so that solving must give it back.
func trsmCase[T cublas.Float](t *testing.T, r *rand.Rand, d *gpu.Device) (*graph.Task, operand[T]) {
	m, n, where, unit := min(side(r), 6), min(side(r), 7), cublas.Side(r.IntN(2)), r.IntN(2) == 0
	order := []int{m, n}[where]
	a := newOperand(t, r, d, order, order, func(a operand[T]) {
		for i := range order {
			*a.at(i, i) = 2
		}
	})
	half, has := halfOf(r, a.Matrix)
	if unit {
		half = half.Unit()
	}
	element := func(i, j int) T {
		switch {
		case !has(i, j):
			return 0
		case unit && i == j:
			return 1
		}
		return *a.at(i, j)
	}
	x := func(i, j int) T { return T((i*5+j*3)%7 - 3) }
	b := newOperand(t, r, d, m, n, func(b operand[T]) {
		forEach(m, n, func(i, j int) {
			*b.at(i, j) = sum(order, func(k int) T {
				if where == cublas.Left {
					return element(i, k) * x(k, j)
				}
				return x(i, k) * element(k, j)
			})
		})
	})
	forEach(m, n, func(i, j int) { *b.at(i, j) = 2 * x(i, j) })
	return cublas.Trsm(where, 2, half, b.Matrix), b
}

func dotCase[T cublas.Float](t *testing.T, r *rand.Rand, d *gpu.Device) (*graph.Task, operand[T]) {
	x := newOperand[T](t, r, d, side(r), 10*side(r), nil)
	n := len(x.values) / 2
	result := operand[T]{buffer: gputest.Alloc[T](t, d, 9), values: []T{sum(n, func(i int) T { return x.values[i] * x.values[n+i] })}}
	return cublas.Dot(result.buffer, x.buffer.Slice(0, n), x.buffer.Slice(n, 2*n)), result
}

func checkCases[T cublas.Float](t *testing.T, s *sched.Scheduler, d *gpu.Device) {
	for name, makeCase := range map[string]func(*testing.T, *rand.Rand, *gpu.Device) (*graph.Task, operand[T]){
		"gemm": gemmCase[T], "syrk": syrkCase[T], "trsm": trsmCase[T], "dot": dotCase[T],
	} {
		for seed := range uint64(60) {
			task, want := makeCase(t, rand.New(rand.NewPCG(seed, 1)), d)
			got := make([]T, len(want.values))
			g := graph.New().Add(graph.Upload(want.buffer, gputest.Read(t, want.buffer)), task, graph.Download(got, want.buffer))
			for round := range 7 { // on streams, captured and replayed
				require.NoError(t, s.Run(t.Context(), g), "%s, seed %d", name, seed)
				require.Equal(t, want.values, got, "%s, seed %d, round %d", name, seed, round)
			}
		}
	}
}

func TestFloat32MatchesTheHost(t *testing.T) { each(t, checkCases[float32]) }

func TestFloat64MatchesTheHost(t *testing.T) { each(t, checkCases[float64]) }

func TestPrecisionIsThatOfTheResult(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const n, fine = 128, 1 + 0x1p-20 // which tensor cores' ten bits would round to one
		square := func(b *gpu.Buffer[float32]) cublas.Matrix[float32] { return cublas.NewMatrix(b, n, n) }
		halves, a, identity := must(gpu.Alloc[float16.Float16](d, n*n)), must(gpu.Alloc[float32](d, n*n)), make([]float32, n*n)
		for i := range n {
			identity[i*n+i] = 1
		}
		c, e := must(gpu.Alloc[float32](d, n*n)), must(gpu.Alloc[float32](d, n*n))
		require.NoError(t, s.Run(t.Context(), graph.New().Add(
			graph.Fill(halves, float16.Fromfloat32(33)), graph.Fill(c, 1),
			cublas.GemmHalf(1, cublas.NewMatrix(halves, n, n), cublas.NewMatrix(halves, n, n).T(), 1, square(c)),
			graph.Fill(a, fine), cublas.Gemm(1, square(a), square(gputest.Alloc(t, d, identity...)), 0, square(e)),
		)))
		assert.EqualValues(t, 33*33*n+1, gputest.Read(t, c)[n*n-1], "beyond half precision's range")
		assert.EqualValues(t, float32(fine), gputest.Read(t, e)[n*n-1])
	})
}

// The long inner side makes cuBLAS split its sums over the workspace, as Dot does too.
func TestSixteenChainsOfProductsInParallel(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const chains, links, n = 16, 4, 4
		k := 1 << 15
		if d.Simulated() {
			k = 64
		}
		want, got, graphs := make([]float64, 2*chains), make([]float64, 2*chains), []*graph.Graph{graph.New(), graph.New()}
		for i := range chains {
			a, c, dot := must(gpu.Alloc[float64](d, n*k)), must(gpu.Alloc[float64](d, n*n)), must(gpu.Alloc[float64](d, 1))
			g, v := graphs[i%2].Add(graph.Fill(c, 0)), 0.0
			for link := range links {
				v = float64(i + link)
				g.Add(graph.Fill(a, v), cublas.Gemm(1, cublas.NewMatrix(a, n, k), cublas.NewMatrix(a, n, k).T(), 2, cublas.NewMatrix(c, n, n)))
				want[2*i] = 2*want[2*i] + v*v*float64(k)
			}
			want[2*i+1] = v * v * float64(n*k)
			g.Add(cublas.Dot(dot, a, a), graph.Download(got[2*i:][:1], c.Slice(5, 6)), graph.Download(got[2*i+1:][:1], dot))
		}
		for range 30 {
			clear(got)
			require.NoError(t, event.WaitAll(t.Context(), s.Submit(t.Context(), graphs[0]), s.Submit(t.Context(), graphs[1])))
			require.Equal(t, want, got)
		}
	})
}

func TestTasksAreReplayed(t *testing.T) {
	p, backend := gputest.Sim(t, sim.KeepLog())
	s, x := must(sched.New(p)), gputest.Alloc[float32](t, p.Devices()[0], 0, 3)
	g := graph.Group(cublas.Dot(x.Slice(0, 1), x.Slice(1, 2), x.Slice(1, 2)))
	gputest.Eventually(t, "a run launches a CUDA Graph", func() bool {
		before := len(backend.Log())
		require.NoError(t, s.Run(t.Context(), g))
		for _, call := range backend.Log()[before:] {
			if call.Name == "cuGraphLaunch" {
				return true
			}
		}
		return false
	})
	assert.Equal(t, []float32{9, 3}, gputest.Read(t, x))
}

func TestMistakesFailBeforeAnythingRuns(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Devices(2))
	s, d := must(sched.New(p)), p.Devices()
	buffer := func(n int) *gpu.Buffer[float32] { return gputest.Alloc(t, d[0], make([]float32, n)...) }
	matrix := func(rows, cols int) cublas.Matrix[float32] { return cublas.NewMatrix(buffer(rows*cols), rows, cols) }
	m, witness := matrix(4, 4), buffer(1)
	far := cublas.NewMatrix(must(gpu.Alloc[float32](d[1], 16)), 4, 4)
	for i, c := range []struct {
		task *graph.Task
		want string
	}{
		{cublas.Gemm(1, matrix(2, 3), matrix(2, 3), 0, matrix(2, 3)), "a is 2 by 3, b is 2 by 3"},
		{cublas.Gemm(1, m, m, 0, m.T()), "overlaps an input"},
		{cublas.Gemm(1, m.Slice(0, 2, 0, 2), m.Slice(2, 4, 2, 4), 0, m.Slice(1, 3, 1, 3)), "overlaps an input"},
		{cublas.Gemm(1, m.Slice(0, 2, 2, 4), matrix(2, 2), 0, m.Slice(1, 3, 1, 3)), "overlaps an input"},
		{cublas.Gemm(1, m, m, 0, far), "copy that over first"},
		{cublas.Gemm(1, m, cublas.Matrix[float32]{}, 0, far.Slice(0, 9, 0, 0)), "out of range for a matrix of 4 by 4"},
		{cublas.Gemm(1, cublas.NewMatrix[float32](nil, 1, 1), m, 0, m), "has no buffer"},
		{cublas.Gemm(1, cublas.NewMatrix(witness, 2, 2), m, 0, m), "has 4 elements, and its buffer 1"},
		{cublas.Gemm(1, cublas.NewMatrix(witness, -1, -1), m, 0, m), "cannot be -1 by -1"},
		{cublas.Gemm(1, cublas.NewBatch(buffer(8), 2, 2, 2), matrix(2, 2), 0, cublas.NewBatch(buffer(12), 3, 2, 2)), "a is 2 of 2 by 2"},
		{cublas.Gemm(1, cublas.NewBatch(buffer(8), 3, 2, 2), m, 0, m), "does not have the 8 elements"},
		{cublas.Syrk(1, cublas.NewBatch(buffer(32), 2, 4, 4), 0, m.Lower()), "only Gemm and GemmMixed take a batch"},
		{cublas.GemmMixed(1, m, m, 0, cublas.NewMatrix(must(gpu.Alloc[float16.Float16](d[0], 16)), 4, 4)), "can be stored only as that or as float32"},
		{cublas.Gemv(1, m, buffer(4), 0, buffer(3)), "x has 4 elements and y 3"},
		{cublas.Syrk(1, matrix(3, 4), 0, m.Lower()), "c must be 3 by 3"},
		{cublas.Syrk(1, matrix(4, 4), 0, m.Lower().Unit()), "cannot be Unit"},
		{cublas.Trsm(cublas.Right, 1, m.Lower(), matrix(4, 3)), "a must be 3 by 3"},
		{cublas.Trsm(7, 1, m.Lower(), matrix(4, 4)), "Left or Right"},
		{cublas.Dot(buffer(2), witness, witness), "mismatched lengths"},
		{cublas.Dot(witness, witness, buffer(1)), "overlaps an input"},
		{cublas.Dot(witness, nil, nil), "a buffer is nil"},
	} {
		err := s.Run(t.Context(), graph.New().Then(graph.Fill(witness, 1)).Then(c.task))
		require.ErrorContains(t, err, c.want, fmt.Sprint("case ", i))
		_, named := errors.AsType[*sched.TaskError](err)
		assert.True(t, named)
	}
	assert.Equal(t, []float32{0}, gputest.Read(t, witness))
	require.ErrorContains(t, s.Run(t.Context(), graph.Group(cublas.Gemm(1, m, m, 0, matrix(4, 4)).On(d[1]))), "its buffers are on device 0")
	require.NoError(t, s.Run(t.Context(), graph.Group(cublas.Gemm(1, m.Slice(0, 2, 0, 2), m.Slice(1, 3, 0, 2), 0, m.Slice(0, 2, 2, 4)))), "side by side")
}
