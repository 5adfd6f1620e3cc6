package sched

import (
	"context"
	"slices"

	"github.com/braid/braid/internal/dag"
)

// hold is what a unit has claimed of its task's limits. The run's lock guards asked.
type hold struct {
	claims []dag.Claim
	asked  int   // how many of them have been acquired or queued
	outer  *hold // of the nearest task with limits that the run came from
}

// holdKey finds the hold in the context of a task that has limits.
type holdKey struct{}

func holdOf(ctx context.Context) *hold {
	h, _ := ctx.Value(holdKey{}).(*hold)
	return h
}

func (r *Run) withHold(unit int32) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	return context.WithValue(r.taskCtx, holdKey{}, r.progress.holds[unit])
}

// claim reports whether a unit may go on, to run or to be skipped. If not, it is queued, and is driven again later.
func (r *Run) claim(unit int32) bool {
	task, limited := r.program.limited[unit]
	if !limited {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return true
	}
	h := r.progress.holds[unit]
	if h == nil {
		h = r.newHold(unit, r.binding.tasks[task].Spec)
	}
	for h.asked < len(h.claims) {
		if h.asked++; !h.claims[h.asked-1].Acquire() {
			r.watchContext()
			return false
		}
	}
	return true
}

func (r *Run) newHold(unit int32, t *dag.Spec) *hold {
	h := &hold{claims: make([]dag.Claim, len(t.Limits)), outer: holdOf(r.ctx)}
	for i, l := range t.Limits {
		h.claims[i] = dag.Claim{Limit: l, Priority: t.Priority, Outer: h.outer.find(l), Granted: func() { go r.work(unit) }}
	}
	if r.progress.holds == nil {
		r.progress.holds = map[int32]*hold{}
	}
	r.progress.holds[unit] = h
	return h
}

// find returns the nearest claim on l, from h outwards.
func (h *hold) find(l *dag.Limit) *dag.Claim {
	for ; h != nil; h = h.outer {
		for i := range h.claims {
			if h.claims[i].Limit == l {
				return &h.claims[i]
			}
		}
	}
	return nil
}

func (h *hold) lend(change int) {
	for i := range h.claims {
		h.claims[i].Lend(change)
	}
}

// releaseClaims is called when nothing of a unit runs any more. The caller holds r.mu.
func (r *Run) releaseClaims(unit int32) {
	if h := r.progress.holds[unit]; h != nil {
		delete(r.progress.holds, unit)
		for i := range h.claims {
			h.claims[i].Release()
		}
	}
}

// withdrawClaims lets the queued units of a failed run be skipped. The caller holds r.mu.
func (r *Run) withdrawClaims() {
	if r.progress == nil {
		return
	}
	var units []int32
	for unit, h := range r.progress.holds {
		if h.claims[h.asked-1].Withdraw() {
			units = append(units, unit)
		}
	}
	if len(units) > 0 {
		slices.Sort(units)
		go r.work(units...)
	}
}
