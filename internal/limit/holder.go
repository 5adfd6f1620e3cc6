package limit

import (
	"sort"
	"sync/atomic"
)

// Holder is one task's claims on all its limits, in one run. Acquire, Withdraw and Release must not overlap.
type Holder struct {
	claims   []claim
	outer    atomic.Pointer[Holder]
	released atomic.Bool
}

// NewHolder returns a holder that has no permit yet. limits were gathered by Insert.
//
// outer is the holder of the nearest task with limits that submitted this task's run, or nil. granted is called when a
// permit that Acquire had to wait for arrives. It must not block or use the limits, and should have Acquire called again.
func NewHolder(limits []*Limit, priority int, outer *Holder, granted func()) *Holder {
	outer = outer.nearestLive()
	h := &Holder{claims: make([]claim, len(limits))}
	h.outer.Store(outer)
	for i, l := range limits {
		h.claims[i] = claim{limit: l, priority: priority, nested: outer != nil, outer: outer.claimOn(l), granted: granted}
	}
	return h
}

// nearestLive returns the first holder, from h outwards, that has not been released.
func (h *Holder) nearestLive() *Holder {
	for h != nil && h.released.Load() {
		h = h.outer.Load()
	}
	return h
}

// claimOn returns the first claim on l of a live holder, from h outwards.
func (h *Holder) claimOn(l *Limit) *claim {
	for ; h != nil; h = h.outer.Load().nearestLive() {
		if i, found := h.search(l); found {
			return &h.claims[i]
		}
	}
	return nil
}

func (h *Holder) search(l *Limit) (int, bool) {
	return sort.Find(len(h.claims), func(i int) int { return compareRanks(l, h.claims[i].limit) })
}

// Acquire reports whether the holder now has a permit of each limit. If not, it is queued for the first that is missing.
func (h *Holder) Acquire() bool {
	for i := range h.claims {
		if h.claims[i].acquire() {
			continue
		}
		for j := range i {
			h.claims[j].park()
		}
		for j := i + 1; j < len(h.claims); j++ {
			h.claims[j].release(false)
		}
		return false
	}
	return true
}

// Withdraw takes the holder out of the queue that it waits in, and reports whether there was one. If so, granted will
// not be called.
func (h *Holder) Withdraw() bool {
	for i := range h.claims {
		if h.claims[i].withdraw() {
			return true
		}
	}
	return false
}

// Release gives up all permits for good. The holder is not queued.
func (h *Holder) Release() {
	h.outer.Store(h.outer.Load().nearestLive())
	h.released.Store(true)
	for i := range h.claims {
		h.claims[i].release(true)
	}
}

// Lend lets the tasks of nested runs borrow the permits, until Recall. Calls may overlap.
func (h *Holder) Lend() {
	for i := range h.claims {
		h.claims[i].lend()
	}
}

// Recall undoes Lend, and waits until the permits are back or giveUp closes.
func (h *Holder) Recall(giveUp <-chan struct{}) {
	var lent []<-chan struct{}
	for i := range h.claims {
		if returned := h.claims[i].recall(); returned != nil {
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
