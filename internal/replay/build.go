package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
)

const (
	// nodesPerSplit is how many operations an extra segment must bring into replay, to pay for its events.
	nodesPerSplit = 8
	// Instantiating a device graph holds up all launches. Its time grows with the graph's width, times the width of all graphs
	// that then exist. So a segment is narrowed if it is wider than maxWidth, or if that product would be above maxWidthCost.
	maxWidth     = 1024
	maxWidthCost = 4 * maxWidth * maxWidth
	minWidth     = 16 // to which that narrows a segment
)

var errStopped = fmt.Errorf("the scheduler is %w", core.ErrClosed)

// builder makes one Version or one variant, on a goroutine of its own. Their tuners keep it, to build other layouts.
type builder struct {
	cache       *Cache
	manager     *Manager
	learnt      knowledge
	provisional bool         // as in Version
	rewrites    bool         // it runs the optional passes
	sleeps      atomic.Int64 // of awaitLongKernels

	program *ir.Program
	stage   driver.Memory

	// These two are those of a variant.
	choices  map[ir.OpID]*Choice
	captures *captures
}

// forVariant returns the builder of one of a segment's variants. captured is nil if it has no closures.
func (b *builder) forVariant(s *ir.Segment, choices []Choice, captured *captures) *builder {
	next := &builder{cache: b.cache, manager: b.manager, rewrites: b.rewrites, program: b.program, stage: b.stage, captures: captured}
	next.choices = make(map[ir.OpID]*Choice, len(choices))
	for i, id := range s.Lates {
		next.choices[id] = &choices[i]
	}
	return next
}

// build leaves the graph as it was written if it cannot be built once it is rewritten.
func (b *builder) build() (*Version, error) {
	b.rewrites = !b.manager.config.NoRewriting
	v, err := b.buildOnce()
	if err == nil || !slices.ContainsFunc(b.program.Segments, func(s ir.Segment) bool { return s.Rewritten != nil }) || b.manager.stopped() {
		return v, err
	}
	cause := err
	b.rewrites, b.stage = false, driver.Memory{}
	if v, err = b.buildOnce(); err == nil {
		v.NotRewritten = cause
	}
	return v, err
}

func (b *builder) buildOnce() (_ *Version, err error) {
	b.program = b.plan()
	v := &Version{Program: b.program, segments: make([]segmentGraph, len(b.program.Segments)), provisional: b.provisional, final: !b.provisional}
	defer func() {
		if err != nil {
			v.release(b.manager)
		}
	}()
	if err := b.loadFused(b.program.Graph); err != nil {
		return nil, err
	}
	var chosen []*ir.Segment
	for i := range b.program.Segments {
		s := &b.program.Segments[i]
		if v.segments[i].obstacle = b.learnt.segmentObstacle(b.program, s); !v.segments[i].obstacle.exists() && (!s.CallsUser || !b.provisional) {
			chosen = append(chosen, s)
		}
	}
	if err := b.allocate(v, chosen); err != nil {
		return nil, err
	}
	if err := b.holdingMemory(func() error { return errors.Join(b.buildControls(v), b.buildSegments(v, chosen)) }); err != nil {
		return nil, err
	}
	return v, nil
}

// plan runs the optional passes, and plans the result. It keeps what cannot be replayed apart from what can, if that
// brings enough into replay.
func (b *builder) plan() *ir.Program {
	first := b.cache.first
	g := first.Graph
	if b.rewrites {
		g = b.manager.config.Passes.RunOptional(g)
	}
	options := ir.Options{Lanes: b.manager.lanes, Downloads: func(op *ir.Op) bool { return b.learnt.examples[op.LateIndex].Download }}
	whole := first
	if g != first.Graph || g.Lates > 0 {
		whole = ir.Schedule(g, options)
	}
	options.Isolate = func(op *ir.Op) bool { return b.learnt.opObstacle(g, op).exists() || b.learnt.isUnfit(op) }
	for id := range g.Ops {
		if op := &g.Ops[id]; op.Kind.OnHost() || !options.Isolate(op) {
			continue
		}
		split := ir.Schedule(g, options)
		if b.replayableNodes(split)-b.replayableNodes(whole) >= nodesPerSplit*(len(split.Segments)-len(whole.Segments)) {
			return split
		}
		break
	}
	return whole
}

