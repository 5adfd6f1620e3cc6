package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/streams"
)

// timing is what a traced run notes.
type timing struct {
	run   *Run
	trace *Trace
	graph *ir.Program
	// marks is by operation, and replays by segment. Each element belongs to whoever carries that out, except for seen.
	marks, replays []opMarks
}

// opMarks holds times since the run's start.
type opMarks struct {
	ran        bool
	start, end time.Duration // for a GPU task, start is at first when it was enqueued
	seen       time.Duration // when the host learnt of its end, or zero; under the run's lock
	events     [2]driver.Event
	stream     int
}

// newTiming is called as a run starts. It returns nil unless the run is traced.
func newTiming(r *Run) *timing {
	g := r.state.program
	if t := traceOf(r.stop.Context); t != nil && t.reserve(len(g.Source.Tasks)) {
		return &timing{r, t, g, make([]opMarks, len(g.Ops)), make([]opMarks, len(g.Segments))}
	}
	return nil
}

// markStart records the timing event ahead of an operation or a replay, unless that has been done.
func (t *timing) markStart(c driver.Calls, m *opMarks, stream *streams.Stream) error {
	d := stream.Device()
	if m.events[0] != 0 {
		return nil
	}
	if err := d.TimingEvents().Borrow(c, m.events[:]); err != nil {
		return d.Check(err)
	}
	m.start, m.stream = time.Since(t.run.started), stream.Number
	return d.Check(c.Record(stream.Handle(), m.events[0]))
}

// markEnd records the timing event behind an operation or a replay.
func (t *timing) markEnd(c driver.Calls, m *opMarks, stream *streams.Stream) error {
	err := c.Record(stream.Handle(), m.events[1])
	m.ran = err == nil
	return stream.Device().Check(err)
}

// finish adds a run that has ended to its trace.
func (t *timing) finish(took time.Duration) {
	for _, d := range t.graph.Devices {
		t.readClock(d, took)
	}
	r := t.run
	run := RunTrace{Start: r.started, Duration: took, Err: r.err}
	if r.body != nil {
		run.Body = r.body.task.Name
	}
	// latest holds, for each node, the span among it and its ancestors that ended last.
	g := r.source.DAG
	latest, cause, last := make([]int, g.Len()), []int(nil), plan.None
	replays := map[int32]int{} // the span of each segment that was replayed
	later := func(a, b int) int {
		if a == plan.None || b != plan.None && run.Tasks[b].End >= run.Tasks[a].End {
			return b
		}
		return a
	}
	for n, task := range g.Task {
		before := plan.None
		for _, p := range g.Preds(int32(n)) {
			before = later(before, latest[p])
		}
		if latest[n] = before; task == plan.None {
			continue
		}
		span, ran := t.span(ir.TaskID(task))
		if segment := t.replayOf(ir.TaskID(task)); segment != plan.None {
			if first, known := replays[segment]; known {
				latest[n] = later(before, first)
				run.Tasks[first].ReplayedTasks++
				continue
			}
			replays[segment] = len(run.Tasks)
		}
		if !ran {
			continue
		}
		if span.Wait = span.Start; before != plan.None {
			span.Wait = max(span.Start-run.Tasks[before].End, 0)
		}
		latest[n], run.Tasks, cause = len(run.Tasks), append(run.Tasks, span), append(cause, before)
		last = later(last, latest[n])
	}
	for ; last != plan.None; last = cause[last] {
		run.CriticalPath = append(run.CriticalPath, last)
	}
	slices.Reverse(run.CriticalPath)
	t.trace.add(run)
}

// replayOf returns a task's segment if that was replayed, and else plan.None.
func (t *timing) replayOf(task ir.TaskID) int32 {
	p := t.graph.Plan
	if segment := p.Units[p.Places[t.graph.OpOf(task)].Unit].Segment; segment != plan.None && t.replays[segment].ran {
		return segment
	}
	return plan.None
}

// span returns that of a task, or of the replay that starts with it.
func (t *timing) span(task ir.TaskID) (_ Span, ran bool) {
	id := t.graph.OpOf(task)
	op, m := &t.graph.Ops[id], &t.marks[id]
	segment := t.replayOf(task)
	if segment != plan.None {
		m = &t.replays[segment]
	}
	span := Span{Task: t.graph.Source.Tasks[task].Spec().Name, Device: -1, Stream: -1, Start: m.start, End: m.end}
	if !op.Kind.OnHost() {
		span.Device, span.Stream = int(op.DeviceID), m.stream
	}
	if segment != plan.None {
		span.ReplayedTasks = 1
	} else if op.IsFused() {
		span.Fused = op.Name
	}
	return span, m.ran
}

// readClock turns the events of one device into times, and gives them back. After a fault, its tasks have none.
func (t *timing) readClock(d *core.Device, took time.Duration) {
	var marks []*opMarks
	var events []driver.Event
	gather := func(m *opMarks, device int16) {
		if int(device) == d.ID() && m.events[0] != 0 {
			if events = append(events, m.events[:]...); m.ran {
				marks = append(marks, m)
			}
		}
	}
	for id := range t.marks {
		gather(&t.marks[id], t.graph.Ops[id].DeviceID)
	}
	for i := range t.replays {
		gather(&t.replays[i], t.graph.Segments[i].Device)
	}
	if len(marks) > 0 && readEvents(d, marks, took) != nil {
		for _, m := range marks {
			m.ran = false
		}
	}
	d.TimingEvents().Return(events...)
}

// idleWithin is how far apart the bounds on a device's clock may be for some task to have found the device idle.
const idleWithin = 200 * time.Microsecond

// readEvents matches the clocks without waiting for the device. No task started before it was enqueued, and none was
// seen before it ended. The first bound is the tighter, unless all the tasks were queued behind other work.
func readEvents(d *core.Device, marks []*opMarks, took time.Duration) error {
	return d.Call(func(c driver.Calls) error {
		earliest, latest := time.Duration(math.MinInt64), time.Duration(math.MaxInt64)
		for _, m := range marks {
			start, err1 := c.Elapsed(marks[0].events[0], m.events[0])
			length, err2 := c.Elapsed(m.events[0], m.events[1])
			if err := cmp.Or(err1, err2); err != nil {
				return err
			}
			earliest, latest = max(earliest, m.start-start), min(latest, cmp.Or(m.seen, took)-start-length)
			m.start, m.end = start, start+length
		}
		offset := min(earliest, latest)
		if latest-earliest > idleWithin {
			offset = latest
		}
		for _, m := range marks {
			m.start, m.end = m.start+offset, m.end+offset
		}
		return nil
	})
}
