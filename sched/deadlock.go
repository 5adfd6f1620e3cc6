package sched

import (
	"context"
	"slices"

	"github.com/braid/braid/internal/core"
)

// runKey finds the run in the context of one of its tasks.
type runKey struct{}

// taskContext is Submit's context as a run's tasks have it.
type taskContext struct {
	context.Context
	run *Run
}

func (c *taskContext) Value(key any) any {
	switch key {
	case runKey{}:
		return c.run
	case core.LenderKey{}:
		return nil // the places of the task that submitted the run are not for these tasks to lend
	}
	return c.Context.Value(key)
}

// activeRunOf returns the run whose task ctx came from, unless that has ended.
func activeRunOf(ctx context.Context) *Run {
	if r, ok := ctx.Value(runKey{}).(*Run); ok && !r.Ready() {
		return r
	}
	return nil
}

// runGuard refuses waits for a run, or for its tasks, that could never end.
type runGuard Run

func (g *runGuard) BeginWait(ctx context.Context, f *core.Future) (end func(), err error) {
	waiter := activeRunOf(ctx)
	if waiter == nil {
		return nil, nil
	}
	return waiter.beginWait((*Run)(g), f)
}

// beginWait is called when a task of r begins to wait for f, a future of target.
func (r *Run) beginWait(target *Run, f *core.Future) (end func(), err error) {
	if f != &target.result {
		// One task of an active run may end though the run cannot.
		if target.isQueued() && target.needs(r) {
			return nil, ErrDeadlock
		}
		return nil, nil
	}
	// The wait is noted first, so that of two that close a circle together at least one sees it.
	r.mu.Lock()
	r.waitsFor = append(r.waitsFor, target)
	r.mu.Unlock()
	end = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.Index(r.waitsFor, target)
		r.waitsFor = slices.Delete(r.waitsFor, i, i+1)
	}
	if target.needs(r) {
		end()
		return nil, ErrDeadlock
	}
	return end, nil
}

func (r *Run) isQueued() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.phase == queued
}

// needs reports whether r cannot end before other does.
func (r *Run) needs(other *Run) bool {
	seen := map[*Run]bool{}
	for pending := []*Run{r}; len(pending) > 0; {
		next := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if next == other {
			return true
		}
		if seen[next] || next.Ready() {
			continue
		}
		seen[next] = true
		next.mu.Lock()
		pending = append(append(pending, next.after...), next.waitsFor...)
		next.mu.Unlock()
		if ahead := next.binding.queue.blocker(next); ahead != nil {
			pending = append(pending, ahead)
		}
	}
	return false
}

// doomed reports whether r must wait for a run whose end will cancel r's context. Refusing it at once also
// saves a task that would wait on its Done, which no guard can see.
func (r *Run) doomed() bool {
	// Of a context that has a cancellation of its own, nobody can tell whether it still follows the task's.
	for child := r; ; {
		parent := activeRunOf(child.ctx)
		if parent == nil || child.ctx.Done() != parent.taskCtx.Done() {
			return false
		}
		if r.needs(parent) {
			return true
		}
		child = parent
	}
}
