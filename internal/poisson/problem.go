package poisson

import (
	"fmt"
	"math"

	"github.com/braid/braid/kernel"
)

// MaxSide is the side of the largest grid.
const MaxSide = 16384

// Problem is the equation A·x = Source on a square grid. A is the five-point stencil with 4+Shift at its centre and -1 at each
// neighbour, and x is zero beyond the edges.
type Problem[T kernel.Float] struct {
	Side int
	// Shift is zero for Poisson's equation. A negative one can make A indefinite, which conjugate gradients cannot solve.
	Shift T
	// Source has a value for each cell, row by row.
	Source []T
}

// Uniform returns Poisson's equation with the same source in each cell. side is from 1 to [MaxSide].
func Uniform[T kernel.Float](side int, source T) Problem[T] {
	p := Problem[T]{Side: side, Source: make([]T, side*side)}
	for i := range p.Source {
		p.Source[i] = source
	}
	return p
}

func (p Problem[T]) check() error {
	if p.Side < 1 || p.Side > MaxSide || len(p.Source) != p.Side*p.Side {
		return fmt.Errorf("a grid needs a side from 1 to %d and a source for each cell, but has the side %d and %d sources", MaxSide, p.Side, len(p.Source))
	}
	return nil
}

// Residual returns the norm of Source - A·x, relative to that of Source. It is computed on the host, without the kernels. The
// solver only updates its own residual, which rounding lets drift from this true one.
func (p Problem[T]) Residual(x []T) float64 {
	at := func(row, column int) float64 {
		if min(row, column) < 0 || max(row, column) >= p.Side {
			return 0
		}
		return float64(x[row*p.Side+column])
	}
	var residual, source float64
	for i, b := range p.Source {
		row, column := i/p.Side, i%p.Side
		ax := float64(4+p.Shift)*at(row, column) - at(row, column-1) - at(row, column+1) - at(row-1, column) - at(row+1, column)
		residual, source = math.Hypot(residual, float64(b)-ax), math.Hypot(source, float64(b))
	}
	if residual == 0 {
		return 0 // also if the source is zero
	}
	return residual / source
}
