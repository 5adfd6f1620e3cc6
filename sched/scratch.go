package sched

import (
	"errors"
	"slices"
	"sync"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/ir"
)

// scratchMemory is the scratch memory of a run and its bodies.
type scratchMemory struct {
	mu      sync.Mutex // guards both
	current map[*core.ScratchKey]*core.Allocation
	// replaced lists, by the task that allocated in its place, memory that is to be freed behind that task.
	replaced map[*dag.Spec][]*core.Allocation
}

func (m *scratchMemory) get(key *core.ScratchKey) *core.Allocation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current[key]
}

func (m *scratchMemory) set(key *core.ScratchKey, a *core.Allocation, by *dag.Spec) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		m.current, m.replaced = map[*core.ScratchKey]*core.Allocation{}, map[*dag.Spec][]*core.Allocation{}
	}
	if old := m.current[key]; old != nil {
		m.replaced[by] = append(m.replaced[by], old)
	}
	m.current[key] = a
}

// freeableAfter returns the memory that a task has replaced, and that of the keys whose last user it is. With take, that
// memory is the caller's to free.
func (m *scratchMemory) freeableAfter(task *dag.Spec, lastUserOf []*core.ScratchKey, take bool) []*core.Allocation {
	m.mu.Lock()
	defer m.mu.Unlock()
	freeable := slices.Clip(m.replaced[task])
	if take {
		delete(m.replaced, task)
	}
	for _, key := range lastUserOf {
		if a := m.current[key]; a != nil {
			if freeable = append(freeable, a); take {
				delete(m.current, key)
			}
		}
	}
	return freeable
}

// freeAll frees what is left when nothing of the run runs any more.
func (m *scratchMemory) freeAll() {
	if m.current == nil {
		return
	}
	for _, a := range m.current {
		a.FreeAsync()
	}
	for _, list := range m.replaced {
		for _, a := range list {
			a.FreeAsync()
		}
	}
	clear(m.current)
	clear(m.replaced)
}

// scratchAccess is a task's way to the run's scratch memory, for one call of its function. It is a core.ScratchScope.
type scratchAccess struct {
	memory *scratchMemory
	task   *dag.Spec

	mu     sync.Mutex   // guards stream, and is held while that is used
	stream *core.Stream // nil once the function has returned
}

func (s *scratchAccess) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream = nil
}

// checkLocked fails unless the task may reach the memory. It needs s.mu.
func (s *scratchAccess) checkLocked(key *core.ScratchKey, toWrite bool) error {
	declares := func(u core.Use) bool { return key != nil && u.Scratch() == key }
	switch {
	case s.stream == nil || !slices.ContainsFunc(s.task.Uses, declares):
		return core.ErrScratchUndeclared
	case !toWrite:
	case !slices.ContainsFunc(s.task.Uses, func(u core.Use) bool { return declares(u) && u.Writes() }):
		return errors.New("the task must declare it as Out or InOut")
	case s.stream.Device() != key.Device():
		return errors.New("the task runs on another device")
	}
	return nil
}

func (s *scratchAccess) Alloc(key *core.ScratchKey, bytes int) (*core.Allocation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkLocked(key, true); err != nil {
		return nil, err
	}
	a, err := s.stream.AllocScratch(key, bytes)
	if err == nil {
		s.memory.set(key, a, s.task)
	}
	return a, err
}

func (s *scratchAccess) Current(key *core.ScratchKey) (*core.Allocation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkLocked(key, false); err != nil {
		return nil, err
	}
	if a := s.memory.get(key); a != nil {
		return a, nil
	}
	return nil, errors.New("no earlier task of this run has given the scratch memory a length, or has called Alloc for it: use Task.Size on the first task that writes it")
}

// freeableScratch returns the scratch memory that nothing needs once the operation's work has ended. With take, it is the
// caller's to free.
func (t deviceTask) freeableScratch(take bool) []*core.Allocation {
	program := t.state.program
	if program.Scratch == nil {
		return nil
	}
	var lastUserOf []*core.ScratchKey
	if t.run.body == nil { // a body may run again, and the graph around it may go on using the memory
		lastUserOf = program.FreeAfter[t.id]
	}
	return t.run.root().state.scratch.freeableAfter(t.op.Spec, lastUserOf, take)
}

// freeScratch is called once the operation's work is on its stream.
func (t deviceTask) freeScratch() {
	for _, a := range t.freeableScratch(true) {
		a.FreeAfter(t.calls, t.stream.Stream)
	}
}

// scratchBudgetShare is the part of a device's memory, as one in so many, that a replay may keep beyond its last use.
const scratchBudgetShare = 64

// exceedsScratchBudget reports whether replaying the segment would use too much memory. On streams, scratch memory is freed
// after its last user. A replay allocates it all before it frees any. So the segment goes on streams if op may allocate, and
// the earlier operations would have freed more than the budget.
func (s *segmentRun) exceedsScratchBudget(op *ir.Op, freeable int) bool {
	return freeable > 0 && int64(freeable) > s.device.Core().Identity().Memory/scratchBudgetShare &&
		slices.ContainsFunc(op.Uses, func(u core.Use) bool { return u.Scratch() != nil && u.Writes() })
}
