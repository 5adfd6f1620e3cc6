package replay

import (
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
)

// Version is what one run executes: a program, and the device graphs of its segments. Only the graph's active run may
// call its methods, and calls about one segment must not overlap.
type Version struct {
	Program *ir.Program
	// Stage is the staging block that the device graphs copy through. If its size is zero, each run borrows its own.
	Stage driver.Memory
	// NotRewritten is the error that kept the rewritten graph from being built, or nil.
	NotRewritten error

	segments []segmentGraph           // nil for the first version
	controls map[ir.OpID]driver.Graph // see buildControls
	owned    []handles
	// final is set unless another version is to follow. provisional is set if one will, once a run has shown what the Late
	// tasks choose.
	final, provisional bool
}

// segmentGraph is a segment's device graphs, or the reason that it has none.
type segmentGraph struct {
	layouts            // if it calls none of the user's code
	variants *Variants // if it does
	obstacle obstacle
}

// layouts is a device graph, and the other layouts of it that are tried.
type layouts struct {
	graph *deviceGraph
	tuner *tuner // nil unless another layout might be faster
}

func (l *layouts) choose(usual time.Duration) (_ *launch.Graph, timed bool) {
	if l.tuner == nil {
		return &l.graph.Graph, false
	}
	chosen, timed := l.tuner.choose(usual)
	return &chosen.Graph, timed
}

// layout returns the best so far. Anybody may call it.
func (l *layouts) layout() Layout {
	if l.tuner == nil {
		return l.graph.Layout
	}
	return *l.tuner.bestLayout.Load()
}

// release is for layouts that no run will use again, and of which none is being built.
func (l *layouts) release(m *Manager) {
	if m.release(l.graph); l.tuner != nil {
		l.tuner.discardAll()
	}
}

// Graph returns the device graph to launch for a segment in this run, or nil if it goes on streams. It returns launch.Undecided
// if that is for Variants.Choose to say, once the Late tasks have chosen. If timed is set, the caller should pass the graph's time on
// the device to Timed. usual is how long the segment has taken lately.
func (v *Version) Graph(segment int32, usual time.Duration) (g *launch.Graph, timed bool) {
	if v.segments == nil {
		return nil, false
	}
	switch s := &v.segments[segment]; {
	case s.graph != nil:
		return s.choose(usual)
	case s.variants == nil || !s.variants.WorthTrying():
		return nil, false
	case len(s.variants.segment.Lates) > 0:
		return launch.Undecided, false
	default:
		return s.variants.Choose(nil, usual)
	}
}

// Variants returns nil unless the segment has closures or Late tasks, and may be replayed.
func (v *Version) Variants(segment int32) *Variants {
	if v.segments == nil {
		return nil
	}
	return v.segments[segment].variants
}

// Timed takes the time of a graph that was wanted timed.
func (v *Version) Timed(segment int32, took time.Duration) {
	l := &v.segments[segment].layouts
	if vs := v.Variants(segment); vs != nil {
		l = &vs.run.chosen.layouts
	}
	l.tuner.observe(took)
}

// Layout returns that of a segment which is replayed. Anybody may call it.
func (v *Version) Layout(segment int32) Layout {
	if vs := v.Variants(segment); vs != nil {
		_, l := vs.describe()
		return l
	}
	return v.segments[segment].layout()
}

// Control returns the device graph of a DeviceControl alone, which a stream can take.
func (v *Version) Control(op ir.OpID) driver.Graph { return v.controls[op] }

// release is for a version that no run will use again. Its variants and other layouts stay until the graph is collected,
// since more may be being built.
func (v *Version) release(m *Manager) {
	for _, h := range v.owned {
		m.release(h)
	}
}

// stagingBlock is the handles of a Version's Stage.
type stagingBlock struct {
	device *core.Device
	memory driver.Memory
}

func (s *stagingBlock) release() { s.device.ReturnStaging(s.memory) }
