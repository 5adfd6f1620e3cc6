package main

import (
	"math"
	"math/rand/v2"
	"runtime"
	"sync"

	"gonum.org/v1/gonum/floats"
)

// problem is a symmetric, positive definite matrix of so many rows. Its elements are worked out when needed.
type problem int

// at takes col ≤ row. The noise has eigenvalues within about 0.6√n of zero, which the diagonal outweighs.
func (n problem) at(row, col int) float64 {
	if row == col {
		return math.Sqrt(float64(n)) + 1
	}
	var source rand.PCG
	source.Seed(uint64(row)*0x9e3779b97f4a7c15, uint64(col))
	return float64(source.Uint64()>>11)/(1<<53) - 0.5
}

// sweep calls fn for every element on and below the diagonal, on all cores. It returns the sum of what fn adds to y.
func (n problem) sweep(fn func(row, col int, y []float64)) []float64 {
	parts := make([][]float64, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for first := range parts {
		parts[first] = make([]float64, n)
		workers.Go(func() {
			for row := first; row < int(n); row += len(parts) {
				for col := range row + 1 {
					fn(row, col, parts[first])
				}
			}
		})
	}
	workers.Wait()
	for _, part := range parts[1:] {
		floats.Add(parts[0], part)
	}
	return parts[0]
}

// residual returns ‖A·x − L·Lᵀ·x‖ / ‖A·x‖ for a random x, computed on the host. One wrong element of L shows in it.
func (n problem) residual(l func(row, col int) float64) float64 {
	x, r := make([]float64, n), rand.New(rand.NewPCG(1, 2))
	for i := range x {
		x[i] = 1 + r.Float64()
	}
	ax := n.sweep(func(row, col int, y []float64) {
		a := n.at(row, col)
		if y[row] += a * x[col]; col != row {
			y[col] += a * x[row]
		}
	})
	lx := n.sweep(func(row, col int, y []float64) { y[col] += l(row, col) * x[row] })
	llx := n.sweep(func(row, col int, y []float64) { y[row] += l(row, col) * lx[col] })
	return floats.Distance(ax, llx, 2) / floats.Norm(ax, 2)
}
