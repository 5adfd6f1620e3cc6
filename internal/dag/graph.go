package dag

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

var (
	errNilGraph = errors.New("the graph is nil")
	errNilStep  = errors.New("a task or sub-graph is nil")
	errZeroTask = errors.New("a task is a zero value: make it with a function of package graph")
)

// Step is a task or a graph. With neither it stands for nil.
type Step struct {
	Task  *Task
	Graph *Graph
}

// Graph is a list of steps.
type Graph struct {
	mu      sync.Mutex // guards the fields up to once, of which none changes once frozen is set
	entries []entry
	after   []Step
	parent  *Graph
	owner   *Task // if it is the body of one
	err     error // the first mistake in building it
	frozen  atomic.Bool

	once      sync.Once
	result    *Frozen
	freezeErr error
}

type entry struct {
	Step
	place placement
}

// placement says what a step comes after.
type placement uint8

const (
	added     placement = iota // only what it names
	newStage                   // everything so far
	sameStage                  // what the entry before it comes after
)

// Then adds steps, side by side, after everything so far.
func (g *Graph) Then(steps []Step) { g.add("Then", steps, newStage, sameStage) }

// Add adds steps after nothing.
func (g *Graph) Add(steps []Step) { g.add("Add", steps, added, added) }

func (g *Graph) add(method string, steps []Step, first, rest placement) {
	g.checkNotFrozen(method) // so that a refused call adopts nothing
	var mistake error
	kept := steps[:0]
	// Not under g's lock, since two graphs may be adopting each other.
	for _, s := range steps {
		err := errNilStep
		if s.Task != nil {
			err = s.Task.adopt(g)
		} else if s.Graph != nil {
			err = s.Graph.adopt(g, nil)
		}
		if err == nil {
			kept = append(kept, s)
		} else if mistake == nil {
			mistake = fmt.Errorf("%s: %w", method, err)
		}
	}
	g.change(method, func() {
		if len(g.entries)+len(kept) > cap(g.entries) { // by more than append would, while that is little memory
			room := len(g.entries) + max(min(3*len(g.entries), 4096), len(g.entries)/4) + len(kept)
			g.entries = append(make([]entry, 0, room), g.entries...)
		}
		for _, s := range kept {
			g.entries, first = append(g.entries, entry{s, first}), rest
		}
		if g.err == nil {
			g.err = mistake
		}
	})
}

// After makes all of the graph follow steps.
func (g *Graph) After(steps []Step) {
	g.change("After", func() { g.after = append(g.after, steps...) })
}

func (g *Graph) change(method string, fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.checkNotFrozen(method)
	fn()
}

func (g *Graph) checkNotFrozen(method string) {
	if g.frozen.Load() {
		panic("graph: " + method + " on a frozen graph: a graph cannot be changed after its first Submit")
	}
}

// adopt makes g part of a graph, or the body of a task.
func (g *Graph) adopt(parent *Graph, owner *Task) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g == parent:
		return errors.New("a graph was added to itself, which makes a cycle")
	case g.parent != nil || g.owner != nil:
		return errors.New("a sub-graph is repeated: it already has a parent graph, so build a new one for each place")
	case g.frozen.Load():
		return errors.New("a graph that has been submitted is frozen, and cannot become a sub-graph")
	}
	g.parent, g.owner = parent, owner
	return nil
}

// Freeze checks the graph and resolves its edges, once.
func (g *Graph) Freeze() (*Frozen, error) {
	if g == nil {
		return nil, errNilGraph
	}
	g.mu.Lock()
	nested := g.parent != nil || g.owner != nil
	if !nested && !g.frozen.Load() {
		g.frozen.Store(true)
	}
	g.mu.Unlock()
	if nested {
		return nil, errors.New("the graph is a sub-graph of another: submit its parent, unless that is a cycle of graphs")
	}
	g.once.Do(func() { g.result, g.freezeErr = freeze(g, new(budget)) })
	return g.result, g.freezeErr
}