func (b *builder) replayableNodes(p *ir.Program) (nodes int) {
	for i := range p.Segments {
		s := &p.Segments[i]
		if !b.learnt.segmentObstacle(p, s).exists() && !slices.ContainsFunc(s.Lates, func(id ir.OpID) bool { return b.learnt.isUnfit(&p.Ops[id]) }) {
			nodes += len(s.Nodes)
		}
	}
	return nodes
}

// allocate gets the memory that the nodes of the segments point to, apart from the graph's own.
func (b *builder) allocate(v *Version, segments []*ir.Segment) error {
	for _, s := range segments {
		if len(s.Lates) > 0 {
			if err := b.manager.devices[s.Device].allocateSpare(); err != nil {
				return err
			}
		}
		if staging := b.program.Staging; s.Staged && b.stage.Bytes == 0 {
			var err error
			if b.stage, err = staging.Device.BorrowStaging(staging.Bytes); err != nil {
				return err
			}
			v.Stage = b.stage
			b.keep(v, &stagingBlock{staging.Device, b.stage}, b.stage.Bytes)
		}
	}
	return nil
}

func (b *builder) keep(v *Version, h handles, bytes int) {
	b.manager.keep(b.cache, h, bytes)
	v.owned = append(v.owned, h)
}

// holdingMemory calls fn with the graph's memory held, since the driver checks the addresses in nodes.
func (b *builder) holdingMemory(fn func() error) (err error) {
	b.program.Platform.WithTempHolds(func() {
		memory := b.program.AllMemory()
		if err = memory.Extend(); err == nil {
			defer memory.Drop()
			err = fn()
		}
	})
	return err
}

func (b *builder) buildSegments(v *Version, segments []*ir.Segment) (err error) {
	for _, s := range segments {
		built := &v.segments[s.Index]
		if s.CallsUser {
			built.variants, err = b.newVariants(s)
		} else if built.layouts, err = b.buildLayouts(s); err == nil {
			v.owned = append(v.owned, built.graph)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// buildLayouts builds a segment's first layout. The caller holds the graph's memory.
func (b *builder) buildLayouts(s *ir.Segment) (l layouts, err error) {
	shape := b.program.Plan.ShapeOf(s.Segment, b.nodeKind)
	width := shape.Width()
	lanes := initialLanes(width, int(b.manager.devices[s.Device].liveWidth.Load()))
	// A long loop may run only once, so it starts with the layout that suits it best.
	early := b.rewrites && b.manager.devices[s.Device].Caps().EarlyLaunch && b.hasLoopToUnroll(s)
	l.graph, err = b.instantiate(s, shape, Layout{Lanes: lanes, Early: early})
	if err != nil && early && !b.manager.stopped() {
		l.graph, err = b.instantiate(s, shape, Layout{Lanes: lanes})
	}
	if err != nil {
		return l, err
	}
	if b.manager.keep(b.cache, l.graph, l.graph.bytes()); !b.provisional {
		l.tuner = newTuner(b, s, shape, l.graph, cmp.Or(lanes, width))
	}
	return l, nil
}

// initialLanes returns how many lanes a segment's first layout has, or zero if it stays as written.
func initialLanes(width, liveWidth int) int {
	affordable := func(width int) bool { return width <= minWidth || width*(liveWidth+width) <= maxWidthCost }
	if width <= maxWidth && affordable(width) {
		return 0
	}
	return laneCounts[slices.IndexFunc(laneCounts, affordable)]
}

func (b *builder) nodeKind(id int32) plan.NodeKind {
	switch op, choice := &b.program.Ops[id], b.choices[ir.OpID(id)]; {
	case op.Empty() || choice != nil && choice.Form == Form{}:
		return plan.Empty
	case op.Kind == ir.DeviceFunc || choice != nil && choice.Key != "":
		return plan.LaneOrdered
	}
	return plan.Normal
}
