// Package dag holds tasks and graphs as users build them, and freezes them into a form that can be planned.
// The public types are defined over its structs, which therefore have no exported fields.
package dag

import (
	"context"
	"fmt"
	"sync"

	"github.com/braid/braid/internal/core"
)

// Spec is what a task does. At most one of Host and GPU is set; with neither, it does Work.
type Spec struct {
	Name    string
	Host    func(context.Context) error
	GPU     func(context.Context, *core.Stream) error
	Work    core.Work
	Uses    []core.Use // besides those of Work
	Device  *core.Device
	After   []Step
	Watched bool
	// Err is the first mistake in making the task. Submit reports it.
	Err error
}

// Fail notes a mistake.
func (s *Spec) Fail(err error) {
	if s.Err == nil {
		s.Err = err
	}
}

// Task is one node of a graph.
type Task struct {
	mu     sync.Mutex // guards the rest, of which nothing changes once frozen is set
	spec   Spec
	parent *Graph
	index  int32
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

func (t *Task) freeze(index int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frozen, t.index = true, index
}
