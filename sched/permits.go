package sched

import (
	"slices"

	"github.com/braid/braid/internal/limit"
)

// claimPermits reports whether a unit may go on, to run or to be skipped. If not, it waits for a limit, and is driven again
// when it gets the permit.
func (r *Run) claimPermits(unit int32) bool {
	id, limited := r.state.program.Limited[unit]
	if !limited {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return true
	}
	state := r.state
	holder := state.holders[unit]
	if holder == nil {
		op := &state.program.Ops[id]
		holder = limit.NewHolder(op.Limits, op.Priority, r.outerHolder(), func() { go r.work(unit) })
		if state.holders == nil {
			state.holders = map[int32]*limit.Holder{}
		}
		state.holders[unit] = holder
	}
	if !holder.Acquire() {
		r.watchContextLocked()
		return false
	}
	return true
}

// outerHolder returns the holder of the nearest task with limits that the run comes from, or nil.
func (r *Run) outerHolder() *limit.Holder {
	if holder := r.body.outerHolder(); holder != nil {
		return holder
	}
	holder, _ := r.stop.Context.Value(holderKey{}).(*limit.Holder)
	return holder
}

func (r *Run) holderOf(unit int32) *limit.Holder {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.holders[unit]
}

// releasePermitsLocked is called when nothing of a unit runs any more.
func (state *runState) releasePermitsLocked(unit int32) {
	if len(state.holders) == 0 {
		return
	}
	if holder := state.holders[unit]; holder != nil {
		delete(state.holders, unit)
		holder.Release()
	}
}

// withdrawClaimsLocked lets the units of a failed run that wait for limits be skipped.
func (r *Run) withdrawClaimsLocked() {
	var units []int32
	for unit, holder := range r.state.holders {
		if holder.Withdraw() {
			units = append(units, unit)
		}
	}
	if len(units) > 0 {
		slices.Sort(units)
		go r.work(units...)
	}
}
