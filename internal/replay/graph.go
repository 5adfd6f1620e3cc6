package replay

import (
	"maps"
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
	"github.com/braid/braid/internal/plan"
)

// A segment gets a done flag only if it has fewer nodes than flagNodes, and no launch of more than flagGrid blocks. For
// larger work a flag saves nothing that matters, and the kernel that sets it could be kept waiting by others.
const (
	flagNodes = 32
	flagGrid  = 128
)

// largePiece is the number of nodes from which instantiating is likely to wait for running kernels.
const largePiece = 256

// Layout says how a segment's device graph differs from the segment as it was written.
type Layout struct {
	// Lanes is the most nodes that can run side by side, or zero if no edges have been added.
	Lanes int
	// Early says that its Go kernels use programmatic launch, and OneLaunch that those of one block share a launch.
	Early, OneLaunch bool
}

// deviceGraph is one layout of a segment, with the handles that it owns.
type deviceGraph struct {
	launch.Graph
	device *device
	Layout
	table *core.Buffer[byte] // of its one launch, or nil
	// replaced is the work that takes the place of operations' own. It keeps their code loaded.
	replaced   []*driver.Op
	width      int64 // of a piece, at most
	pieceBytes []int // of device memory, about
}

func (g *deviceGraph) bytes() (sum int) {
	for _, bytes := range g.pieceBytes {
		sum += bytes
	}
	return sum
}

// release waits for an idle device, since destroying a CUDA Graph waits for running kernels.
func (g *deviceGraph) release() {
	if g.table != nil {
		_ = g.table.Free() // which fails only if the device has closed
	}
	for i, piece := range g.Pieces {
		g.device.ReleaseWhenIdle(g.pieceBytes[i], func(c driver.Calls) error {
			if g.device.liveWidth.Add(-g.width); i == len(g.Pieces)-1 {
				defer g.returnEvents()
			}
			return c.DestroyGraph(piece)
		})
	}
	if len(g.Pieces) == 0 {
		g.returnEvents()
	}
}

func (g *deviceGraph) returnEvents() {
	for _, record := range g.Records {
		g.device.Events(false).Return(record.Mark.Event)
	}
	g.device.DoneFlags().Return(g.Flag)
}

// graphBuilder makes one deviceGraph.
type graphBuilder struct {
	*builder
	graph   *deviceGraph
	segment *ir.Segment
	shape   *plan.Shape
	// order holds a list for each of the shape's chains, so that the poller asks only about the first pending record of each.
	order []core.Lane
	// replaced has the work that takes the place of some operations' own.
	replaced map[*ir.Op]*driver.Op
}

// instantiate makes a device graph of a segment.
func (b *builder) instantiate(s *ir.Segment, shape *plan.Shape, l Layout) (*deviceGraph, error) {
	g := &deviceGraph{Graph: launch.Graph{Needs: shape.Needs, Last: shape.Last}, device: b.manager.devices[s.Device], Layout: l}
	gb := graphBuilder{builder: b, graph: g, segment: s, shape: shape}
	if err := gb.layOut(); err != nil {
		g.release()
		return nil, err
	}
	g.width, gb.order = int64(gb.shape.Width()), make([]core.Lane, max(gb.shape.Chains, 1))
	if b.captures != nil {
		g.Serial = &b.captures.streams.Serial
	}
	if len(s.Lates) > 0 {
		g.Lates = make(map[ir.OpID]*launch.LateNode, len(s.Lates))
	}
	for _, piece := range gb.shape.Pieces(b.manager.config.PieceNodes) {
		if piece.Len() >= largePiece {
			b.awaitLongKernels(g.device.Device)
		}
		err := errStopped
		if !b.manager.stopped() {
			err = g.device.CallBlocking(func(c driver.Calls) error { return gb.addPiece(c, piece) })
		}
		if err != nil {
			g.release()
			return nil, err
		}
	}
	return g, nil
}

// layOut changes the shape and the work as the graph's Layout says.
func (b *graphBuilder) layOut() (err error) {
	switch g := b.graph; {
	case g.OneLaunch:
		one := b.findOneLaunch(b.segment, b.shape)
		work, failure := one.build(b.builder, g)
		b.shape, b.replaced, err = one.merged(), map[*ir.Op]*driver.Op{&b.program.Ops[one.first]: work}, failure
	case g.Early:
		b.replaced, err = b.startEarly(b.segment)
	}
	if b.graph.replaced = slices.Collect(maps.Values(b.replaced)); b.graph.Lanes > 0 {
		b.shape = b.shape.OnLanes(b.graph.Lanes)
	}
	return err
}

// awaitLongKernels waits until no long kernel runs on d, unless the build has already waited for maxDelay.
func (b *builder) awaitLongKernels(d *core.Device) {
	for d.LongestWait() > longKernel && !b.manager.stopped() && b.sleeps.Add(1) <= int64(maxDelay/longKernel) {
		time.Sleep(longKernel)
	}
}

