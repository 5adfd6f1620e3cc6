package replay

import (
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

// deviceGraph is one layout of a segment, with the handles that it owns.
type deviceGraph struct {
	launch.Graph
	device     *device
	lanes      int   // zero if it has only the edges that were written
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
}

// instantiate makes a device graph of a segment, on so many lanes or with zero as it was written.
func (b *builder) instantiate(s *ir.Segment, shape *plan.Shape, lanes int) (*deviceGraph, error) {
	if lanes > 0 {
		shape = shape.OnLanes(lanes)
	}
	g := &deviceGraph{Graph: launch.Graph{Needs: shape.Needs, Last: shape.Last}, device: b.manager.devices[s.Device], lanes: lanes}
	g.width = int64(shape.Width())
	if len(s.Lates) > 0 {
		g.Lates = make(map[ir.OpID]*launch.LateNode, len(s.Lates))
	}
	gb := graphBuilder{b, g, s, shape, make([]core.Lane, max(shape.Chains, 1))}
	for _, piece := range shape.Pieces(b.manager.config.PieceNodes) {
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
	made, err := c.NewGraph(nodes)
	if err != nil {
		return err
	}
	for i, n := range nodes {
		if n.Updatable {
			g.Lates[ir.OpID(b.shape.Items[piece.Task[i]].Task)] = &launch.LateNode{Piece: len(g.Pieces), Handle: n.Handle}
		}
	}
	g.device.liveWidth.Add(g.width)
	caps := g.device.Caps()
	g.Pieces, g.pieceBytes = append(g.Pieces, made), append(g.pieceBytes, caps.GraphBytes+len(nodes)*caps.GraphNodeBytes)
	return nil
}

func (b *graphBuilder) describeWork(n *driver.GraphNode, id ir.OpID) {
	d, op := b.manager.devices[b.segment.Device], &b.program.Ops[id]
	n.Priority = d.pool.Priority(b.segment.Nodes[b.program.Plan.Places[id].Node].Urgent)
	switch op.Kind {
	case ir.DeviceFunc:
		n.Capture = b.captures.of(id).Handle
	case ir.DeviceLate:
		n.Op, n.Updatable = b.learnt.examples[op.LateIndex].placeholder(&d.spare), true
	default:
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
	if last := s.Op(int32(len(s.Nodes) - 1)); last == ir.NoOp || b.program.Ops[last].Bound.Kind != driver.OpLaunch {
		return false
	}
	for id := range s.Ops {
		// The end of a programmatic launch does not prove that the kernel ahead of it has ended.
		work := &b.program.Ops[id].Bound
		if work.Kind == driver.OpLaunch && (work.Is(driver.ProgrammaticLaunch) || work.Launch.Grid.Count() > flagGrid) {
			return false
		}
	}
	return true
}
