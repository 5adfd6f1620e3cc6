// Package dag holds tasks and graphs as users build them, and freezes them into a form that can be planned.
// The public types are defined over its structs, which therefore have no exported fields.
package dag

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/limit"
)

// Spec is what a task does. At most one of Host, GPU, Late and Control is set; with none, it does Work.
type Spec struct {
	Name       string
	Host       func(context.Context) error
	GPU        func(context.Context, *core.Stream) error
	Late       func(context.Context) (*Task, error)
	Control    *Control
	Work       core.Work
	Uses       []core.Use // besides those of Work
	Device     *core.Device
	After      []Step
	Limits     []*limit.Limit
	Priority   int
	Watched    bool
	Replayable bool
	// ReplayKey is not empty if the closure enqueues the same work as any other with this key and the same Uses.
	ReplayKey string
	// Varying is nil unless the task follows variables or scratch memory. Freezing makes it a Late task.
	Varying *Varying
	// Err is the first mistake in making the task. Submit reports it.
	Err error
}

// Fail notes a mistake.
func (s *Spec) Fail(err error) {
	if s.Err == nil {
		s.Err = err
	}
}

// AddLimit makes the task need a permit of l.
func (s *Spec) AddLimit(l *limit.Limit) {
	switch {
	case l == nil:
		s.Fail(errors.New("its limit is nil"))
	case l.Size() < 1:
		s.Fail(fmt.Errorf("its limit is %d, so it could never run: give NewLimit at least 1", l.Size()))
	default:
		s.Limits = limit.Insert(s.Limits, l)
	}
}

// Task is one node of a graph.
type Task struct {
	mu     sync.Mutex // guards the rest, of which nothing changes once frozen is set
	spec   Spec
	parent *Graph
	within *Task // the one whose body it lies in
	index  atomic.Int32
	made   bool // by NewTask
	frozen bool
}

// NewTask returns a task.
func NewTask(spec Spec) *Task { return &Task{spec: spec, made: true} }

// Change lets fn change the task. It panics if the task is frozen.
func (t *Task) Change(method string, fn func(*Spec)) {
	if t == nil {
		return // adding it to a graph is the mistake that Submit reports
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.frozen {
		panic(fmt.Sprintf("graph: %s on task %q, which is frozen: a graph cannot be changed after its first Submit", method, t.spec.Name))
	}
	fn(&t.spec)
}

// Spec returns what a frozen task does.
func (t *Task) Spec() *Spec { return &t.spec }

// Name returns the name of any task.
func (t *Task) Name() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.spec.Name
}

// Chosen returns what a task does, when a Late task's function has returned it.
func (t *Task) Chosen() (Spec, error) {
	if t == nil {
		return Spec{}, errors.New("its function returned a nil task: to do nothing, return a launch or a copy of size zero")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch s := &t.spec; {
	case !t.made:
		return Spec{}, errZeroTask
	case s.Err != nil:
		return Spec{}, s.Err
	case s.Host != nil || s.Late != nil || s.Control != nil:
		return Spec{}, fmt.Errorf("its function returned task %q, and only a launch, copy, fill, transfer, prefetch or GPU task will do", s.Name)
	case len(s.After) > 0 || len(s.Limits) > 0:
		return Spec{}, fmt.Errorf("its function returned task %q with After or Limit: set those on the Late task itself", s.Name)
	}
	return t.spec, nil
}

func (t *Task) adopt(parent *Graph) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.made:
		return errZeroTask
	case t.parent == parent:
		return fmt.Errorf("task %q is repeated: it was added twice", t.spec.Name)
	case t.parent != nil:
		return fmt.Errorf("task %q is repeated: it already has a parent graph, so make a new task for each place", t.spec.Name)
	}
	t.parent = parent
	return nil
}

func (t *Task) freeze(index int32, within *Task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frozen, t.within = true, within
	t.spec.becomeLate()
	t.index.Store(index)
}
