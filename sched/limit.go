package sched

import (
	"context"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/limit"
)

type holdKey struct{}

func holdOf(ctx context.Context) *limit.Holder {
	h, _ := ctx.Value(holdKey{}).(*limit.Holder)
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
		t := r.binding.tasks[task]
		h = limit.NewHolder(t.Limits, t.Priority, holdOf(r.ctx), func() { go r.work(unit) })
		if r.progress.holds == nil {
			r.progress.holds = map[int32]*limit.Holder{}
		}
		r.progress.holds[unit] = h
	}
	if !h.Acquire() {
		r.watchContext()
		return false
	}
	return true
}

// releaseClaims is called when nothing of a unit runs any more. The caller holds r.mu.
func (r *Run) releaseClaims(unit int32) {
	if h := r.progress.holds[unit]; h != nil {
		delete(r.progress.holds, unit)
		h.Release()
	}
}

// withdrawClaims lets the queued units of a failed run be skipped. The caller holds r.mu.
func (r *Run) withdrawClaims() {
	if r.progress == nil {
		return
	}
	var units []int32
	for unit, h := range r.progress.holds {
		if h.Withdraw() {
			units = append(units, unit)
		}
	}
	if len(units) > 0 {
		slices.Sort(units)
		go r.work(units...)
	}
}
