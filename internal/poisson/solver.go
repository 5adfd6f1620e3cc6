// Package poisson solves Poisson's equation on a square grid by conjugate gradients. Each step of the method is a small Go kernel,
// and the loop is a graph.WhileSet, so no number goes to the host until the end.
package poisson

import (
	"context"
	"errors"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
	"github.com/braid/braid/sched"
)

// Solver holds a problem on a device.
type Solver[T kernel.Float] struct {
	// Graph solves the problem, from a first guess of zero each time that it runs.
	Graph *graph.Graph

	scheduler     *sched.Scheduler
	stop          Stop
	b, x, r, p, q *gpu.Buffer[T]
	rr, pq, next  *gpu.Buffer[T]
	status        *gpu.Buffer[Status]
	again         *gpu.Buffer[bool]
	frees         []func() error
}

// New uploads a problem, and builds the graph that solves it.
func New[T kernel.Float](ctx context.Context, scheduler *sched.Scheduler, d *gpu.Device, problem Problem[T], stop Stop) (*Solver[T], error) {
	if err := problem.check(); err != nil {
		return nil, err
	}
	s := &Solver[T]{scheduler: scheduler, stop: stop}
	err := errors.Join(
		alloc(s, d, len(problem.Source), &s.b, &s.x, &s.r, &s.p, &s.q),
		alloc(s, d, 1, &s.rr, &s.pq, &s.next),
		alloc(s, d, 1, &s.status),
		alloc(s, d, 1, &s.again),
	)
	if err == nil {
		err = scheduler.Run(ctx, graph.Group(graph.Upload(s.b, problem.Source)))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Graph = s.build(problem.Side, 4+problem.Shift)
	return s, nil
}

// alloc makes buffers of n elements, which s.Close frees.
func alloc[T kernel.Float, E any](s *Solver[T], d *gpu.Device, n int, buffers ...**gpu.Buffer[E]) error {
	for _, into := range buffers {
		buffer, err := gpu.Alloc[E](d, n)
		if err != nil {
			return err
		}
		*into, s.frees = buffer, append(s.frees, buffer.Free)
	}
	return nil
}

// build names no edge: they all follow from what the kernels read and write.
func (s *Solver[T]) build(side int, diagonal T) *graph.Graph {
	cells, once := graph.Over(s.x), graph.N(1)
	round := graph.New().Add(
		stencilTask(cells, side, diagonal, s.p, s.q),
		dotTask(cells, s.p, s.q, s.pq),
		updateSolutionTask(cells, s.rr, s.pq, s.p, s.x),
		updateResidualTask(cells, s.rr, s.pq, s.q, s.r),
		dotTask(cells, s.r, s.r, s.next),
		updateDirectionTask(cells, s.rr, s.next, s.r, s.p),
		endRoundTask(once, s.stop, s.pq, s.next, s.rr, s.status, s.again),
	)
	return graph.New().Add(
		graph.Fill(s.x, 0),
		graph.Copy(s.r, s.b),
		graph.Copy(s.p, s.b),
		dotTask(cells, s.b, s.b, s.rr),
		beginTask(once, s.stop, s.rr, s.status, s.again),
		graph.WhileSet("conjugate gradients", s.again, round),
	)
}

// Result downloads what the last run of Graph left. If that did not converge, the error is [ErrRoundLimit], [ErrNotFinite] or
// [ErrBreakdown], and the other results say where it stopped.
func (s *Solver[T]) Result(ctx context.Context) ([]T, Status, error) {
	x, status := make([]T, s.x.Len()), make([]Status, 1)
	if err := s.scheduler.Run(ctx, graph.Group(graph.Download(x, s.x), graph.Download(status, s.status))); err != nil {
		return nil, Status{}, err
	}
	return x, status[0], status[0].err(s.stop)
}

// Close frees the solver's memory.
func (s *Solver[T]) Close() (err error) {
	for _, free := range s.frees {
		err = errors.Join(err, free())
	}
	s.frees = nil
	return err
}
