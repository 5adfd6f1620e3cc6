package ir

import (
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

// Memory is a list of distinct allocations.
type Memory []Allocation

// Allocation is memory that a graph uses, and the first task that uses it.
type Allocation struct {
	*core.Allocation
	User *dag.Spec
}

// Hold keeps the memory from being freed, until Drop. If some has been freed, it holds none and returns a *dag.TaskMistake.
func (m Memory) Hold() error { return m.holdBy((*core.Allocation).Hold) }

// Extend is Hold, but also succeeds for memory that has been freed and that a run still holds.
func (m Memory) Extend() error { return m.holdBy((*core.Allocation).Extend) }

func (m Memory) holdBy(hold func(*core.Allocation) error) error {
	for i, a := range m {
		if err := hold(a.Allocation); err != nil {
			m[:i].Drop()
			return &dag.TaskMistake{Task: a.User.Name, Err: err}
		}
	}
	return nil
}

// Drop undoes Hold or Extend.
func (m Memory) Drop() {
	for _, a := range m {
		a.Drop()
	}
}

// memorySet gathers a Memory.
type memorySet struct {
	list Memory
	seen map[*core.Allocation]struct{}
}

// add reports whether a is new.
func (s *memorySet) add(a Allocation) bool {
	// Neighbouring tasks mostly use the same few buffers, and looking at those is quicker than a map.
	for _, recent := range s.list[max(len(s.list)-4, 0):] {
		if recent.Allocation == a.Allocation {
			return false
		}
	}
	if _, known := s.seen[a.Allocation]; known {
		return false
	}
	if s.seen == nil {
		s.seen = map[*core.Allocation]struct{}{}
	}
	s.seen[a.Allocation], s.list = struct{}{}, append(s.list, a)
	return true
}

// AllMemory returns what the graph and its bodies, at all depths, use.
func (g *Graph) AllMemory() Memory {
	pending := g.appendBodies(nil)
	if len(pending) == 0 {
		return g.Memory
	}
	var all memorySet
	for _, a := range g.Memory {
		all.add(a)
	}
	for ; len(pending) > 0; pending = pending[0].appendBodies(pending[1:]) {
		for _, a := range pending[0].Memory {
			all.add(a)
		}
	}
	return all.list
}

func (g *Graph) appendBodies(list []*Graph) []*Graph {
	for id := range g.Ops {
		if g.Ops[id].Bodies == nil {
			continue
		}
		for _, body := range g.Ops[id].Bodies {
			if body != nil {
				list = append(list, body)
			}
		}
	}
	return list
}