func (b *graphBuilder) addPiece(c driver.Calls, piece *plan.DAG) error {
	g, nodes := b.graph, make([]driver.GraphNode, piece.Len())
	for i, item := range piece.Task {
		if nodes[i].After = piece.Preds(int32(i)); item == plan.None {
			continue
		}
		if it := b.shape.Items[item]; it.Task != plan.None {
			b.describeWork(&nodes[i], ir.OpID(it.Task))
		} else if err := b.describeRecord(c, &nodes[i], it); err != nil {
			return err
		}
	}
	var flag [1]driver.Event
	if piece == b.shape.Graph && b.wantsFlag() && g.device.DoneFlags().Borrow(c, flag[:]) == nil { // else an event will do
		last := len(nodes) - 1
		g.Flag, nodes = flag[0], append(nodes, driver.GraphNode{Record: flag[0], After: []int32{int32(last)}, Priority: nodes[last].Priority})
	}
	if err := b.instantiatePiece(c, nodes); err != nil {
		return err
	}
	for i, n := range nodes {
		if n.Updatable {
			g.Lates[ir.OpID(b.shape.Items[piece.Task[i]].Task)] = &launch.LateNode{Piece: len(g.Pieces) - 1, Handle: n.Handle}
		}
	}
	return nil
}

func (b *graphBuilder) instantiatePiece(c driver.Calls, nodes []driver.GraphNode) error {
	made, err := c.NewGraph(nodes)
	if err != nil {
		return err
	}
	g, caps := b.graph, b.graph.device.Caps()
	g.device.liveWidth.Add(g.width)
	g.Pieces, g.pieceBytes = append(g.Pieces, made), append(g.pieceBytes, caps.GraphBytes+countNodes(nodes)*caps.GraphNodeBytes)
	return nil
}

func countNodes(nodes []driver.GraphNode) (count int) {
	for _, n := range nodes {
		if count++; n.Control != nil {
			count += countNodes(n.Control.Once) + countNodes(n.Control.Then) + countNodes(n.Control.Else)
		}
	}
	return count
}

func (b *graphBuilder) describeWork(n *driver.GraphNode, id ir.OpID) {
	d, op := b.manager.devices[b.segment.Device], &b.program.Ops[id]
	n.Priority = d.pool.Priority(b.segment.Nodes[b.program.Plan.Places[id].Node].Urgent)
	switch choice := b.choices[id]; {
	case op.Kind == ir.DeviceFunc || choice != nil && choice.Key != "":
		n.Capture = b.captures.ops[id].Handle
	case choice == nil:
		b.describeFixed(n, op)
	case choice.Kind != driver.OpNone:
		n.Op, n.Updatable = choice.placeholder(&d.spare), true
	}
}

// describeFixed takes an operation that calls none of the user's code.
func (b *graphBuilder) describeFixed(n *driver.GraphNode, op *ir.Op) {
	switch {
	case op.Kind == ir.DeviceControl:
		n.Control = b.describeControl(op)
	case b.replaced[op] != nil:
		work := *b.replaced[op]
		if n.Op = &work; work.Audit == nil {
			work.Audit = b.program.DriverOp(op, 0).Audit
		}
	case !op.Empty():
		n.Op = b.program.DriverOp(op, b.stage.Addr)
	}
}

func (b *graphBuilder) describeRecord(c driver.Calls, n *driver.GraphNode, it plan.Item) error {
	g := b.graph
	var event [1]driver.Event
	if err := g.device.Events(false).Borrow(c, event[:]); err != nil {
		return err
	}
	mark := core.Mark{Event: event[0], Lane: &b.order[it.Chain], Seq: uint64(b.program.Plan.Ports[it.Port].Node)}
	n.Record, g.Records = event[0], append(g.Records, launch.PortEvent{Port: it.Port, Mark: mark})
	return nil
}

// wantsFlag reports whether the segment is a few small kernels, whose end only the host waits for.
func (b *graphBuilder) wantsFlag() bool {
	g, s := b.graph, b.segment
	if !g.device.Caps().DoneFlags || len(s.Nodes) >= flagNodes || s.CallsUser {
		return false
	}
	if g.Last == plan.None || len(g.Needs)+len(g.Records)+len(b.program.Plan.AfterUnit(s.Unit)) > 0 {
		return false
	}
	if last := s.Op(int32(len(s.Nodes) - 1)); last == ir.NoOp || !endsWithLaunch(&b.program.Ops[last]) {
		return false
	}
	for id := range s.Ops {
		for op := range b.program.Ops[id].WithInner {
			// The end of a programmatic launch does not prove that the kernel ahead of it has ended, unless Braid has made it one.
			work := &op.Bound
			if work.Kind == driver.OpLaunch && (work.Is(driver.ProgrammaticLaunch) || work.Launch.Grid.Count() > flagGrid) {
				return false
			}
		}
	}
	return true
}

// endsWithLaunch reports whether an operation is a launch, or a Repeat with no test whose body ends with one.
func endsWithLaunch(op *ir.Op) bool {
	if op.Kind != ir.DeviceControl || op.Inner.Test != nil || op.MayStop() || len(op.Inner.Once) == 0 {
		return op.Bound.Kind == driver.OpLaunch
	}
	body := op.Inner.Once[0]
	last := len(body.Deps.Task) - 1
	return last >= 0 && body.Deps.Task[last] != plan.None && endsWithLaunch(&body.Ops[body.Deps.Task[last]])
}
