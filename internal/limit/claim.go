package limit

import (
	"container/heap"
	"container/list"
)

// claim is one task's need for a permit of one limit. The limit's lock guards all but limit, priority and nested.
type claim struct {
	limit    *Limit
	priority int
	// nested is set if a task that holds a permit of any limit may be waiting for this claim's task.
	nested bool
	// outer is the claim on the same limit of a task that submitted this task's run, directly or not. While that task
	// waits, this one may borrow its permit. It is nil if there is none.
	outer *claim
	// granted is called when the claim has had to wait and gets its permit.
	granted func()

	state    claimState
	borrowed bool // its permit is outer's
	finished bool // its task has ended
	arrival  uint64
	index    int           // in the limit's queue
	link     *list.Element // in outer.borrowers while it is waiting, or in the limit's parked list

	waits     int           // how many waits of its task are in progress
	lent      bool          // an inner claim has its permit
	returned  chan struct{} // made when its task waits to have the permit back
	borrowers list.List     // of *claim: the inner claims that are waiting
}

type claimState uint8

const (
	idle    claimState = iota
	waiting            // it is in the queue
	held
	parked // it has a permit, and its task waits for another limit
	ending // it has been released, and an inner claim still has its permit
)

// acquire reports whether the claim has a permit, or gets one at once. Otherwise it queues the claim.
func (c *claim) acquire() bool {
	l := c.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	switch c.skipEndedOuterLocked(); {
	case c.state == held || c.state == parked:
		c.unparkLocked()
	case c.outer != nil && c.outer.canLendLocked():
		c.borrowLocked()
	case l.taken < l.size:
		c.state = held
		l.taken++
	case c.nested && l.parked.Len() > 0:
		// The parked task may be waiting for a limit that is held by a task which waits for this one.
		victim := l.parked.Back().Value.(*claim)
		victim.unparkLocked()
		victim.state, c.state = idle, held
	default:
		c.enqueueLocked()
	}
	return c.state == held
}

func (c *claim) enqueueLocked() {
	l := c.limit
	l.arrivals++
	c.state, c.arrival = waiting, l.arrivals
	if heap.Push(&l.queue, c); c.nested {
		l.nested++
	}
	if c.outer != nil {
		c.link = c.outer.borrowers.PushBack(c)
	}
}

func (c *claim) dequeueLocked() {
	if heap.Remove(&c.limit.queue, c.index); c.nested {
		c.limit.nested--
	}
	if c.outer != nil {
		c.outer.borrowers.Remove(c.link)
	}
	c.state, c.link = idle, nil
}

// park keeps the claim's permit while its task waits for another limit, so that a task with several limits is not
// starved. It gives the permit up if a nested claim needs it.
func (c *claim) park() {
	l := c.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.borrowed || l.nested > 0 {
		c.releaseLocked()
	} else {
		c.state, c.link = parked, l.parked.PushBack(c)
	}
}

func (c *claim) unparkLocked() {
	if c.state == parked {
		c.limit.parked.Remove(c.link)
		c.state, c.link = held, nil
	}
}

func (c *claim) canLendLocked() bool { return c.state == held && c.waits > 0 && !c.lent }

func (c *claim) borrowLocked() { c.state, c.borrowed, c.outer.lent = held, true, true }

// offerLocked lends the permit to the first inner claim that waits, if it can.
func (c *claim) offerLocked() {
	if c.canLendLocked() && c.borrowers.Len() > 0 {
		next := c.borrowers.Front().Value.(*claim)
		next.dequeueLocked()
		next.borrowLocked()
		next.granted()
	}
}

// lend tells the claim that its task begins to wait.
func (c *claim) lend() {
	c.limit.mu.Lock()
	defer c.limit.mu.Unlock()
	c.waits++
	c.offerLocked()
}

// recall undoes lend. If an inner claim still has the permit, it returns a channel that is closed when the permit is back.
func (c *claim) recall() <-chan struct{} {
	c.limit.mu.Lock()
	defer c.limit.mu.Unlock()
	if c.waits--; !c.lent || c.waits > 0 {
		return nil
	}
	if c.returned == nil {
		c.returned = make(chan struct{})
	}
	return c.returned
}

// withdraw takes the claim out of the queue, and reports whether it was there.
func (c *claim) withdraw() bool {
	c.limit.mu.Lock()
	defer c.limit.mu.Unlock()
	if c.state != waiting {
		return false
	}
	c.dequeueLocked()
	return true
}

// release gives up the claim's permit, if it has one. finished says that the claim will not be used again.
func (c *claim) release(finished bool) {
	c.limit.mu.Lock()
	defer c.limit.mu.Unlock()
	c.finished = finished
	c.releaseLocked()
}

// releaseLocked returns the permit to where it came from. A permit that is lent out is returned when its borrower
// releases it, so one call may end a whole chain of claims.
func (c *claim) releaseLocked() {
	if c.unparkLocked(); c.state != held {
		c.passOnBorrowersLocked()
		return
	}
	for c.state = ending; c != nil && c.state == ending && !c.lent; {
		var lender *claim
		if c.borrowed {
			lender = c.outer
		}
		c.state, c.borrowed = idle, false
		if c.passOnBorrowersLocked(); lender == nil {
			c.limit.handOnLocked()
		} else {
			lender.takeBackLocked()
		}
		c = lender
	}
}

func (c *claim) takeBackLocked() {
	if c.lent = false; c.returned != nil {
		close(c.returned)
		c.returned = nil
	}
	c.offerLocked()
}

// ended reports whether the claim will never have a permit again.
func (c *claim) ended() bool { return c.finished && c.state == idle }

// skipEndedOuterLocked makes outer the nearest claim that can still lend. That also keeps a long line of nested runs from
// holding all earlier ones alive.
func (c *claim) skipEndedOuterLocked() {
	for c.outer != nil && c.outer.ended() {
		c.outer = c.outer.outer
	}
}

// passOnBorrowersLocked lets the inner claims that wait for an ended claim borrow from its outer claim instead.
func (c *claim) passOnBorrowersLocked() {
	if !c.ended() {
		return
	}
	c.granted = nil
	c.skipEndedOuterLocked()
	for c.borrowers.Len() > 0 {
		inner := c.borrowers.Remove(c.borrowers.Front()).(*claim)
		if inner.outer, inner.link = c.outer, nil; c.outer != nil {
			inner.link = c.outer.borrowers.PushBack(inner)
		}
	}
	if c.outer != nil {
		c.outer.offerLocked()
	}
}
