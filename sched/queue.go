package sched

import "sync"

// runQueue holds a graph's runs that have not ended, in the order submitted. Only the first may be active.
type runQueue struct {
	mu          sync.Mutex // guards the rest, and the runs' tickets
	first, last *Run
	withAfter   int // how many of them were submitted with After
}

// ticket is a run's place in its graph's queue.
type ticket struct {
	ahead, behind *Run
	hasAfter      bool
}

// push adds r, and reports whether it must wait for its turn.
func (q *runQueue) push(r *Run) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	r.ticket = ticket{ahead: q.last, hasAfter: len(r.edges.after) > 0}
	if r.ticket.hasAfter {
		q.withAfter++
	}
	if q.last == nil {
		q.first, q.last = r, r
		return false
	}
	q.last.ticket.behind, q.last = r, r
	return true
}

// remove takes r out, and returns the run whose turn has thereby come, if any.
func (q *runQueue) remove(r *Run) *Run {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := r.ticket
	if r.ticket = (ticket{}); t.hasAfter {
		q.withAfter--
	}
	if t.behind != nil {
		t.behind.ticket.ahead = t.ahead
	} else {
		q.last = t.ahead
	}
	if t.ahead != nil {
		t.ahead.ticket.behind = t.behind
		return nil
	}
	q.first = t.behind
	return t.behind
}

// blocker returns a run ahead of r that stands for all that r waits for in the queue, or nil.
func (q *runQueue) blocker(r *Run) *Run {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.ticket.ahead != nil && q.withAfter == 0 {
		return q.first // those in between wait for nothing else
	}
	return r.ticket.ahead
}

// behind returns the next run after r, or nil.
func (q *runQueue) behind(r *Run) *Run {
	q.mu.Lock()
	defer q.mu.Unlock()
	return r.ticket.behind
}
