package sched

import (
	"context"
	"sync/atomic"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/limit"
)

// The keys under which the contexts of tasks give their parts.
type (
	runKey     struct{} // the *runContext
	holderKey  struct{} // the *limit.Holder of the nearest task with limits
	wrapperKey struct{} // the outermost context that this package has made
)

// runContext is Submit's context as the tasks of a run and of its bodies have it.
//
// A task may submit a run with its context, whose task submits another, and so on for ever. So a runContext answers by itself
// every question that a run asks, and it keeps neither its run nor the contexts of earlier runs alive.
type runContext struct {
	context.Context
	// detached is set if the embedded context has Submit's values, and is never cancelled.
	detached bool
	run      atomic.Pointer[Run] // nil once it has ended

	// tasks is derived from this context, and is cancelled when the run fails or ends.
	tasks  context.Context
	cancel context.CancelCauseFunc

	// These are what Submit's context has.
	trace     *Trace
	holder    *limit.Holder
	labels    any // pprof's
	hasLabels bool
}

func newRunContext(r *Run) *runContext {
	ctx := r.stop.Context
	c := &runContext{Context: ctx, trace: traceOf(ctx), labels: ctx.Value(labelsKey)}
	c.holder, _ = ctx.Value(holderKey{}).(*limit.Holder)
	c.hasLabels = c.labels != nil && hasLabels(ctx)
	// WithoutCancel of a task's own context has no values of the user's but those of that task's Submit.
	if task, ok := ctx.Value(wrapperKey{}).(context.Context); ok && ctx == context.WithoutCancel(task) {
		outer := ctx.Value(runKey{}).(*runContext)
		if c.Context, c.detached = outer.Context, true; !outer.detached {
			c.Context = context.WithoutCancel(outer.Context)
		}
	}
	c.run.Store(r)
	c.tasks, c.cancel = context.WithCancelCause(c)
	return c
}

func (c *runContext) Value(key any) any {
	switch key {
	case runKey{}:
		return c
	case wrapperKey{}:
		return c.tasks
	case holderKey{}:
		return c.holder
	case traceKey{}:
		return c.trace
	case labelsKey:
		return c.labels
	case core.WaiterKey{}, core.ScratchScopeKey{}:
		return nil // what belongs to the task that submitted the run is not for this run's tasks to use
	}
	return c.Context.Value(key)
}

// activeRunOf returns the run whose task ctx came from, unless that has ended.
func activeRunOf(ctx context.Context) *Run {
	if c, ok := ctx.Value(runKey{}).(*runContext); ok {
		if r := c.run.Load(); r != nil && !r.Ready() {
			return r
		}
	}
	return nil
}

// taskScope is the context of one call of a task's function, if the task needs more than its run's. It is a core.Waiter.
type taskScope struct {
	context.Context
	// holder is that of the task, if ownsHolder is set. Otherwise it is that of the nearest If or While with limits that the
	// task is in, or nil.
	holder     *limit.Holder
	ownsHolder bool
	audit      *audit.Work    // nil unless it is a host task that the simulator checks
	scratch    *scratchAccess // nil unless it declares scratch memory
}

func (s *taskScope) Value(key any) any {
	switch {
	case key == wrapperKey{}, key == core.WaiterKey{}:
		return s
	case key == holderKey{} && s.holder != nil:
		return s.holder
	case key == core.ScratchScopeKey{} && s.scratch != nil:
		return s.scratch
	}
	return s.Context.Value(key)
}

func (s *taskScope) NoteWait() {
	if s.audit != nil {
		s.audit.Waited.Store(true)
	}
}

func (s *taskScope) LendPermits() {
	if s.ownsHolder {
		s.holder.Lend()
	}
}

func (s *taskScope) RecallPermits(giveUp <-chan struct{}) {
	if s.ownsHolder {
		s.holder.Recall(giveUp)
	}
}
