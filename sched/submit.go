package sched

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

// RunOption configures one run.
type RunOption func(*runConfig)

type runConfig struct{ after []*Run }

// After starts the run once runs have succeeded, and skips it if one fails. They may be of any scheduler.
func After(runs ...*Run) RunOption { return func(c *runConfig) { c.after = append(c.after, runs...) } }

// Submit starts a run of g and returns it. It waits for no device and runs none of the user's code. Whatever
// goes wrong, a mistake in the graph included, is the run's error.
//
// The first Submit freezes g. Its runs go one after another, in the order submitted, and each succeeds or
// fails alone. Runs of different graphs are ordered only by [After].
//
// Cancelling ctx skips the tasks that have not started. The run still waits for those that have.
func (s *Scheduler) Submit(ctx context.Context, g *graph.Graph, opts ...RunOption) *Run {
	return s.submit(ctx, g, callerGoesOn, opts)
}

// Run submits g, waits for the run's Done even if ctx ends, and returns its error.
func (s *Scheduler) Run(ctx context.Context, g *graph.Graph, opts ...RunOption) error {
	r := s.submit(ctx, g, callerWaits, opts)
	if ctx == nil {
		return r.Err()
	}
	if err := r.result.Block(ctx, nil); err != nil {
		r.cancel(err)
		<-r.Done()
	}
	return r.Err()
}

// Prepare does now what would otherwise slow g's first runs down: it checks and freezes g, loads its kernels, and builds
// its CUDA Graphs. It runs no task. It waits for the earlier runs of g, and returns at once if ctx ends.
//
// Loading and building can wait for running kernels, and hold up other launches meanwhile, so call Prepare before the
// device is busy. If a long kernel is running, Prepare gives it up to five seconds to end before it builds a graph of 256 tasks
// or more.
//
// Work with Late tasks or Replayable closures cannot be built without calling them, so it is built after the next run
// or two.
func (s *Scheduler) Prepare(ctx context.Context, g *graph.Graph) error {
	r := s.submit(ctx, g, prepareOnly, nil)
	if ctx == nil {
		return r.Err()
	}
	err := r.Wait(ctx)
	if err != nil {
		r.cancel(err)
	}
	return err
}

// submitMode says why a run is submitted.
type submitMode uint8

const (
	callerGoesOn submitMode = iota
	callerWaits             // so submitting may take a moment longer, to see a short run end
	prepareOnly
)

func (s *Scheduler) submit(ctx context.Context, g *graph.Graph, mode submitMode, opts []RunOption) *Run {
	r := &Run{scheduler: s, prepareOnly: mode == prepareOnly}
	r.stop.Context = ctx
	r.result.Init((*runGuard)(r))
	if s.config.observer != nil {
		r.submitted = time.Now()
	}
	for _, opt := range opts {
		opt(&r.edges.runConfig)
	}
	c, err := s.validate(r, g)
	if err == nil {
		err = s.register(r, c)
	}
	if err != nil {
		return r.refuse(err)
	}
	r.enqueue(mode == callerWaits)
	return r
}

func freeze(g *graph.Graph) (*dag.Frozen, error) {
	frozen, err := (*dag.Graph)(g).Freeze()
	return frozen, publicError(err)
}

// validate checks the arguments of a Submit, and returns the compiled graph.
func (s *Scheduler) validate(r *Run, g *graph.Graph) (_ *compiledGraph, err error) {
	switch r.source, err = freeze(g); {
	case err != nil:
		return nil, err
	case r.stop.Context == nil:
		return nil, errors.New("the context is nil")
	case slices.Contains(r.edges.after, nil):
		return nil, errors.New("sched.After was given a nil run")
	}
	return s.compile(r.source)
}

// register holds the graph's memory, and adds the run to the scheduler's list. Once that has succeeded, the run must be
// passed to enqueue.
func (s *Scheduler) register(r *Run, c *compiledGraph) error {
	if err := c.held.Hold(); err != nil {
		if s.runs.isClosed() {
			return errClosed // the platform may have freed the memory
		}
		return publicError(err)
	}
	r.compiled = c
	err := s.runs.add(r, r.body != nil)
	if errors.Is(err, errShuttingDown) {
		if r.admittedFor = s.waitingRunOf(r.stop.Context); r.admittedFor != nil {
			err = s.runs.add(r, true)
		}
	}
	if err != nil {
		c.held.Drop()
	}
	return err
}

// refuse ends a run that was not registered.
func (r *Run) refuse(err error) *Run {
	r.phase, r.err, r.edges.after = ended, err, nil
	r.result.Resolve(err)
	return r
}

// enqueue puts the run behind the earlier runs of its graph and those of After, and starts it if there are none.
func (r *Run) enqueue(callerWaits bool) {
	// A blocker may end before it has been counted, so r.blockers means nothing until the phase changes.
	blockers, refusal := 0, r.compiled.lostDevice()
	if refusal == nil {
		refusal = core.ContextError(r.stop.Context)
	}
	if r.compiled.queue.push(r) {
		blockers++
	}
	for _, earlier := range r.edges.after {
		if pending, err := earlier.addFollower(r); pending {
			blockers++
		} else if err != nil && refusal == nil {
			refusal = skipped(err)
		}
	}
	if refusal == nil && blockers > 0 && wouldDeadlock(r) {
		refusal = ErrDeadlock
	}

	r.mu.Lock()
	r.phase = queued
	r.blockers += blockers
	if refusal != nil {
		r.failLocked(refusal)
	}
	if r.blockers > 0 && r.err == nil {
		r.scheduler.counts.setQueuedLocked(r, true)
		r.watchContextLocked()
	}
	next := r.startOrEndLocked()
	r.mu.Unlock()
	worker{run: r, callerWaits: callerWaits}.proceed(next)
}

// addFollower makes r unblock follower when it ends. If r has ended, it returns r's error instead.
func (r *Run) addFollower(follower *Run) (pending bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Ready() {
		return false, r.err
	}
	if followers := r.edges.followers; len(followers) == cap(followers) { // a long run must not gather the followers that were cancelled meanwhile
		followers = slices.DeleteFunc(followers, (*Run).Ready)
		r.edges.followers = slices.Grow(followers, len(followers))
	}
	r.edges.followers = append(r.edges.followers, follower)
	return true, nil
}
