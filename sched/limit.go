package sched

import (
	"context"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

// hold is what a unit has claimed of its task's limits.
type hold struct {
	claims []dag.Claim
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
	h := r.progress.holds[unit]
	return context.WithValue(context.WithValue(r.taskCtx, holdKey{}, h), core.LenderKey{}, h)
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
	for i := range h.claims {
		if !h.claims[i].Acquire() {
			for j := range i {
				h.claims[j].Park()
			}
			h.release(i + 1)
			r.watchContext()
			return false
		}
	}
	return true
}

func (r *Run) newHold(unit int32, t *dag.Spec) *hold {
	h := &hold{claims: make([]dag.Claim, len(t.Limits)), outer: holdOf(r.ctx)}
	for i, l := range t.Limits {
		h.claims[i] = dag.Claim{Limit: l, Priority: t.Priority, Outer: h.outer.find(l), Nested: h.outer != nil, Granted: func() { go r.work(unit) }}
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

// Lend implements core.Lender.
func (h *hold) Lend() {
	for i := range h.claims {
		h.claims[i].Lend()
	}
}

// Recall implements core.Lender.
func (h *hold) Recall(giveUp <-chan struct{}) {
	var lent []<-chan struct{}
	for i := range h.claims {
		if returned := h.claims[i].Recall(); returned != nil {
			lent = append(lent, returned)
		}
	}
	for _, returned := range lent {
		select {
		case <-returned:
		case <-giveUp:
		}
	}
}

// release gives up the places of the claims from one on.
func (h *hold) release(from int) {
	for i := from; i < len(h.claims); i++ {
		h.claims[i].Release()
	}
}

// releaseClaims is called when nothing of a unit runs any more. The caller holds r.mu.
func (r *Run) releaseClaims(unit int32) {
	if h := r.progress.holds[unit]; h != nil {
		delete(r.progress.holds, unit)
		h.release(0)
	}
}

// withdrawClaims lets the queued units of a failed run be skipped. The caller holds r.mu.
func (r *Run) withdrawClaims() {
	if r.progress == nil {
		return
	}
	var units []int32
	for unit, h := range r.progress.holds {
		for i := range h.claims {
			if h.claims[i].Withdraw() {
				units = append(units, unit)
			}
		}
	}
	if len(units) > 0 {
		slices.Sort(units)
		go r.work(units...)
	}
}
