package sched

import (
	"errors"
	"fmt"

	"github.com/braid/braid/event"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/plan"
)

// Future returns the future of one of the graph's tasks in this run. It resolves once the task has ended: at
// once if the task is watched, and otherwise no later than the run. A task that never started has an error
// that is [ErrSkipped], and one that is not in the graph has failed already. The bodies of If and While count as
// part of the graph.
func (r *Run) Future(t *graph.Task) *event.Future { return (*event.Future)(r.future((*dag.Task)(t))) }

func (r *Run) future(t *dag.Task) *core.Future {
	if t == nil {
		return core.Resolved(errors.New("the task is nil"))
	}
	if r.graph == nil {
		return core.Resolved(skipped(r.Err()))
	}
	task, ok := r.graph.Index(t)
	if !ok {
		if path := r.graph.PathTo(t); path != nil {
			return r.innerFuture(path)
		}
		return core.Resolved(fmt.Errorf("task %q is not in the run's graph", t.Name()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.futures[task]
	if f == nil {
		f = core.NewFuture((*runGuard)(r))
		r.follow(task, f)
	}
	return f
}

// follow makes f the future of a task. The caller holds r.mu.
func (r *Run) follow(task int32, f *core.Future) {
	if r.futures == nil {
		r.futures = map[int32]*core.Future{}
	}
	r.futures[task] = f
	if r.settle(task); !f.Ready() {
		r.watchContext()
	}
}

// settle resolves a task's future, if it has one and its outcome is known. The caller holds r.mu.
func (r *Run) settle(task int32) {
	if r.inner != nil {
		r.settleBranch(task)
	}
	if len(r.futures) == 0 {
		return
	}
	if f := r.futures[task]; f != nil && !f.Ready() {
		if known, err := r.outcome(task); known {
			f.Resolve(err)
		}
	}
}

func (r *Run) settleAll() {
	for task := range r.futures {
		r.settle(task)
	}
	if r.inner != nil {
		for task := range r.inner.branches {
			r.settleBranch(task)
		}
	}
}

func (r *Run) outcome(task int32) (known bool, err error) {
	state := r.progress
	if state == nil { // the run has not started, or has succeeded
		if r.err != nil {
			return true, skipped(r.err)
		}
		return r.phase == ended, nil
	}
	place := r.program.Places[task]
	waits, failure := state.waits[place.Unit], state.failures[task]
	switch {
	case failure != nil && !r.mayStillRun(task, waits):
		return true, failure
	case place.Node != plan.None && waits <= released:
		known, err = r.nodeOutcome(place, task)
		epilogue, ok := r.program.Epilogues[task]
		if !known || err != nil || !ok {
			return known, err
		}
		waits = state.waits[epilogue]
	}
	switch {
	case waits == succeeded:
		return true, nil
	case waits == released || r.err == nil:
		return false, nil
	}
	return true, skipped(r.err)
}

// mayStillRun reports whether a failed closure's work may still be on the device.
func (r *Run) mayStillRun(task, waits int32) bool {
	return r.binding.tasks[task].role.callsUser() && waits == released
}

// nodeOutcome is outcome for a node whose segment has been released.
func (r *Run) nodeOutcome(end plan.Ref, task int32) (known bool, err error) {
	index := r.program.Units[end.Unit].Segment
	f := &r.progress.segments[index]
	switch port := r.program.segments[index].Nodes[end.Node].Port; {
	case port != plan.None && r.progress.ports[port].ended:
		return true, nil
	case r.progress.waits[end.Unit] == released:
		return false, nil
	case end.Node >= f.reached:
		return true, skipped(r.err)
	case f.err != nil:
		return true, &TaskError{Task: r.binding.tasks[task].Name, Err: f.err}
	}
	return true, nil
}
