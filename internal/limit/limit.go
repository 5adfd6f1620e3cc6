// Package limit is the priority semaphore behind graph.Limit.
//
// A Limit has a number of permits. A task asks for one permit of each of its limits through a Holder, and waits as an
// entry in a queue, with no goroutine. A task that waits for a nested run lends its permits to that run's tasks, so
// nesting cannot deadlock.
package limit

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
)

// Limit has a number of permits, for which tasks queue.
type Limit struct {
	size int
	rank uint64 // every task claims its limits in the order of their ranks, so tasks never wait for each other in a circle

	mu       sync.Mutex // guards the rest, and the claims on this limit
	taken    int
	queue    claimQueue
	arrivals uint64
	nested   int       // how many claims in the queue are nested
	parked   list.List // of *claim
}

var lastRank atomic.Uint64

// New returns a limit with so many permits.
func New(size int) *Limit { return &Limit{size: size, rank: lastRank.Add(1)} }

// Size returns the number of permits.
func (l *Limit) Size() int { return l.size }

// Insert adds l to a task's limits, unless it is there already. It keeps them in the order that NewHolder needs.
func Insert(limits []*Limit, l *Limit) []*Limit {
	i, found := slices.BinarySearchFunc(limits, l, compareRanks)
	if found {
		return limits
	}
	return slices.Insert(limits, i, l)
}

func compareRanks(a, b *Limit) int { return cmp.Compare(a.rank, b.rank) }

// handOnLocked gives a permit that has become free to the first claim in the queue.
func (l *Limit) handOnLocked() {
	if len(l.queue) == 0 {
		l.taken--
		return
	}
	next := l.queue[0]
	next.dequeueLocked()
	next.state = held
	next.granted()
}

// claimQueue is a heap with the most urgent claim first, and among equals the earliest.
type claimQueue []*claim

func (q claimQueue) Len() int { return len(q) }

func (q claimQueue) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].priority, q[j].priority), cmp.Compare(q[i].arrival, q[j].arrival)) < 0
}

func (q claimQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *claimQueue) Push(v any) {
	c := v.(*claim)
	c.index, *q = len(*q), append(*q, c)
}

func (q *claimQueue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return c
}
