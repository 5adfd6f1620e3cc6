package poisson

import (
	"errors"
	"fmt"
	"math"
)

// These are the ways in which the solver fails to converge.
var (
	ErrRoundLimit = errors.New("no convergence within the limit of rounds")
	ErrNotFinite  = errors.New("the residual is NaN or infinite")
	ErrBreakdown  = errors.New("the method broke down")
)

// Stop says when the iteration ends.
type Stop struct {
	// Tolerance is the norm of the residual to reach, relative to that of the source.
	Tolerance float64
	MaxRounds int
}

// Status is how far the iteration has come.
type Status struct {
	Rounds           int
	initial, current float64 // r·r
	curvature        float64 // p·q of the last round, which is positive if the matrix is positive definite
}

type outcome int

const (
	running outcome = iota
	converged
	brokenDown
	notFinite
	outOfRounds
)

// outcome runs on the device, to end the loop, and on the host, to say why it ended.
func (s Status) outcome(stop Stop) outcome {
	switch {
	case s.curvature <= 0:
		return brokenDown
	case !(s.current <= math.MaxFloat64 && s.curvature <= math.MaxFloat64): // a NaN fails every comparison
		return notFinite
	case s.current <= stop.Tolerance*stop.Tolerance*s.initial:
		return converged
	case s.Rounds >= stop.MaxRounds:
		return outOfRounds
	}
	return running
}

// err returns nil if the iteration has converged.
func (s Status) err(stop Stop) error {
	switch s.outcome(stop) {
	case converged:
		return nil
	case brokenDown:
		return fmt.Errorf("%w in round %d, where p·Ap is %g: the matrix is not positive definite, or the numbers are too small", ErrBreakdown, s.Rounds, s.curvature)
	case notFinite:
		return fmt.Errorf("%w after %d rounds: the problem has such a value, or one that is too large", ErrNotFinite, s.Rounds)
	default:
		return fmt.Errorf("%w: after %d, the residual is %.3g and the tolerance %g", ErrRoundLimit, s.Rounds, math.Sqrt(s.current/s.initial), stop.Tolerance)
	}
}
