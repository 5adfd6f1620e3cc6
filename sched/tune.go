package sched

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// The best shape for a wide CUDA Graph depends on how long its tasks take. So a segment is replayed as written, and
// then on fewer and fewer lanes, with each layout timed on the device in the user's own runs. The fastest stays.

// laneCounts are tried in this order. A step too far is then at most twice as slow as the one before.
var laneCounts = []int{256, 128, 64, 32, 16, 8, 4}

// No layout saves more than about a microsecond a task, so a segment that takes longer than this for each is left alone.
var tunableTask = 10 * time.Microsecond

const (
	fewestTuned = 32 // tasks
	trialRuns   = 4
	// A segment whose time has changed by half is tuned again, after a wait that doubles from so many runs to so many.
	firstRetune, lastRetune = 32, 1 << 16
)

// tuner chooses a segment's layout. It belongs to the graph's active run, except as noted.
type tuner struct {
	lowering *lowering
	segment  *segment
	shape    *plan.Shape
	widths   []int // of laneCounts, those that change the shape
	written  layout

	best, trial layout // trial is zero between trials
	loser       layout // of the last run, whose other segments may still have waited on its events
	previous    time.Duration
	left        []int // of widths
	runs        int   // of the trial, or since the last one
	building    bool
	built       atomic.Pointer[layout] // from the background; without a graph if that failed
	lanes       atomic.Int32           // those of best, for anybody

	usual   time.Duration // how long best took at first, as the host sees it
	strayed int           // runs in a row that took much more or less
	retune  int
}

type layout struct {
	*lowered
	lanes int // zero as written
	took  time.Duration
}

// newTuner returns nil for a segment that has only one layout.
func newTuner(l *lowering, s *segment, shape *plan.Shape) *tuner {
	if len(s.Nodes) < fewestTuned {
		return nil
	}
	width := shape.Width()
	widths := slices.DeleteFunc(slices.Clone(laneCounts), func(lanes int) bool { return lanes >= width })
	if len(widths) == 0 {
		return nil
	}
	t := &tuner{lowering: l, segment: s, shape: shape, widths: widths, written: layout{lowered: s.lowered}, retune: firstRetune}
	t.begin()
	return t
}

func (t *tuner) begin() {
	t.keep(t.written)
	t.trial, t.left, t.previous, t.runs, t.usual, t.strayed = t.written, t.widths, 0, 0, 0, 0
}

// keep makes l the best layout.
func (t *tuner) keep(l layout) {
	t.drop(t.best)
	t.best = l
	t.lanes.Store(int32(l.lanes))
}

func (t *tuner) drop(l layout) {
	if l.lanes != 0 {
		t.lowering.scheduler.letGo(l.lowered)
	}
}

// choose sets the segment's CUDA Graph for this run, and reports whether to time it.
func (t *tuner) choose() (timed bool) {
	t.drop(t.loser)
	t.loser = layout{}
	switch {
	case t.trial.lowered != nil:
	case t.building:
		if next := t.built.Swap(nil); next != nil {
			if t.trial, t.building = *next, false; next.lowered == nil {
				t.left = nil
			}
		}
	case len(t.left) > 0:
		t.buildNext()
	default:
		t.watch(t.segment.end.expect())
	}
	if t.segment.lowered = t.trial.lowered; t.trial.lowered == nil {
		t.segment.lowered = t.best.lowered
	}
	return t.trial.lowered != nil
}

func (t *tuner) buildNext() {
	if t.written.device.LongestWait() > longKernel {
		return // instantiating might wait for it
	}
	l, next := t.lowering, &layout{lanes: t.left[0]}
	t.left, t.building = t.left[1:], true
	l.scheduler.inBackground(func() {
		shape := t.shape.OnLanes(next.lanes)
		_ = l.holding(func() (err error) { // the best so far still works
			if next.lowered, err = l.build(t.segment, shape); err == nil {
				l.keep(next.lowered)
			}
			return err
		})
		t.built.Store(next)
	})
}

// watch starts over if the segment's tasks seem to have changed.
func (t *tuner) watch(took time.Duration) {
	switch t.runs++; {
	case t.runs <= trialRuns:
		t.usual = took
	case 2*took <= 3*t.usual && 3*took >= 2*t.usual:
		t.strayed = 0
	default:
		if t.strayed++; t.strayed >= trialRuns && t.runs >= t.retune {
			t.retune = min(2*t.retune, lastRetune)
			t.begin()
		}
	}
}

// observe is called when a timed replay has ended, between two timing events.
func (t *tuner) observe(timers []driver.Event) {
	var took time.Duration
	if t.written.device.Call(func(c driver.Calls) (err error) {
		took, err = c.Elapsed(timers[0], timers[1])
		return err
	}) != nil {
		return
	}
	// Other work only ever adds time, so the least counts. The first run also uploads the graph.
	if t.runs++; t.runs == 1 || took < t.trial.took {
		t.trial.took = took
	}
	if hopeless := t.runs > 1 && t.trial.lanes != 0 && 2*t.trial.took > 3*t.best.took; t.runs == trialRuns || hopeless {
		t.judge(t.trial)
		t.trial, t.runs = layout{}, 0
	}
}

func (t *tuner) judge(l layout) {
	switch {
	case l.lanes == 0:
		if t.keep(l); l.took == 0 || l.took > tunableTask*time.Duration(len(t.segment.Nodes)) {
			t.left = nil
		}
		return
	case l.took < t.best.took-t.best.took/50:
		t.keep(l)
	default:
		if t.loser = l; t.previous > 0 && l.took > t.previous+t.previous/10 {
			t.left = nil
		}
	}
	t.previous = l.took
}
