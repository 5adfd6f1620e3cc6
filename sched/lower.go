package sched

import (
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// lowering turns a program's segments into CUDA Graphs.
type lowering struct {
	*binding
	prog     *program
	captures *captures
	replay   *replay
	spare    map[*pool]*spareMemory
}

// allocate gets all the memory that the nodes point to.
func (l *lowering) allocate() (err error) {
	for i := range l.prog.segments {
		if s := &l.prog.segments[i]; len(s.lates) > 0 {
			if l.spare[s.pool], err = s.pool.spareMemory(); err != nil {
				return err
			}
		}
	}
	if l.staging.bytes == 0 {
		return nil
	}
	if l.replay.stage, err = l.staging.device.BorrowStaging(l.staging.bytes); err == nil {
		l.replay.stageDevice = l.staging.device
	}
	return err
}

// holding calls fn with the graph's memory held, since the driver checks the addresses in nodes.
func (l *lowering) holding(fn func() error) (err error) {
	l.scheduler.platform.WithTempHolds(func() {
		for i, m := range l.memory {
			if err = m.Extend(); err != nil {
				drop(l.memory[:i])
				return
			}
		}
		defer drop(l.memory)
		err = fn()
	})
	return err
}

func (l *lowering) lowerSegments() (err error) {
	for i := range l.prog.segments {
		s := &l.prog.segments[i]
		if l.scheduler.isClosed() {
			return errClosed
		}
		if !l.worthLowering(s.Segment) || slices.ContainsFunc(s.Nodes, l.lacksCapture) {
			continue
		}
		shape := l.prog.ShapeOf(s.Segment, l.natureOf)
		if s.lowered, err = l.build(s, shape); err != nil {
			return err
		}
		l.replay.segments = append(l.replay.segments, s.lowered)
		s.tuner = newTuner(l, s, shape)
		l.weigh(s)
	}
	return nil
}

func (l *lowering) lacksCapture(node plan.Node) bool {
	return node.Task != plan.None && l.tasks[node.Task].role == deviceFunc && l.captures.of(node.Task) == nil
}

func (l *lowering) natureOf(task int32) plan.NodeKind {
	switch t := &l.tasks[task]; {
	case t.idle():
		return plan.Empty
	case t.role == deviceFunc:
		return plan.LaneOrdered
	}
	return plan.Normal
}

// build makes a CUDA Graph of a segment, in the given shape.
func (l *lowering) build(s *segment, shape *plan.Shape) (*lowered, error) {
	made := &lowered{device: s.pool.device, needs: shape.Needs, last: shape.Last}
	if err := made.device.CallBlocking(func(c driver.Calls) error { return l.fill(c, made, s, shape) }); err != nil {
		made.release()
		return nil, err
	}
	return made, nil
}

func (l *lowering) fill(c driver.Calls, made *lowered, s *segment, shape *plan.Shape) (err error) {
	nodes := make([]driver.GraphNode, shape.Graph.Len())
	lanes := make([]core.Lane, max(shape.Chains, 1))
	for i, item := range shape.Graph.Task {
		nodes[i].After = shape.Graph.Preds(int32(i))
		if item == plan.None {
			continue
		}
		it := shape.Items[item]
		if it.Task != plan.None {
			l.describe(&nodes[i], s, it.Task)
			continue
		}
		var event [1]driver.Event
		if err := made.device.Events(false).Borrow(c, event[:]); err != nil {
			return err
		}
		mark := core.Mark{Event: event[0], Lane: &lanes[it.Chain], Seq: uint64(i)}
		nodes[i].Record, made.records = event[0], append(made.records, record{it.Port, mark})
	}
	var beacon [1]driver.Event
	if l.wantsBeacon(s, made, nodes) && made.device.DoneFlags().Borrow(c, beacon[:]) == nil { // else an event does
		last := len(nodes) - 1
		made.beacon, nodes = beacon[0], append(nodes, driver.GraphNode{Record: beacon[0], After: []int32{int32(last)}, Priority: nodes[last].Priority})
	}
	if made.graph, err = c.NewGraph(nodes); err != nil {
		return err
	}
	if made.nodes = len(nodes); len(s.lates) > 0 {
		made.lates = make(map[int32]*lateNode, len(s.lates))
	}
	for i, n := range nodes {
		if n.Updatable {
			made.lates[shape.Items[shape.Graph.Task[i]].Task] = &lateNode{handle: n.Handle}
		}
	}
	return nil
}

// describe gives a node the work of a task.
func (l *lowering) describe(n *driver.GraphNode, s *segment, task int32) {
	n.Priority = s.priorityOf(&s.Nodes[l.prog.Places[task].Node])
	switch t := &l.tasks[task]; t.role {
	case deviceFunc:
		n.Capture = l.captures.of(task).Handle
	case deviceLate:
		n.Op, n.Updatable = t.late.placeholder(l.spare[s.pool]), true
	default:
		n.Op = l.operation(t, l.replay.stage)
	}
}
