package sched

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

// Run is one execution of a graph.
type Run struct {
	result    core.Future
	scheduler *Scheduler
	ctx       context.Context // Submit's
	graph     *dag.Frozen     // nil if the graph is invalid
	binding   *binding        // nil if the run was refused
	body      *bodyOf         // nil unless it runs the body of an If or a While
	failed    atomic.Bool     // err is set
	launched  atomic.Bool     // it has enqueued work
	replays   atomic.Int32    // the CUDA Graphs that it and its bodies have launched
	submitted time.Time       // if it is observed

	older, newer *Run // in the scheduler's list, under its lock
	ticket       ticket

	mu        sync.Mutex // guards the rest
	phase     phase
	err       error  // the first
	runConfig        // until the run starts
	blockers  int    // how many things a queued run still waits for
	waiters   []*Run // the runs that come After this one
	waitsFor  []*Run // the runs that its tasks are waiting for
	unwatch   func() bool
	futures   map[int32]*core.Future // by task
	inner     *innerState            // nil until a body is run or asked about

	// These are set when the run starts. After a success, progress goes back to the program.
	program    *program
	progress   *progress
	busy       int // units that have been released and have not ended
	taskCtx    context.Context
	cancelTask context.CancelCauseFunc
	ownLabels  bool      // Submit's context has pprof labels
	timing     *timing   // nil unless it is traced
	started    time.Time // if it is traced or observed
}

type phase uint8

const (
	joining phase = iota // Submit is still at work, and nobody else may end the run
	queued
	active
	ended
)

// Done is closed when the run has ended. Nothing of it then still runs or touches memory.
func (r *Run) Done() <-chan struct{} { return r.result.Done() }

// Err returns the run's first error. It is nil until Done is closed. A task's failure is a [*TaskError]. A run
// whose context ended before it did has that context's error.
func (r *Run) Err() error { return r.result.Err() }

// Ready reports whether Done is closed.
func (r *Run) Ready() bool { return r.result.Ready() }

// Wait waits for Done and returns Err. If ctx ends first it returns that error, and the run goes on.
func (r *Run) Wait(ctx context.Context) error { return r.result.Wait(ctx) }

func freeze(g *graph.Graph) (*dag.Frozen, error) {
	frozen, err := (*dag.Graph)(g).Freeze()
	if m, ok := errors.AsType[*dag.TaskMistake](err); ok {
		return nil, &TaskError{Task: m.Task, Err: m.Err}
	}
	return frozen, err
}

// admit does all that can refuse a run. Once it has succeeded, the run must go through end.
func (r *Run) admit(g *graph.Graph) (err error) {
	if r.graph, err = freeze(g); err != nil {
		return err
	}
	if r.ctx == nil {
		return errors.New("the context is nil")
	}
	for _, earlier := range r.after {
		if earlier == nil {
			return errors.New("sched.After was given a nil run")
		}
	}
	b, err := r.scheduler.bind(r.graph)
	if err != nil {
		return err
	}
	return r.enlist(b)
}

// enlist is the part of admit that a body's run needs too.
func (r *Run) enlist(b *binding) error {
	if err := b.hold(); err != nil {
		return err
	}
	r.binding = b
	if !r.scheduler.register(r) {
		drop(b.held)
		r.binding = nil
		return errClosed
	}
	return nil
}

// refuse ends a run that was not admitted.
func (r *Run) refuse(err error) *Run {
	r.phase, r.err = ended, err
	r.result.Resolve(err)
	return r
}

// join puts the run behind the earlier runs of its graph and those of After, and starts it if there are none.
func (r *Run) join(waits bool) {
	// A release may come before it has been counted, so until the phase changes the count means nothing.
	blockers, refusal := 0, r.binding.lost()
	if refusal == nil {
		refusal = core.ContextError(r.ctx)
	}
	if r.binding.queue.push(r) {
		blockers++
	}
	for _, earlier := range r.after {
		if pending, err := earlier.addWaiter(r); pending {
			blockers++
		} else if err != nil && refusal == nil {
			refusal = skipped(err)
		}
	}
	if refusal == nil && blockers > 0 && r.doomed() {
		refusal = ErrDeadlock
	}

	r.mu.Lock()
	r.phase = queued
	r.blockers += blockers
	if refusal != nil {
		r.fail(refusal)
	}
	if r.blockers > 0 && r.err == nil {
		r.watchContext()
	}
	r.reconsider(waits)
}

