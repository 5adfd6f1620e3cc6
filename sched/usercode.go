package sched

import (
	"context"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/streams"
)

// Enqueue implements launch.Owner.
func (s *segmentRun) Enqueue(c driver.Calls, id ir.OpID, stream *streams.Stream) (wait func(), err error) {
	r, t := s.run, deviceTask{s, c, id, &s.state.program.Ops[id], stream}
	if r.scheduler.profiled {
		defer r.scheduler.platform.Range(t.op.Name)()
	}
	if r.timing == nil {
		return t.enqueue()
	}
	if t.op.Kind == ir.DeviceLate {
		t.choose() // which is not the device's time
	}
	if err := r.timing.markStart(c, &r.timing.marks[id], stream); err != nil {
		return nil, err
	}
	if wait, err = t.enqueue(); wait != nil || err != nil {
		return wait, err
	}
	return nil, r.timing.markEnd(c, &r.timing.marks[id], stream)
}

// TraceGraph implements launch.Owner.
func (s *segmentRun) TraceGraph(c driver.Calls, stream *streams.Stream, end bool) error {
	t := s.run.timing
	if end {
		return t.markEnd(c, &t.replays[s.segment.Index], stream)
	}
	return t.markStart(c, &t.replays[s.segment.Index], stream)
}

// deviceTask is an operation that is being enqueued on a stream.
type deviceTask struct {
	*segmentRun
	calls  driver.Calls
	id     ir.OpID
	op     *ir.Op
	stream *streams.Stream
}

// enqueue returns what launch.Owner's Enqueue does.
func (t deviceTask) enqueue() (wait func(), err error) {
	switch t.op.Kind {
	case ir.DeviceFunc:
		err = t.enqueueClosure(t.op.GPU, nil)
	case ir.DeviceLate:
		wait, err = t.enqueueChoice()
	case ir.DeviceControl:
		return nil, t.stream.Device().Check(t.calls.LaunchGraph(t.stream.Handle(), t.state.version.Control(t.id)))
	default:
		return nil, t.EnqueuePlain(t.calls, t.op, t.stream)
	}
	if wait == nil && err == nil {
		t.freeScratch()
	}
	return wait, err
}

// enqueueClosure calls a closure. If this run is to capture it, it calls it a second time, with a stream that does so.
func (t deviceTask) enqueueClosure(closure func(context.Context, *core.Stream) error, keyed []core.Use) error {
	err := t.callClosure(closure, t.stream.Stream)
	if err == nil && t.variants.Capturing() && !t.run.stopped() {
		t.variants.Capture(t.calls, t.id, keyed, func(private *core.Stream) error {
			err := t.callClosure(closure, private)
			if t.run.stopped() {
				return core.ErrCaptureLater // it may have left some of its work out
			}
			return err
		})
	}
	return err
}

func (t deviceTask) callClosure(closure func(context.Context, *core.Stream) error, stream *core.Stream) error {
	lent := stream.Lend(t.op.Slot)
	defer lent.EndLoan()
	return t.callUser(stream, func(ctx context.Context) error { return closure(ctx, lent) })
}

// callUser calls a function of the user's whose work goes on stream, and turns a panic into an error.
func (t deviceTask) callUser(stream *core.Stream, fn func(context.Context) error) (err error) {
	r, returned := t.run, false
	setTaskLabels(r, t.op)
	ctx, endScope := t.taskContext(stream)
	r.root().deviceCalls.Add(1)
	defer func() {
		r.root().deviceCalls.Add(-1)
		endScope()
		if clearTaskLabels(r); returned {
			return
		}
		recovered := recover()
		if err = abnormalExit(t.op.Name, recovered); recovered == nil {
			r.fail(t.id, err) // nothing stops a Goexit, so nobody will see err
		}
	}()
	call := func() { t.calls.RunForeign(func() { err = fn(ctx) }) }
	if checks := t.state.program.Audit; checks == nil {
		call()
	} else if mistake := stream.Audit(checks, t.op.Name, t.op.Uses, call); err == nil {
		err = mistake // which the function ignored
	}
	returned = true
	return taskFailure(t.op, err)
}

// taskContext returns the context for one call of the operation's function, and what to call when that has returned.
func (t deviceTask) taskContext(stream *core.Stream) (_ context.Context, end func()) {
	root, holder := t.run.root(), t.run.body.outerHolder()
	// A closure with a key has declared no Scratch, and its replays could not ask for this run's.
	if t.state.program.Scratch != nil && t.op.UsesScratch() && (t.op.Kind != ir.DeviceLate || t.choiceOf(t.id).form.Key == "") {
		access := &scratchAccess{memory: &root.state.scratch, task: t.op.Spec, stream: stream}
		return &taskScope{Context: root.context.tasks, holder: holder, scratch: access}, access.end
	}
	if holder != nil {
		return &taskScope{Context: root.context.tasks, holder: holder}, func() {}
	}
	return root.context.tasks, func() {}
}
