package poisson

import "github.com/braid/braid/kernel"

//go:generate go tool braidc

// The kernels use the textbook's names: x is the solution, r the residual, p the direction of search, and q is A·p.
// rr, pq and next hold one number each: r·r at the start of a round, p·q, and r·r at its end.

// stencil computes q = A·p. Values beyond the grid's edges are zero.
//
//braid:kernel float32 float64
func stencil[T kernel.Float](i kernel.Index, side int, diagonal T, p, q []T) {
	at := int(i)
	column, sum := uint32(at)%uint32(side), diagonal*p[at]
	if column > 0 {
		sum -= p[at-1]
	}
	if column < uint32(side-1) {
		sum -= p[at+1]
	}
	if at >= side {
		sum -= p[at-side]
	}
	if at+side < len(p) {
		sum -= p[at+side]
	}
	q[i] = sum
}

//braid:kernel float32 float64
func dot[T kernel.Float](i kernel.Index, a, b []T, total kernel.Sum[T]) { total.Add(a[i] * b[i]) }

//braid:kernel float32 float64
func updateSolution[T kernel.Float](i kernel.Index, rr, pq, p, x []T) { x[i] += rr[0] / pq[0] * p[i] }

//braid:kernel float32 float64
func updateResidual[T kernel.Float](i kernel.Index, rr, pq, q, r []T) { r[i] -= rr[0] / pq[0] * q[i] }

//braid:kernel float32 float64
func updateDirection[T kernel.Float](i kernel.Index, rr, next, r, p []T) {
	p[i] = r[i] + next[0]/rr[0]*p[i]
}

// begin decides whether there is a first round.
//
//braid:kernel float32 float64
func begin[T kernel.Float](_ kernel.Index, stop Stop, rr []T, status []Status, again []bool) {
	s := Status{initial: float64(rr[0]), current: float64(rr[0]), curvature: 1}
	status[0], again[0] = s, s.outcome(stop) == running
}

// endRound counts a round, and decides whether there is another.
//
//braid:kernel float32 float64
func endRound[T kernel.Float](_ kernel.Index, stop Stop, pq, next, rr []T, status []Status, again []bool) {
	s := Status{Rounds: status[0].Rounds + 1, initial: status[0].initial, current: float64(next[0]), curvature: float64(pq[0])}
	rr[0], status[0], again[0] = next[0], s, s.outcome(stop) == running
}
