package sched

import (
	"context"
	"maps"
	"slices"

	"github.com/braid/braid/internal/core"
)

// A run needs another if it cannot end before that one does: it is behind it in a graph's queue, it comes After it, or one of
// its tasks is waiting for it. A task that waits for a run which needs the task's own run would wait for ever.

// runEdges are a run's needs, and those of others for it, apart from the queue. The run's lock guards them.
type runEdges struct {
	runConfig        // until the run starts
	followers []*Run // that come After it
	// These count the waits in progress, by the run that is waited for, and by the run whose task waits.
	waitsFor, waitedBy map[*Run]int
	// independentOf is the run whose task submitted this one, once wouldDeadlock has shown that this one does not need it.
	// Later searches for that run can stop here. It is nil once this run has started.
	independentOf *Run
}

// runGuard refuses waits for a run, or for its tasks, that could never end.
type runGuard Run

func (g *runGuard) BeginWait(ctx context.Context, f *core.Future) (end func(), err error) {
	waiter, target := activeRunOf(ctx), (*Run)(g)
	if waiter == nil {
		return nil, nil
	}
	if f != &target.result {
		// One task of an active run may end though the run cannot.
		if isQueued(target) && needs(target, waiter, nil) {
			return nil, ErrDeadlock
		}
		return nil, nil
	}
	// The wait is noted first, so that of two which close a circle together, at least one sees it.
	countWait(waiter, target, +1)
	if needs(target, waiter, nil) {
		countWait(waiter, target, -1)
		return nil, ErrDeadlock
	}
	return func() { countWait(waiter, target, -1) }, nil
}

func isQueued(r *Run) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.phase == queued
}

func countWait(waiter, target *Run, change int) {
	count := func(r *Run, waits *map[*Run]int, other *Run) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if *waits == nil {
			*waits = map[*Run]int{}
		}
		if (*waits)[other] += change; (*waits)[other] == 0 {
			delete(*waits, other)
		}
	}
	count(waiter, &waiter.edges.waitsFor, target)
	count(target, &target.edges.waitedBy, waiter)
}

// wouldDeadlock reports whether a run that is being submitted needs a run whose end will cancel its context. Refusing it at
// once also saves a task that would receive from its Done, which no guard can see.
func wouldDeadlock(r *Run) bool {
	first := r.parent()
	// Of a context that has a cancellation of its own, nobody can tell whether it still follows the task's.
	for child, parent := r, first; parent != nil && child.stop.Context.Done() == parent.context.tasks.Done(); child, parent = parent, parent.parent() {
		if needs(r, parent, first) {
			return true
		}
		r.mu.Lock()
		r.edges.independentOf = first
		r.mu.Unlock()
	}
	return false
}

// needs reports whether r needs other. It does not look past runs that are known to be independent of independentOf, which
// may be nil.
//
// Either of the two may be at the end of a long line of runs. So it searches from both ends in turn, with a budget that grows,
// and costs about as much as the smaller search.
func needs(r, other, independentOf *Run) bool {
	for budget := 16; ; budget *= 4 {
		forward := search{goal: other, budget: budget, start: r, independentOf: independentOf}
		if found, complete := forward.run(); complete {
			return found
		}
		backward := search{goal: r, budget: budget, start: other, backward: true}
		if found, complete := backward.run(); complete {
			return found
		}
	}
}

// search follows needs from one run, forward or backward, to find another.
type search struct {
	start, goal   *Run
	backward      bool
	independentOf *Run
	budget        int // how many more edges it may follow
	pending       []*Run
}

// run reports false for complete if it has used up its budget.
func (s *search) run() (found, complete bool) {
	seen := map[*Run]bool{}
	for s.pending = []*Run{s.start}; len(s.pending) > 0; {
		r := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		if r == s.goal {
			return true, true
		}
		if !seen[r] && !s.expand(r) {
			return false, false
		}
		seen[r] = true
	}
	return false, true
}

// expand adds the far ends of r's edges to pending, unless that exceeds the budget.
func (s *search) expand(r *Run) (withinBudget bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase == ended || s.independentOf != nil && r.edges.independentOf == s.independentOf && r != s.start {
		return true
	}
	fixed, waits, neighbour := r.edges.after, r.edges.waitsFor, r.compiled.queue.blocker
	if s.backward {
		fixed, waits, neighbour = r.edges.followers, r.edges.waitedBy, r.compiled.queue.behind
	}
	if s.budget -= len(fixed) + len(waits) + 1; s.budget < 0 {
		return false
	}
	s.pending = slices.AppendSeq(append(s.pending, fixed...), maps.Keys(waits))
	if inQueue := neighbour(r); inQueue != nil {
		s.pending = append(s.pending, inQueue)
	}
	return true
}
