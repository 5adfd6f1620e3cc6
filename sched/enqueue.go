package sched

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// runSegment enqueues a segment, unless that may block and must not.
func (w worker) runSegment(index int32, ready []int32, last bool) (_ []int32, started bool) {
	r, mayBlock := w.run, last && w.call != nil
	s, f := &r.program.segments[index], &r.progress.segments[index]
	if r.stopped() {
		r.mu.Lock()
		f.seal()
		r.landIfDone(index)
		return ready, true
	}
	lanes, replay := demand{ordinary: s.Lanes - s.Urgent, urgent: s.Urgent}, s.lowered != nil && !s.astray && r.timing == nil
	if f.load = s.load; r.timing != nil {
		f.load += s.pool.device.Caps().QueueDepth
	}
	if replay {
		lanes = demand{ordinary: 1}
		if s.Urgent == s.Lanes {
			lanes = demand{urgent: 1}
		}
	}
	lit := replay && s.lowered.beacon != 0 && !s.sleepy() && !r.scheduler.profiled
	promised := s.brief && r.timing == nil && (lit || !mayBlock)
	if promised {
		f.streams, promised = s.pool.tryBorrow(f.streams, lanes, f.load)
	}
	if !promised && !mayBlock {
		return ready, false
	}
	if !promised {
		f.streams = s.pool.borrow(f.streams, lanes, f.load)
	}
	w.unlabel()
	for _, task := range s.uploads {
		r.stage(&r.binding.tasks[task])
	}

	e := enqueuer{worker: w, index: index, segment: s, flight: f, mayBlock: !promised}
	e.patient = last && (w.call != nil || w.waits) && len(r.program.AfterUnit(s.Unit)) == 0 && s.pool.alone(f.load)
	if lit && promised {
		return e.replayLit(ready), true
	}
	task, err := e.enqueue(replay)
	if promised {
		s.pool.enqueued()
	}
	if err != nil {
		r.abort(index, task, err)
		return ready, true
	}
	r.launched.Store(true)
	r.mu.Lock()
	f.reached = int32(len(s.Nodes)) // joins too, which have no step
	f.seal()
	ready = r.release(r.program.AfterUnit(s.Unit), ready)
	if r.landIfDone(index); e.kept != nil {
		ready = e.spin(e.kept, ready)
	}
	return ready, true
}

// sleepy reports whether a thread should be able to sleep until the segment has ended.
func (s *segment) sleepy() bool { return s.took < 0 || s.took > core.LongWork }

// enqueuer puts one segment on its streams.
type enqueuer struct {
	worker
	index   int32
	segment *segment
	flight  *flight
	calls   driver.Calls
	// mayBlock is set unless the goroutine was promised that its calls would not.
	mayBlock bool
	// patient is set if the goroutine has nothing else to do. It then keeps the segment's only watch, if that is
	// short and comes with the last call, to wait for it with no switch to the poller and back.
	patient, last bool
	kept          *core.Watch
	// launched is when a large CUDA Graph's launch began. The device works during that call, whose length varies.
	launched time.Time
}

// enqueue returns ErrSkipped itself if the run stopped meanwhile, and with any other error the task at fault.
func (e *enqueuer) enqueue(replay bool) (task int32, err error) {
	d, s, f := e.segment.pool.device, e.segment, e.flight
	if e.calls, err = d.Enter(); err != nil {
		return plan.None, err
	}
	defer d.Leave(e.calls)

	events := len(s.Ports)
	timed := replay && s.tuner != nil && s.tuner.choose()
	if replay = replay && e.updateNodes(); replay {
		events = 1
	}
	f.events, f.sleepy = slices.Grow(f.events, events)[:events], s.sleepy()
	if err := d.Events(f.sleepy).Borrow(e.calls, f.events); err != nil {
		return plan.None, d.Check(err)
	}
	if replay {
		return plan.None, d.Check(e.replay(timed))
	}
	s.astray = s.lowered != nil // until all is enqueued, and proves to fit
	if s.Slots > 0 {
		f.slots = slices.Grow(f.slots[:0], s.Slots)[:s.Slots]
		if err := d.Events(false).Borrow(e.calls, f.slots); err != nil {
			return plan.None, d.Check(err)
		}
		defer d.Events(false).Return(f.slots...)
	}
	trips := e.planTrips()
	if task, err := e.takeSteps(trips); err != nil {
		return task, err
	}
	s.astray = s.astray && !e.allFit()
	return plan.None, nil
}

