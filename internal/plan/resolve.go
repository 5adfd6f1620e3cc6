package plan

import (
	"container/heap"
	"fmt"
	"slices"
)

// Written is a graph as the user wrote it. Its first nodes are the tasks, in the order in which they were
// added, and the rest are joins.
type Written struct {
	Tasks []Declared
	Nodes int
	Edges []Edge
	Uses  []Use
}

// Declared is what Resolve needs to know of a task.
type Declared struct {
	// Uses is the task's part of Written.Uses.
	Uses Range
	// Mirror is the number that the task would have if the steps of every Then were reversed. Two tasks lie in different
	// steps of one Then exactly if their numbers and their mirrors are in opposite orders.
	Mirror int32
	// Behind and Named are known to be ancestors, by Then and by After, so conflicts with them need no edge.
	Behind, Named Range
}

// Range is the numbers from Lo up to Hi.
type Range struct{ Lo, Hi int32 }

func (r Range) covers(s span) bool { return r.Lo <= s.lo && s.hi < r.Hi }

// CycleError lists the tasks of a cycle, each before the one that follows it.
type CycleError struct{ Tasks []int32 }

func (e *CycleError) Error() string { return fmt.Sprint("cycle through tasks ", e.Tasks) }

// ConflictError names two tasks that are side by side, conflict, and are ordered by nothing.
type ConflictError struct{ First, Second int32 }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("tasks %d and %d conflict", e.First, e.Second)
}

// Resolve sorts the tasks by their edges, earliest added first, and orders conflicting tasks that way. It may
// change w's uses. temp may be nil.
func Resolve(w *Written, temp *Workspace) (*DAG, error) {
	preds := newAdjacency(temp, w.Nodes, w.Edges, backward)
	order, err := sortWritten(temp, w, preds)
	if err != nil {
		return nil, err
	}
	r := &resolver{written: w, dag: newDAG(temp, w.Nodes, len(w.Edges)), spans: Temp[span](temp, w.Nodes)[:0]}
	r.uses = newUseTree(w, r.join)
	node := Temp[int32](temp, w.Nodes)
	var after []int32
	for _, n := range order {
		after = after[:0]
		for _, p := range preds.of(n) {
			after = append(after, node[p])
		}
		if int(n) >= len(w.Tasks) {
			node[n] = r.add(None, span{}, after...)
		} else if node[n], after, err = r.addTask(n, after); err != nil {
			return nil, err
		}
	}
	return r.dag.simplify(temp, 1), nil
}

type taskHeap []int32

func (h *taskHeap) Len() int           { return len(*h) }
func (h *taskHeap) Less(i, j int) bool { return (*h)[i] < (*h)[j] }
func (h *taskHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *taskHeap) Push(v any)         { *h = append(*h, v.(int32)) }
func (h *taskHeap) Pop() any {
	v := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return v
}

// sortWritten takes joins as soon as it can, and else the earliest task that is ready.
func sortWritten(temp *Workspace, w *Written, preds adjacency) ([]int32, error) {
	order := Temp[int32](temp, w.Nodes)[:0]
	if w.Nodes == len(w.Tasks) && !slices.ContainsFunc(w.Edges, func(e Edge) bool { return e.From >= e.To }) {
		for n := range int32(w.Nodes) { // the tasks were added in an order in which they can run
			order = append(order, n)
		}
		return order, nil
	}
	next := newAdjacency(temp, w.Nodes, w.Edges, forward)
	tasks := int32(len(w.Tasks))
	waiting := Temp[int32](temp, w.Nodes)
	var joins []int32
	for n := range int32(w.Nodes) {
		if waiting[n] = int32(len(preds.of(n))); waiting[n] == 0 && n >= tasks {
			joins = append(joins, n)
		}
	}
	// Most tasks are ready when a scan reaches them. Only those that it had to pass go through the heap.
	scan, passed := int32(0), new(taskHeap)
	for len(order) < w.Nodes {
		var n int32
		switch {
		case len(joins) > 0:
			n, joins = joins[len(joins)-1], joins[:len(joins)-1]
		case passed.Len() > 0:
			n = heap.Pop(passed).(int32)
		case scan == tasks:
			return nil, findCycle(tasks, preds, waiting)
		default:
			if n, scan = scan, scan+1; waiting[n] > 0 {
				continue
			}
		}
		order = append(order, n)
		for _, s := range next.of(n) {
			switch waiting[s]--; {
			case waiting[s] > 0:
			case s >= tasks:
				joins = append(joins, s)
			case s < scan:
				heap.Push(passed, s)
			}
		}
	}
	return order, nil
}

