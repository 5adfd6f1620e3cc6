package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// timing is what a traced run notes.
type timing struct {
	trace *Trace
	marks []taskMarks // by task. Each belongs to whoever carries that task out, except for seen
}

// taskMarks holds times since the run's start.
type taskMarks struct {
	ran        bool
	start, end time.Duration // for a GPU task, start is at first when it was enqueued
	seen       time.Duration // when the host learnt of its end, or zero; under the run's lock
	events     [2]driver.Event
	stream     int
}

// beginTiming is called as the run starts.
func (r *Run) beginTiming() {
	if t, _ := r.ctx.Value(traceKey{}).(*Trace); t != nil && t.reserve(len(r.binding.tasks)) {
		r.timing = &timing{t, make([]taskMarks, len(r.binding.tasks))}
	}
}

// timeTask is runTask between two timing events.
func (e *enqueuer) timeTask(task int32, stream *pooledStream) error {
	r, d := e.run, stream.Device()
	if r.binding.tasks[task].role == deviceLate {
		e.choose(task, stream.Stream) // which is not the device's time
	}
	m := &r.timing.marks[task]
	if err := d.TimingEvents().Borrow(e.calls, m.events[:]); err != nil {
		return d.Check(err)
	}
	m.start, m.stream = time.Since(r.started), stream.number
	if err := e.calls.Record(stream.Handle(), m.events[0]); err != nil {
		return d.Check(err)
	}
	if err := e.runTask(task, stream.Stream); err != nil {
		return err
	}
	err := e.calls.Record(stream.Handle(), m.events[1])
	m.ran = err == nil
	return d.Check(err)
}

// finishTiming adds a run that has ended to its trace.
func (r *Run) finishTiming(took time.Duration) {
	for _, p := range r.binding.pools {
		r.readClock(p, took)
	}
	run := RunTrace{Start: r.started, Duration: took, Err: r.err}
	if r.body != nil {
		run.Body = r.body.task.Name
	}
	// latest holds, for each node, the span among it and its ancestors that ended last.
	g := r.graph.DAG
	latest, cause, last := make([]int, g.Len()), []int(nil), plan.None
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
		if latest[n] = before; task == plan.None || !r.timing.marks[task].ran {
			continue
		}
		span := r.span(task)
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
	r.timing.trace.add(run)
}

func (r *Run) span(task int32) Span {
	t, m := &r.binding.tasks[task], &r.timing.marks[task]
	span := Span{Task: t.Name, Device: -1, Stream: -1, Start: m.start, End: m.end}
	if !t.role.onHost() {
		span.Device, span.Stream = t.pool.device.ID(), m.stream
	}
	return span
}

// readClock turns the events of one device into times, and gives them back. After a fault, its tasks have none.
func (r *Run) readClock(p *pool, took time.Duration) {
	var marks []*taskMarks
	for i := range r.timing.marks {
		if m := &r.timing.marks[i]; r.binding.tasks[i].pool == p && m.events[0] != 0 {
			defer p.device.TimingEvents().Return(m.events[:]...)
			if m.ran {
				marks = append(marks, m)
			}
		}
	}
	if len(marks) > 0 && readEvents(p.device, marks, took) != nil {
		for _, m := range marks {
			m.ran = false
		}
	}
}

// idleWithin is how far apart the bounds on a device's clock may be for some task to have found the device idle.
const idleWithin = 200 * time.Microsecond

// readEvents matches the clocks without waiting for the device. No task started before it was enqueued, and none was
// seen before it ended. The first bound is the tighter, unless all the tasks were queued behind other work.
func readEvents(d *core.Device, marks []*taskMarks, took time.Duration) error {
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
