package launch

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/streams"
)

// endTag is the tag of the watch for the end of a device graph. The tag of any other watch is its port.
const endTag = -1

// Took returns how long the segment's work took in its last run. It is negative if the segment has never run.
func (j *Job) Took() time.Duration { return time.Duration(j.took.Load()) }

// mayBeLong reports whether a thread should be able to sleep until the job has ended.
func (j *Job) mayBeLong() bool { return j.Took() < 0 || j.Took() > core.LongWork }

func (j *Job) borrowEvents(c driver.Calls, n int) error {
	d := j.device.device
	if j.mayBeLong() && d.ReserveBlockingRecords(n) {
		j.blocking = n
	}
	j.events = slices.Grow(j.events, n)[:n]
	return d.Check(d.Events(j.blocking > 0).Borrow(c, j.events))
}

func (j *Job) record(c driver.Calls, s *streams.Stream, event int32) (core.Mark, error) {
	mark, err := s.Record(c, j.events[event])
	mark.Blocking = j.blocking > 0
	return mark, err
}

// watch hands w to the poller. With maySpin, which is only for a job's sole watch, it returns w instead if that is short
// and has the device to itself. Polling it on the caller then saves two switches of goroutine.
func (j *Job) watch(w *core.Watch, tag int32, expect time.Duration, maySpin bool) (spin *core.Watch) {
	j.describeWatch(w, tag, expect)
	j.pending.Add(1)
	if maySpin && 0 < expect && expect < core.ShortWork && j.device.pool.SoleUser(&j.lease) {
		return w
	}
	j.device.device.Watch(w)
	return nil
}

func (j *Job) describeWatch(w *core.Watch, tag int32, expect time.Duration) {
	w.Owner, w.Tag, w.Expect = j.owner, tag, expect
}

// Spin polls a Result's watch for a moment. If it reports ended, the caller must treat w as seen. If not, the poller has w.
func (j *Job) Spin(w *core.Watch) (took time.Duration, ended bool) {
	d := j.device.device
	if took, ended = d.Spin(w); !ended {
		d.Watch(w)
	}
	return took, ended
}

// NoteSeen notes that one of the job's watches has ended. It returns the port that has thereby ended, or plan.None, and
// whether the watch was for the end of a device graph.
func (j *Job) NoteSeen(w *core.Watch, took time.Duration) (port int32, graphEnded bool) {
	j.took.Store(int64(took))
	if w.Spent = 0; w.Tag == endTag {
		j.endTook.observe(took)
		return j.Graph.Last, true
	}
	j.ports[w.Tag].took.observe(took)
	// A stream that is idle must not look busy for as long as another lane is.
	if p := &j.program.Plan.Ports[w.Tag]; p.Tail && len(j.lease.Lanes) > 1 {
		j.device.pool.ReleaseLane(&j.lease, int(j.segment.Nodes[p.Node].Lane))
	}
	return w.Tag, false
}