// takeSteps takes all of the segment's steps on this goroutine, and returns what enqueue does.
func (e *enqueuer) takeSteps(trips []int32) (task int32, err error) {
	steps := e.segment.Steps
	for i := 0; i < len(steps) && err == nil; {
		taken := 0
		if len(trips) > 0 && int(trips[0]) == i {
			trips = trips[1:]
			taken, task, err = e.ride(steps[i:])
		}
		if taken == 0 {
			taken, e.last = 1, i == len(steps)-1
			task, err = e.takeStep(steps[i])
		}
		i += taken
	}
	return task, err
}

// takeStep returns what enqueue does.
func (e *enqueuer) takeStep(step plan.Step) (task int32, err error) {
	if step.Kind != plan.RunNode {
		return plan.None, e.segment.pool.device.Check(e.order(step))
	}
	if e.run.stopped() {
		return plan.None, ErrSkipped
	}
	task = e.segment.Nodes[step.Index].Task
	if err = e.runStep(task, step.Lane); err == nil {
		e.flight.reached = step.Index + 1
	}
	return task, err
}

// pooled returns a lane's stream. A segment that was to be replayed has only one, for all its lanes.
func (e *enqueuer) pooled(lane uint8) *pooledStream {
	streams := e.flight.streams
	return streams[min(int(lane), len(streams)-1)]
}

func (e *enqueuer) stream(lane uint8) *core.Stream { return e.pooled(lane).Stream }

// runStep is runTask under the eyes of whoever is watching.
func (e *enqueuer) runStep(task int32, lane uint8) error {
	r := e.run
	if r.scheduler.profiled {
		defer r.scheduler.platform.Range(r.binding.tasks[task].Name)()
	}
	if r.timing != nil {
		return e.timeTask(task, e.flight.streams[lane])
	}
	return e.runTask(task, e.stream(lane))
}

func (e *enqueuer) runTask(task int32, stream *core.Stream) (err error) {
	r := e.run
	switch t := &r.binding.tasks[task]; t.role {
	case deviceFunc:
		if err = e.callUser(task, stream, func(ctx context.Context) error { return t.GPU(ctx, stream) }); err == nil {
			e.capture(task)
		}
	case deviceLate:
		err = e.runLate(task, stream)
	default:
		if op := r.binding.operation(t, r.progress.stage); op.Kind != driver.OpNone {
			err = e.calls.Enqueue(stream.Handle(), op)
		}
		return stream.Device().Check(err)
	}
	if err == nil {
		e.freeScratch(task, stream)
	}
	return err
}

// callUser calls a function of a task whose work goes on stream.
func (e *enqueuer) callUser(task int32, stream *core.Stream, fn func(context.Context) error) (err error) {
	t := &e.run.binding.tasks[task]
	*e.call = userCall{active: true, unit: e.segment.Unit, task: task}
	e.label(t)
	defer e.unlabel()
	call := func() {
		e.run.withScratch(t, stream, func(ctx context.Context) { e.calls.RunForeign(func() { err = fn(ctx) }) })
	}
	if checks := e.run.binding.audit; checks == nil {
		call()
	} else if mistake := stream.Audit(checks, t.Name, t.Uses, call); err == nil {
		err = mistake // which it ignored
	}
	e.call.active = false
	return t.failure(err)
}

// order makes the record or the wait that a step calls for.
func (e *enqueuer) order(step plan.Step) error {
	r, f := e.run, e.flight
	stream, slots := e.stream(step.Lane), f.slots
	switch step.Kind {
	case plan.RecordSlot:
		return e.calls.Record(stream.Handle(), slots[step.Index])
	case plan.WaitSlot:
		return e.calls.Wait(stream.Handle(), slots[step.Index])
	case plan.WaitPort:
		return e.calls.Wait(stream.Handle(), r.progress.ports[step.Index].watch.Event)
	default:
		port := &r.program.Ports[step.Index]
		mark, err := e.record(stream, port.Index)
		if err == nil {
			e.publish(step.Index, mark, port.Polled || port.Tail)
		}
		return err
	}
}

