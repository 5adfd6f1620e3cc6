package dag

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Limit has a number of places, for which tasks queue.
type Limit struct {
	size int
	rank uint64 // a task claims its limits in this order, so tasks never wait for each other in a circle

	mu      sync.Mutex // guards the rest, and the claims on it
	taken   int
	queue   claimQueue
	arrived uint64
	nested  int // claims in the queue
	parked  []*Claim
}

var lastRank atomic.Uint64

// NewLimit returns a limit of so many places.
func NewLimit(size int) *Limit { return &Limit{size: size, rank: lastRank.Add(1)} }

// AddLimit makes the task need a place of l.
func (s *Spec) AddLimit(l *Limit) {
	switch {
	case l == nil:
		s.Fail(errors.New("its limit is nil"))
	case l.size < 1:
		s.Fail(fmt.Errorf("its limit is %d, so it could never run: give NewLimit at least 1", l.size))
	case !slices.Contains(s.Limits, l):
		s.Limits = append(s.Limits, l)
		slices.SortFunc(s.Limits, func(a, b *Limit) int { return cmp.Compare(a.rank, b.rank) })
	}
}

// Claim is one task's need of a place, in one run.
type Claim struct {
	Limit    *Limit
	Priority int
	// Outer is the claim on the same limit of a task that this one's run came from, or nil. While that task
	// waits, this one may borrow its place.
	Outer *Claim
	// Nested is set if a task with any limit may be waiting for this one.
	Nested bool
	// Granted is called when a claim that had to wait gets its place. It must not block or use the limit.
	Granted func()

	state    claimState
	borrowed bool
	arrival  uint64
	index    int           // in the queue
	waits    int           // how many waits of its task are in progress
	lent     bool          // an inner claim has its place
	returned chan struct{} // made when its task waits to have the place back
	inner    []*Claim      // that have had to wait
}

type claimState uint8

const (
	unplaced claimState = iota
	waiting
	placed
	parked // it has a place, and its task waits for another limit
	ending // its task has ended, and an inner claim still has its place
)

// Acquire reports whether the claim has a place, or gets one at once. Otherwise it is queued.
func (c *Claim) Acquire() bool {
	l := c.Limit
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case c.state == placed || c.state == parked:
		c.unpark()
	case c.Outer != nil && c.Outer.canLend():
		c.borrow()
	case l.taken < l.size:
		c.state = placed
		l.taken++
	case c.Nested && len(l.parked) > 0: // whose task may be waiting for the one that waits for this one
		victim := l.parked[len(l.parked)-1]
		victim.unpark()
		victim.state, c.state = unplaced, placed
	default:
		l.arrived++
		c.state, c.arrival = waiting, l.arrived
		heap.Push(&l.queue, c)
		if c.Outer != nil && c.Outer.state == placed {
			c.Outer.inner = append(c.Outer.inner, c)
		}
	}
	return c.state == placed
}

// Park keeps the claim's place while its task waits for another limit, unless a nested claim needs it.
func (c *Claim) Park() {
	l := c.Limit
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.borrowed || l.nested > 0 {
		c.release()
	} else {
		c.state, l.parked = parked, append(l.parked, c)
	}
}

func (c *Claim) unpark() {
	if c.state == parked {
		c.state, c.Limit.parked = placed, slices.DeleteFunc(c.Limit.parked, func(other *Claim) bool { return other == c })
	}
}

func (c *Claim) canLend() bool { return c.state == placed && c.waits > 0 && !c.lent }

func (c *Claim) borrow() { c.state, c.borrowed, c.Outer.lent = placed, true, true }

// offer lends the place to the first inner claim that still waits, if it can.
func (c *Claim) offer() {
	for c.canLend() && len(c.inner) > 0 {
		next := c.inner[0]
		if c.inner[0], c.inner = nil, c.inner[1:]; next.state == waiting {
			heap.Remove(&c.Limit.queue, next.index)
			next.borrow()
			next.Granted()
		}
	}
}

// Lend tells the claim that its task begins to wait.
func (c *Claim) Lend() {
	c.Limit.mu.Lock()
	defer c.Limit.mu.Unlock()
	c.waits++
	c.offer()
}

// Recall undoes Lend. If an inner claim still has the place, it returns a channel that is closed when that is back.
func (c *Claim) Recall() <-chan struct{} {
	c.Limit.mu.Lock()
	defer c.Limit.mu.Unlock()
	if c.waits--; !c.lent || c.waits > 0 {
		return nil
	}
	if c.returned == nil {
		c.returned = make(chan struct{})
	}
	return c.returned
}

// Withdraw takes the claim out of the queue, and reports whether it was there.
func (c *Claim) Withdraw() bool {
	c.Limit.mu.Lock()
	defer c.Limit.mu.Unlock()
	if c.state != waiting {
		return false
	}
	heap.Remove(&c.Limit.queue, c.index)
	c.state = unplaced
	return true
}

// Release gives up the claim's place, if it has one.
func (c *Claim) Release() {
	c.Limit.mu.Lock()
	defer c.Limit.mu.Unlock()
	c.release()
}

func (c *Claim) release() {
	if c.unpark(); c.state != placed {
		return
	}
	for c.state, c.inner = ending, nil; c.state == ending && !c.lent; c = c.Outer {
		if c.state = unplaced; !c.borrowed {
			c.Limit.handOn()
			return
		}
		if c.Outer.lent, c.borrowed = false, false; c.Outer.returned != nil {
			close(c.Outer.returned)
			c.Outer.returned = nil
		}
		c.Outer.offer()
	}
}

func (l *Limit) handOn() {
	if len(l.queue) == 0 {
		l.taken--
		return
	}
	next := heap.Pop(&l.queue).(*Claim)
	next.state = placed
	next.Granted()
}

// claimQueue is a heap, with the most urgent claim first, and of those the earliest.
type claimQueue []*Claim

func (q claimQueue) Len() int { return len(q) }

func (q claimQueue) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].Priority, q[j].Priority), cmp.Compare(q[i].arrival, q[j].arrival)) < 0
}

func (q claimQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *claimQueue) Push(claim any) {
	c := claim.(*Claim)
	if c.index, *q = len(*q), append(*q, c); c.Nested {
		c.Limit.nested++
	}
}

func (q *claimQueue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	if (*q)[last], *q = nil, (*q)[:last]; c.Nested {
		c.Limit.nested--
	}
	return c
}