// findCycle walks back through the nodes that are still waiting, each of which has such a predecessor.
func findCycle(tasks int32, preds adjacency, waiting []int32) error {
	stuck := func(n int32) bool { return waiting[n] > 0 }
	var path []int32
	seenAt := map[int32]int{}
	n := int32(slices.IndexFunc(waiting, func(count int32) bool { return count > 0 }))
	for {
		if at, seen := seenAt[n]; seen {
			cycle := slices.DeleteFunc(path[at:], func(n int32) bool { return n >= tasks })
			slices.Reverse(cycle)
			if len(cycle) > 0 {
				first := slices.Index(cycle, slices.Min(cycle))
				cycle = slices.Concat(cycle[first:], cycle[:first])
			}
			return &CycleError{cycle}
		}
		seenAt[n], path = len(path), append(path, n)
		n = preds.of(n)[slices.IndexFunc(preds.of(n), stuck)]
	}
}

// span bounds the tasks that a task, or a join of uses, stands for.
type span struct{ lo, hi, mirrorLo, mirrorHi int32 }

type resolver struct {
	written *Written
	dag     *DAG
	spans   []span   // by node
	uses    *useTree // nil if no two uses conflict

	conflicts, siblings []int32
	search              search
}

func (r *resolver) add(task int32, s span, preds ...int32) int32 {
	r.spans = append(r.spans, s)
	return r.dag.add(task, preds...)
}

func (r *resolver) join(a, b int32) int32 {
	x, y := r.spans[a], r.spans[b]
	return r.add(None, span{min(x.lo, y.lo), max(x.hi, y.hi), min(x.mirrorLo, y.mirrorLo), max(x.mirrorHi, y.mirrorHi)}, a, b)
}

// addTask adds a task after the given nodes, and after the earlier tasks that it conflicts with.
func (r *resolver) addTask(task int32, after []int32) (node int32, scratch []int32, err error) {
	t := &r.written.Tasks[task]
	own := span{task, task, t.Mirror, t.Mirror}
	uses := r.written.Uses[t.Uses.Lo:t.Uses.Hi]
	if r.uses == nil || len(uses) == 0 {
		return r.add(task, own, after...), after, nil
	}
	pending := r.uses.conflicts(uses, r.conflicts[:0])
	r.siblings = r.siblings[:0]
	for len(pending) > 0 {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		switch s := r.spans[n]; {
		case t.Behind.covers(s) || t.Named.covers(s):
		case s.hi < task && s.mirrorHi < t.Mirror, s.lo > task && s.mirrorLo > t.Mirror:
			after = append(after, n)
		case r.dag.Task[n] == None: // it may hide a sibling
			pending = append(pending, r.dag.Preds(n)...)
		default:
			r.siblings = append(r.siblings, n)
		}
	}
	r.conflicts = pending
	node = r.add(task, own, after...)
	for _, sibling := range r.siblings {
		if !r.search.follows(r.dag, node, sibling) {
			other := r.dag.Task[sibling]
			return 0, nil, &ConflictError{min(other, task), max(other, task)}
		}
	}
	r.uses.record(uses, node)
	return node, after, nil
}

// search answers whether one node descends from another.
type search struct {
	visited []int32 // the latest search that came by
	root    []int32 // one above a node that this one is known to descend from
	chains  chains
	count   int32
	queue   []int32
}

func (s *search) follows(g *DAG, node, ancestor int32) bool {
	for n := int32(len(s.visited)); n <= node; n++ {
		s.visited, s.root = append(s.visited, 0), append(s.root, 0)
		if s.chains.add(g.Preds(n)); g.Task[n] != None {
			s.chains.extend(n)
		}
	}
	chain := s.chains.nearest[ancestor].chain
	s.count++
	s.queue = append(s.queue[:0], node)
	for i := 0; i < len(s.queue); i++ {
		for _, p := range g.Preds(s.queue[i]) {
			if l := s.chains.nearest[p]; l.node >= ancestor && l.chain == chain || s.root[p] == ancestor+1 {
				s.root[node] = ancestor + 1
				return true
			}
			if p > ancestor && s.visited[p] != s.count {
				s.visited[p], s.queue = s.count, append(s.queue, p)
			}
		}
	}
	return false
}
