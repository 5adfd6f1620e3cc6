package sched

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/plan"
)

// scratchPlan says when a graph's scratch memory can be freed on a stream.
type scratchPlan struct {
	// inBody has an entry for all scratch memory of the graph, which is set if one of its bodies uses it.
	inBody map[*core.ScratchKey]bool
	// lastOf lists, by task, the memory of which all other users are that task's ancestors.
	lastOf map[int32][]*core.ScratchKey
}

func (p *scratchPlan) note(key *core.ScratchKey, inBody bool) {
	if p.inBody == nil {
		p.inBody = map[*core.ScratchKey]bool{}
	}
	p.inBody[key] = p.inBody[key] || inBody
}

func (p *scratchPlan) inherit(body *scratchPlan) {
	for key := range body.inBody {
		p.note(key, true)
	}
}

func (b *binding) noteScratch(u core.Use) error {
	switch d := u.Scratch().Device(); {
	case u.Allocation() != nil:
		return errors.New("it uses a buffer of scratch memory, which is only for a Late task's choice or a GPU task's function")
	case d == nil:
		return errors.New("its scratch memory has a nil device")
	case d.Platform() != b.scheduler.platform:
		return errors.New("its scratch memory belongs to another platform")
	}
	b.scratch.note(u.Scratch(), false)
	return nil
}

func (t *boundTask) usesScratch() bool {
	return slices.ContainsFunc(t.Uses, func(u core.Use) bool { return u.Scratch() != nil })
}

// planScratch finds the last users. A writer follows all earlier users, and so does the only other user since.
func (b *binding) planScratch() {
	if b.scratch.inBody == nil {
		return
	}
	type users struct{ last, sinceWriter int32 }
	all := map[*core.ScratchKey]users{}
	for _, task := range b.graph.DAG.Task {
		if task == plan.None {
			continue
		}
		for _, u := range b.tasks[task].Uses {
			switch key := u.Scratch(); {
			case key == nil:
			case u.Writes():
				all[key] = users{task, 0}
			case all[key].last != task:
				all[key] = users{task, all[key].sinceWriter + 1}
			}
		}
	}
	b.scratch.lastOf = map[int32][]*core.ScratchKey{}
	for key, u := range all {
		if t := &b.tasks[u.last]; u.sinceWriter <= 1 && !b.scratch.inBody[key] && t.role.callsUser() && t.pool.device == key.Device() {
			b.scratch.lastOf[u.last] = append(b.scratch.lastOf[u.last], key)
		}
	}
}

// runScratch is the scratch memory of a run and its bodies.
type runScratch struct {
	mu      sync.Mutex // guards both
	current map[*core.ScratchKey]*core.Allocation
	// replaced lists, by the task that allocated in its place, memory that is to be freed behind that task.
	replaced map[*boundTask][]*core.Allocation
}

// freeAll frees what is left when nothing of the run runs any more.
func (s *runScratch) freeAll() {
	if s.current == nil {
		return
	}
	for _, a := range s.current {
		a.FreeAsync()
	}
	for _, list := range s.replaced {
		for _, a := range list {
			a.FreeAsync()
		}
	}
	clear(s.current)
	clear(s.replaced)
}

// scratchScope is a task's way to the run's scratch memory, for one call of its function.
type scratchScope struct {
	memory *runScratch
	task   *boundTask

	mu     sync.Mutex   // guards stream, and is held while it is used
	stream *core.Stream // nil once the function has returned
}

// withScratch calls fn with the context for a device task's function.
func (r *Run) withScratch(t *boundTask, stream *core.Stream, fn func(context.Context)) {
	if r.binding.scratch.inBody == nil || !t.usesScratch() {
		fn(r.taskCtx)
		return
	}
	scope := &scratchScope{memory: &r.root().progress.scratch, task: t, stream: stream}
	defer func() {
		scope.mu.Lock()
		defer scope.mu.Unlock()
		scope.stream = nil
	}()
	fn(context.WithValue(r.taskCtx, core.ScratchScopeKey{}, scope))
}

// check fails unless the task may reach the memory. The caller holds s.mu.
func (s *scratchScope) check(key *core.ScratchKey, toWrite bool) error {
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

func (s *scratchScope) Alloc(key *core.ScratchKey, bytes int) (*core.Allocation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.check(key, true); err != nil {
		return nil, err
	}
	a, err := s.stream.AllocScratch(key, bytes)
	if err != nil {
		return nil, err
	}
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		m.current, m.replaced = map[*core.ScratchKey]*core.Allocation{}, map[*boundTask][]*core.Allocation{}
	}
	if old := m.current[key]; old != nil {
		m.replaced[s.task] = append(m.replaced[s.task], old)
	}
	m.current[key] = a
	return a, nil
}

func (s *scratchScope) Current(key *core.ScratchKey) (*core.Allocation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.check(key, false); err != nil {
		return nil, err
	}
	if a := s.memory.get(key); a != nil {
		return a, nil
	}
	return nil, errors.New("no earlier task of this run has called Alloc for the scratch memory")
}

func (s *runScratch) get(key *core.ScratchKey) *core.Allocation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current[key]
}

// spentBy returns the memory that is done with once a task's work has ended. With forget, it is the caller's to free.
func (r *Run) spentBy(task int32, forget bool) []*core.Allocation {
	if r.binding.scratch.inBody == nil {
		return nil
	}
	m, t := &r.root().progress.scratch, &r.binding.tasks[task]
	m.mu.Lock()
	defer m.mu.Unlock()
	spent := slices.Clip(m.replaced[t])
	if forget {
		delete(m.replaced, t)
	}
	for _, key := range r.binding.scratch.lastOf[task] {
		if a := m.current[key]; a != nil && r.body == nil {
			if spent = append(spent, a); forget {
				delete(m.current, key)
			}
		}
	}
	return spent
}

// freeScratch is called once a task's work has been enqueued on stream.
func (e *enqueuer) freeScratch(task int32, stream *core.Stream) {
	for _, a := range e.run.spentBy(task, true) {
		a.FreeAfter(e.calls, stream)
	}
}

// hoardShare is the part of a device's memory, as one in so many, that a replay may keep beyond its last use.
const hoardShare = 64

// hoards reports whether a Late task may allocate after so many bytes of its segment were done with. A replay makes
// all its allocations before it frees any, so it would then need much more memory than streams do.
func (e *enqueuer) hoards(task int32, spent int) bool {
	return spent > 0 && int64(spent) > e.segment.pool.device.Identity().Memory/hoardShare &&
		slices.ContainsFunc(e.run.binding.tasks[task].Uses, func(u core.Use) bool { return u.Scratch() != nil && u.Writes() })
}
