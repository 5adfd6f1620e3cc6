package sched

import (
	"context"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/core"
)

// On the simulator, tasks are held to what they declare. Elsewhere a binding's audit is nil, and all of this does nothing.

// auditOf describes work of t for the audit.
func (b *binding) auditOf(t *boundTask, w *core.Work) *audit.Work {
	return b.scheduler.platform.AuditOf(b.audit, t.Name, w)
}

// beginAudit is called as a submitted run starts.
func (r *Run) beginAudit() {
	var outer *audit.Graph
	if parent := activeRunOf(r.ctx); parent != nil {
		outer = parent.binding.audit
	}
	r.binding.audit.Reset(outer)
}

// finding returns what the audit has found in the run, if anything.
func (r *Run) finding() error {
	if a := r.binding.audit; a != nil && a.Finding() != nil {
		return &TaskError{Task: a.Finding().Task, Err: a.Finding().Err}
	}
	return nil
}

// runAudited carries out a host task or a large transfer, and fails it if it conflicts with another run.
func (r *Run) runAudited(ctx context.Context, task int32) (err error) {
	t := &r.binding.tasks[task]
	w := r.binding.auditOf(t, &core.Work{Uses: append(t.Work.Uses[:len(t.Work.Uses):len(t.Work.Uses)], t.Uses...)})
	w.OnHost = t.role == hostFunc
	w.Queue()
	defer func() { // also if it panics
		if w.End(); err == nil {
			err = r.finding()
		}
	}()
	if !w.Begin() {
		return nil
	}
	return r.runOnHost(waitNoter{ctx, w}, task)
}

// waitNoter is a host task's context. Each of Braid's waits asks it for a lender.
type waitNoter struct {
	context.Context
	work *audit.Work
}

func (c waitNoter) Value(key any) any {
	if key == (core.LenderKey{}) {
		c.work.Waited.Store(true)
	}
	return c.Context.Value(key)
}