func (e *enqueuer) record(stream *core.Stream, event int32) (core.Mark, error) {
	mark, err := stream.Record(e.calls, e.flight.events[event])
	mark.Blocking = e.flight.sleepy
	return mark, err
}

// replay launches the segment's CUDA Graph.
func (e *enqueuer) replay(timed bool) error {
	r, f, l := e.run, e.flight, e.segment.lowered
	stream := e.stream(0)
	if r.scheduler.profiled {
		defer r.scheduler.platform.Range("replay")()
	}
	for _, port := range l.needs {
		if err := e.calls.Wait(stream.Handle(), r.progress.ports[port].watch.Event); err != nil {
			return err
		}
	}
	if timed {
		f.timers = slices.Grow(f.timers, 2)[:2]
		if err := l.device.TimingEvents().Borrow(e.calls, f.timers); err != nil {
			return err
		}
		if err := e.calls.Record(stream.Handle(), f.timers[0]); err != nil {
			return err
		}
	}
	if !e.segment.brief {
		e.launched = time.Now()
	}
	if err := e.calls.LaunchGraph(stream.Handle(), l.graph); err != nil {
		return err
	}
	r.root().replays.Add(1)
	if f.reached = int32(len(e.segment.Nodes)); timed {
		if err := e.calls.Record(stream.Handle(), f.timers[1]); err != nil {
			return err
		}
	}
	for _, rec := range l.records {
		e.publish(rec.port, rec.mark, r.program.Ports[rec.port].Polled)
	}
	for _, task := range e.segment.lates {
		e.freeScratch(task, stream)
	}
	mark, err := e.record(stream, 0)
	if err != nil {
		return err
	}
	if l.last != plan.None {
		e.publish(l.last, mark, false)
	}
	f.end.Mark, e.last = mark, true
	e.watch(&f.end, ^e.index, &e.segment.end)
	return nil
}

// publish gives a port its event.
func (e *enqueuer) publish(port int32, mark core.Mark, poll bool) {
	w := &e.run.progress.ports[port].watch
	if w.Mark = mark; poll {
		e.watch(w, port, &e.run.program.ports[port])
	}
}

func (e *enqueuer) watch(w *core.Watch, tag int32, took *estimate) {
	if e.prepareWatch(w, tag, took); e.flight.added == 1 && e.last && e.keeps(w) {
		e.kept = w
	} else {
		e.segment.pool.device.Watch(w)
	}
}

func (e *enqueuer) prepareWatch(w *core.Watch, tag int32, took *estimate) {
	w.Owner, w.Tag, w.Expect, w.Spent = (*runWatcher)(e.run), tag, took.expect(), 0
	if !e.launched.IsZero() {
		w.Spent = time.Since(e.launched)
	}
	e.flight.added++
}

// keeps reports whether to spin on w, which is the segment's only watch.
func (e *enqueuer) keeps(w *core.Watch) bool {
	return e.patient && 0 < w.Expect && w.Expect < core.ShortWork
}

// spin waits a moment for w, and else leaves it to the poller. It appends the units that may now start.
func (e *enqueuer) spin(w *core.Watch, ready []int32) []int32 {
	d := e.segment.pool.device
	if took, ended := d.Spin(w); ended {
		return e.run.seen(w, took, nil, ready)
	}
	d.Watch(w)
	return ready
}

// abort ends a segment that was enqueued only in part. Nobody knows what is on its streams, so it waits for
// all of them. err is as from enqueue.
func (r *Run) abort(index, task int32, err error) {
	s, f := &r.program.segments[index], &r.progress.segments[index]
	if err != ErrSkipped { //nolint:errorlint // a task's own error may wrap ErrSkipped
		err = r.blame(task, err)
		r.mu.Lock()
		r.failTask(task, err)
		r.settle(task)
		r.mu.Unlock()
	}
	go func() {
		var drained error
		for _, stream := range f.streams {
			future := stream.Future()
			<-future.Done()
			drained = cmp.Or(drained, future.Err())
		}
		drained = r.blame(plan.None, cmp.Or(s.vouch(drained), r.finding()))
		r.mu.Lock()
		f.err = cmp.Or(f.err, drained)
		f.seal()
		r.landIfDone(index)
	}()
}
