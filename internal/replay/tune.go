package replay

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
)

// The best shape for a wide device graph depends on how long its operations take. So a segment is replayed as written, and
// then on fewer and fewer lanes. Each layout is timed on the device in the user's own runs, and the fastest stays.
// Programmatic launch and a single launch for small Go kernels are layouts too.

// laneCounts are tried in this order. A step too far is then at most twice as slow as the one before.
var laneCounts = []int{256, 128, 64, 32, 16, 8, 4}

const (
	fewestTuned = 32 // nodes
	trialRuns   = 4
	// A segment whose time has changed by half is tuned again, after a number of runs that doubles from first to last.
	firstRetune, lastRetune = 32, 1 << 16
	// A loop is one node that stands for many launches. But the next layout is built while it runs, and that can hold up every
	// launch until it ends.
	longestTunedLoop = 100 * time.Millisecond
)

// tuner chooses a segment's layout. It belongs to the graph's active run, except as noted.
type tuner struct {
	builder *builder
	segment *ir.Segment
	shape   *plan.Shape
	layouts []Layout  // to try, in order
	initial candidate // which the version owns

	best, trial candidate // trial is zero between trials
	// loser has just lost its trial. It is released in the next run, since other segments may still wait for its events.
	loser      candidate
	previous   time.Duration // how long the trial before took
	untried    []Layout
	runs       int // of the trial, or since the last one
	building   bool
	built      atomic.Pointer[candidate] // from the background; without a graph if that failed
	bestLayout atomic.Pointer[Layout]    // for anybody to read

	usual       time.Duration // how long best took at first, as the host sees it
	unusualRuns int           // in a row, that took much more or less
	retuneAfter int
}

// candidate is a layout that has been built, and its time.
type candidate struct {
	*deviceGraph
	took time.Duration
}

// newTuner returns nil for a segment that has only one layout. width is that of initial.
func newTuner(b *builder, s *ir.Segment, shape *plan.Shape, initial *deviceGraph, width int) *tuner {
	var layouts []Layout
	caps := initial.device.Caps()
	if b.rewrites && caps.OneLaunch && b.findOneLaunch(s, shape) != nil {
		layouts = append(layouts, Layout{OneLaunch: true})
	}
	for _, lanes := range laneCounts {
		if lanes < width && len(s.Nodes) >= fewestTuned {
			layouts = append(layouts, Layout{Lanes: lanes, Early: initial.Early})
		}
	}
	if b.rewrites && caps.EarlyLaunch && (initial.Early || len(b.earlyLaunches(s)) > 1) {
		layouts = append(layouts, Layout{Early: !initial.Early}) // on the lanes that have won
	}
	if layouts == nil {
		return nil
	}
	t := &tuner{builder: b, segment: s, shape: shape, layouts: layouts, initial: candidate{deviceGraph: initial}, retuneAfter: firstRetune}
	t.restart()
	return t
}

func (t *tuner) restart() {
	t.setBest(t.initial)
	t.trial, t.untried, t.previous, t.runs, t.usual, t.unusualRuns = t.initial, slices.Clone(t.layouts), 0, 0, 0, 0
}

func (t *tuner) setBest(l candidate) {
	t.discard(t.best)
	t.best = l
	t.bestLayout.Store(new(l.Layout))
}

func (t *tuner) discard(l candidate) {
	if l.deviceGraph != nil && l.deviceGraph != t.initial.deviceGraph {
		t.builder.manager.release(l.deviceGraph)
	}
}

// isBuilding takes a nil tuner.
func (t *tuner) isBuilding() bool { return t != nil && t.building && t.built.Load() == nil }

// discardAll releases all layouts but the initial one.
func (t *tuner) discardAll() {
	for _, l := range []*candidate{&t.best, &t.trial, &t.loser, t.built.Load()} {
		if l != nil {
			t.discard(*l)
		}
	}
}

// choose returns the layout for this run, and whether to time it. usual is how long the segment has taken lately.
func (t *tuner) choose(usual time.Duration) (_ *deviceGraph, timed bool) {
	t.discard(t.loser)
	t.loser = candidate{}
	switch {
	case t.trial.deviceGraph != nil:
	case t.building:
		if next := t.built.Swap(nil); next != nil {
			t.trial, t.building = *next, false
		}
	case len(t.untried) > 0:
		t.buildNext()
	case len(t.segment.Nodes) >= fewestTuned:
		t.checkForChange(usual)
	}
	if t.trial.deviceGraph != nil {
		return t.trial.deviceGraph, true
	}
	return t.best.deviceGraph, false
}

func (t *tuner) buildNext() {
	if t.initial.device.LongestWait() > longKernel {
		return // instantiating might wait for that kernel
	}
	b, l := t.builder, t.untried[0]
	if t.untried = t.untried[1:]; l.Lanes == 0 && !l.OneLaunch {
		if l.Lanes = t.best.Lanes; t.best.OneLaunch {
			return
		}
	}
	t.building = true
	b.manager.inBackground(func() {
		next := new(candidate)
		_ = b.holdingMemory(func() (err error) { // the best layout so far still works
			if next.deviceGraph, err = b.instantiate(t.segment, t.shape, l); err == nil {
				b.manager.keep(b.cache, next.deviceGraph, next.bytes())
			}
			return err
		})
		t.built.Store(next)
	})
}

// checkForChange starts over if the segment's operations seem to have changed.
func (t *tuner) checkForChange(took time.Duration) {
	switch t.runs++; {
	case t.runs <= trialRuns:
		t.usual = took
	case 2*took <= 3*t.usual && 3*took >= 2*t.usual:
		t.unusualRuns = 0
	default:
		if t.unusualRuns++; t.unusualRuns >= trialRuns && t.runs >= t.retuneAfter {
			t.retuneAfter = min(2*t.retuneAfter, lastRetune)
			t.restart()
		}
	}
}

// observe takes the time of one run of the trial.
func (t *tuner) observe(took time.Duration) {
	// Other work only ever adds time, so the least counts. The first run also uploads the graph.
	if t.runs++; t.runs == 1 || took < t.trial.took {
		t.trial.took = took
	}
	muchSlower := t.runs > 1 && t.trial.deviceGraph != t.initial.deviceGraph && 2*t.trial.took > 3*t.best.took
	if t.runs == trialRuns || muchSlower {
		t.endTrial(t.trial)
		t.trial, t.runs = candidate{}, 0
	}
}

func (t *tuner) endTrial(l candidate) {
	switch {
	case l.deviceGraph == t.initial.deviceGraph:
		if t.setBest(l); l.took == 0 || l.took > t.longestTuned() {
			t.untried = nil
		}
		return
	case l.took < t.best.took-t.best.took/50:
		t.setBest(l)
	default:
		if t.loser = l; t.previous > 0 && l.took > t.previous+t.previous/10 {
			t.untried = slices.DeleteFunc(t.untried, func(l Layout) bool { return l.Lanes > 0 })
		}
	}
	if !l.OneLaunch {
		t.previous = l.took
	}
}

// longestTuned returns the segment's time above which no other layout is tried.
func (t *tuner) longestTuned() time.Duration {
	longest := t.builder.manager.config.TunableOp * time.Duration(len(t.segment.Nodes))
	if slices.ContainsFunc(t.segment.Rewritten, func(id ir.OpID) bool { return t.builder.program.Ops[id].Kind == ir.DeviceControl }) {
		return max(longest, longestTunedLoop)
	}
	return longest
}
