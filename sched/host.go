package sched

import (
	"context"
	"runtime/trace"

	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/limit"
)

// hostTask is an operation that a goroutine carries out, in one run.
type hostTask struct {
	*Run
	id ir.OpID
	op *ir.Op
}

// run carries the operation out, with whatever tracing and auditing is on.
func (t hostTask) run(unit int32) error {
	scope := taskScope{Context: t.root().context.tasks, holder: t.body.outerHolder()}
	if len(t.op.Limits) > 0 {
		scope.holder, scope.ownsHolder = t.holderOf(unit), true
	}
	if t.timing != nil || t.scheduler.profiled || trace.IsEnabled() {
		var end func()
		scope.Context, end = t.annotate(scope.Context)
		defer end()
	} else if scope.holder == nil && t.compiled.graph.Audit == nil {
		return t.call(scope.Context, nil) // the usual case, which allocates nothing
	}
	return t.runInScope(scope)
}

func (t hostTask) runInScope(scope taskScope) error {
	if t.compiled.graph.Audit != nil && t.op.Kind != ir.HostControl && len(t.op.Uses)+len(t.op.Work.Uses) > 0 {
		return t.runAudited(&scope)
	}
	return t.call(&scope, scope.holder)
}

// call takes the holder of the nearest task with limits that is the operation itself, or whose body it is in.
func (t hostTask) call(ctx context.Context, holder *limit.Holder) error {
	switch t.op.Kind {
	case ir.BulkTransfer:
		transfer, _ := t.op.Work.Transfer()
		return t.wrapTaskError(t.id, t.scheduler.devices[t.op.DeviceID].Transfer(ctx, transfer))
	case ir.HostControl:
		return t.control(ctx, holder)
	default:
		return taskFailure(t.op, t.op.Host(ctx))
	}
}