// addWaiter makes r release waiter when it ends. If it has ended, it returns its error instead.
func (r *Run) addWaiter(waiter *Run) (pending bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.result.Ready() {
		return false, r.err
	}
	r.waiters = append(r.waiters, waiter)
	return true, nil
}

// watchContext makes the end of Submit's context felt at once. A run that is active and whose futures nobody
// holds needs no such thing, since it looks before each task. The caller holds r.mu.
func (r *Run) watchContext() {
	if r.unwatch == nil && r.ctx.Done() != nil {
		r.unwatch = context.AfterFunc(r.ctx, func() { r.cancel(core.ContextError(r.ctx)) })
	}
}

// unblock tells a queued run that one thing it waited for has ended, with the given error.
func (r *Run) unblock(err error) {
	r.mu.Lock()
	r.blockers--
	if err != nil {
		r.fail(skipped(err))
	}
	r.reconsider(false)
}

// cancel fails the run, unless it has failed or ended already.
func (r *Run) cancel(err error) {
	r.mu.Lock()
	r.fail(err)
	r.reconsider(false)
}

// reconsider starts or ends a queued run if it is time to, and unlocks r.mu.
func (r *Run) reconsider(waits bool) {
	switch {
	case r.phase == queued && r.err != nil:
		r.end()
	case r.phase == queued && r.blockers == 0:
		r.start(waits)
	default:
		r.mu.Unlock()
	}
}

// fail notes the run's first error. The caller holds r.mu.
func (r *Run) fail(err error) {
	if r.err != nil || r.phase == ended {
		return
	}
	if cancelled := core.ContextError(r.ctx); cancelled != nil {
		err = cancelled // it came first, and is likely the cause
	}
	r.err = err
	r.failed.Store(true)
	if r.cancelTask != nil {
		r.cancelTask(err)
	}
	if r.body != nil {
		r.body.root.cancel(r.body.explain(err)) // a body's lock is taken before its root's
	}
	r.withdrawClaims()
	r.settleAll()
}

// stopped reports whether tasks must no longer start. The caller does not hold r.mu.
func (r *Run) stopped() bool {
	if r.failed.Load() {
		return true
	}
	if r.ctx.Err() == nil {
		return false
	}
	r.cancel(core.ContextError(r.ctx))
	return true
}

// end ends a run of which nothing is in progress, and unlocks r.mu.
func (r *Run) end() {
	if err := core.ContextError(r.ctx); err != nil {
		r.fail(err)
	}
	wasActive := r.phase == active
	r.phase, r.after = ended, nil
	r.settleAll()
	if r.unwatch != nil {
		r.unwatch()
	}
	if r.cancelTask != nil {
		r.cancelTask(nil)
	}
	if wasActive {
		r.retire()
	}
	drop(r.binding.held)
	if !r.reported() {
		r.conclude()
		return
	}
	r.mu.Unlock()
	go func(ended time.Time) {
		r.report(ended)
		r.mu.Lock()
		r.conclude()
	}(time.Now())
}

// conclude closes Done, releases the runs that wait for this one, and unlocks r.mu.
func (r *Run) conclude() {
	next := r.binding.queue.remove(r)
	r.scheduler.count(r) // first, so that whoever sees Done sees that too
	r.result.Resolve(r.err)
	waiters := r.waiters
	r.waiters = nil
	r.mu.Unlock()
	r.scheduler.unregister(r)

	// A run that ends without enqueueing anything ends inside the call that started it. Handing its
	// successors to another goroutine keeps a long line of such runs from nesting.
	release := func(successor *Run, err error) {
		if r.launched.Load() {
			successor.unblock(err)
		} else {
			go successor.unblock(err)
		}
	}
	if next != nil {
		release(next, nil)
	}
	for _, w := range waiters {
		release(w, r.err)
	}
}
