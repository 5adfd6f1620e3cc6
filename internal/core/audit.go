package core

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/driver"
)

// NewAudit returns the audit of a graph that has just been frozen, or nil unless tasks are held to what they declare.
func (p *Platform) NewAudit() *audit.Graph {
	if !p.driver.Audited() {
		return nil
	}
	return &audit.Graph{Frozen: p.serial.Load()}
}

var auditKinds = [...]audit.Kind{driver.InOut: audit.Write, driver.Out: audit.Write, driver.In: audit.Read, driver.Atomic: audit.Atomic}

// AuditOf describes a task's work for the audit, or returns nil if g is. A kernel's arguments that the host can
// reach are left out, since runs may signal through them.
func (p *Platform) AuditOf(g *audit.Graph, task string, w *Work) *audit.Work {
	if g == nil {
		return nil
	}
	result := &audit.Work{Graph: g, Task: task, Uses: make([]audit.Use, 0, len(w.Uses))}
	for _, u := range w.Uses {
		a, region := p.Backing(u), &p.goMemory
		if a != nil {
			region = &a.region
		}
		if u.bytes > 0 && u.Scratch() == nil && (w.Kernel == nil || a.Kind() == driver.DeviceMemory) {
			lo := uintptr(u.Addr())
			result.Uses = append(result.Uses, audit.Use{Region: region, Lo: lo, Hi: lo + uintptr(u.bytes), Kind: auditKinds[u.mode]})
		}
	}
	return result
}

// closure is a task's function, while it may enqueue on a stream.
type closure struct {
	*audit.Work
	declared []Use
	mistake  atomic.Pointer[error]
}

// Audit runs fn, the function of a task that enqueues on s, and fails if it reaches beyond what the task declares.
func (s *Stream) Audit(g *audit.Graph, task string, declared []Use, fn func()) error {
	c := &closure{Work: &audit.Work{Graph: g, Task: task}, declared: declared}
	s.mu.Lock()
	s.closures = append(s.closures, c)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closures = slices.DeleteFunc(s.closures, func(other *closure) bool { return other == c })
	}()
	if fn(); c.mistake.Load() != nil {
		return *c.mistake.Load()
	}
	return nil
}

// audit checks work against the closures that are enqueueing on s, and gives it to one that may do it. If several
// share the stream and none may, the work is refused without naming a task.
func (s *Stream) audit(w *Work) (err error) {
	p := s.device.platform
	if !p.driver.Audited() {
		return nil
	}
	s.mu.Lock()
	closures, withLocal := slices.Clone(s.closures), s.localUsers > 0
	s.mu.Unlock()
	for _, c := range closures {
		var uses []Use
		if uses, err = c.asDeclared(w, withLocal); err != nil {
			continue
		}
		if len(closures) == 1 {
			w.declare(uses)
			w.Op.Audit = p.AuditOf(c.Graph, c.Task, w)
		}
		return nil
	}
	if len(closures) == 1 {
		closures[0].mistake.CompareAndSwap(nil, &err)
	}
	return err
}

// asDeclared returns w's uses in the modes that the task declares, since a closure may pass a bare buffer to a kernel
// that only reads it. What it keeps with the stream, or was allocated after the graph froze, needs no declaration.
func (c *closure) asDeclared(w *Work, withLocal bool) ([]Use, error) {
	uses := slices.Clone(w.Uses)
	for i, u := range uses {
		switch {
		case u.isMem || u.Within(c.declared):
		case u.As(driver.In).Within(c.declared) && slices.ContainsFunc(c.declared, func(d Use) bool { return d.Writes() && d.Overlaps(u) }):
			// Part of it may be written, and nobody knows which part this work writes.
		case u.As(driver.Atomic).Within(c.declared):
			uses[i].mode = driver.Atomic
		case u.As(driver.In).Within(c.declared):
			if uses[i].mode = driver.In; w.Kernel == nil || u.mode == driver.Out {
				return nil, fmt.Errorf("task %q enqueued a write to a buffer of %v that it declares only as In", c.Task, u.view.elem)
			}
		case !withLocal && u.view.alloc.serial <= c.Graph.Frozen:
			return nil, fmt.Errorf("task %q enqueued work on a buffer of %v that it does not declare: add it with Uses", c.Task, u.view.elem)
		}
	}
	return uses, nil
}

// declare replaces the modes of w's uses.
func (w *Work) declare(uses []Use) {
	if w.Uses = uses; w.Kernel == nil {
		return
	}
	for i := range w.Op.Launch.Args {
		if arg := &w.Op.Launch.Args[i]; arg.IsBuffer() {
			*arg, uses = driver.BufferArg(driver.Ptr(arg.Word), arg.Span(), uses[0].mode), uses[1:]
		}
	}
}
