package launch

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/streams"
)

// Graph is a segment as a device graph.
type Graph struct {
	// Pieces are launched one after another on one stream. There is at least one.
	Pieces []driver.Graph
	// Needs are the ports of other segments to wait for first.
	Needs []int32
	// Records are the ports that have a node of their own.
	Records []PortEvent
	// Last is the port that ends when the whole graph does, or plan.None.
	Last int32
	// Flag is the done flag that the graph's last node sets, or zero.
	Flag driver.Event
	// Lates holds the nodes that can be updated.
	Lates map[ir.OpID]*LateNode
	// Serial is nil unless the graph must not overlap with certain others.
	Serial *Serial
}

// Undecided stands for the graph of a segment whose Late tasks have yet to choose.
var Undecided = new(Graph)

// PortEvent is a port, and the event that a node records for it.
type PortEvent struct {
	Port int32
	Mark core.Mark
}

// LateNode is a node whose work is replaced before each launch.
type LateNode struct {
	Piece    int
	Handle   driver.Node
	disabled bool
}

// Update gives a Late task's node its work for the next launch. Work of kind OpNone turns the node into a join.
func (g *Graph) Update(c driver.Calls, op ir.OpID, work *driver.Op) error {
	node, empty := g.Lates[op], work.Kind == driver.OpNone
	if node == nil { // the graph was built with this closure, or with nothing
		return nil
	}
	piece := g.Pieces[node.Piece]
	if empty != node.disabled {
		if err := c.EnableNode(piece, node.Handle, !empty); err != nil {
			return err
		}
		node.disabled = empty
	}
	if empty {
		return nil
	}
	return c.UpdateNode(piece, node.Handle, work)
}

// asGraph launches j.Graph, and watches for its end.
func (j *Job) asGraph(c driver.Calls, by caller) Result {
	if j.Profiled {
		defer j.device.device.Platform().Range("replay")()
	}
	spin, err := j.launchGraph(c, by)
	result := j.end(ir.NoOp, j.device.device.Check(err))
	result.Spin = spin
	return result
}

func (j *Job) launchGraph(c driver.Calls, by caller) (spin *core.Watch, err error) {
	g, stream := j.Graph, j.stream(0)
	useFlag := j.usesFlag()
	if !useFlag {
		if err := j.borrowEvents(c, 1); err != nil {
			return nil, err
		}
	}
	for _, port := range g.Needs {
		if err := c.Wait(stream.Handle(), j.ports[port].watch.Event); err != nil {
			return nil, err
		}
	}
	// The device is at work during the launch of a large graph, whose length varies. So its watches count from before.
	var began time.Time
	if j.queue != &j.device.quick {
		began = time.Now()
	}
	if g.Serial == nil {
		err = j.launchPieces(c)
	} else {
		err = g.Serial.launch(c, j.device.device, stream.Handle(), func() error { return j.launchPieces(c) })
	}
	if err != nil {
		return nil, err
	}
	var spent time.Duration
	if !began.IsZero() {
		spent = time.Since(began)
	}
	for _, record := range g.Records {
		state := &j.ports[record.Port]
		if state.watch.Mark = record.Mark; j.program.Plan.Ports[record.Port].Polled {
			state.watch.Spent, by.maySpin = spent, false
			j.watch(&state.watch, record.Port, state.took.expect(), false)
		}
	}
	if len(j.segment.Lates) > 0 {
		j.owner.GraphLaunched(c, stream)
	}
	if err := j.markGraphEnd(c, stream, useFlag); err != nil {
		return nil, err
	}
	j.endWatch.Spent = spent
	return j.watch(&j.endWatch, endTag, j.endTook.expect(), by.maySpin), nil
}

func (j *Job) launchPieces(c driver.Calls) error {
	stream := j.lease.Lanes[0].Handle
	if j.Traced {
		if err := j.owner.TraceGraph(c, j.stream(0), false); err != nil {
			return err
		}
	}
	if j.TimeGraph {
		j.timers = slices.Grow(j.timers, 2)[:2]
		if err := j.device.device.TimingEvents().Borrow(c, j.timers); err != nil {
			return err
		}
		if err := c.Record(stream, j.timers[0]); err != nil {
			return err
		}
	}
	for i, piece := range j.Graph.Pieces {
		if err := c.LaunchGraph(stream, piece); err != nil {
			if i > 0 {
				j.partialGraph = j.device.device.Check(err)
			}
			return err
		}
		j.reached = int32(len(j.segment.Nodes))
	}
	if j.Traced {
		if err := j.owner.TraceGraph(c, j.stream(0), true); err != nil {
			return err
		}
	}
	if j.TimeGraph {
		return c.Record(stream, j.timers[1])
	}
	return nil
}

// usesFlag reports whether the host learns of the graph's end by its done flag in this run. Recording an event and asking
// about it cost as much as launching a small graph. Reading a flag costs nothing, but no thread can sleep on one.
func (j *Job) usesFlag() bool {
	return j.Graph.Flag != 0 && !j.mayBeLong() && !j.Profiled && !j.Traced && !j.TimeGraph
}

func (j *Job) markFlag() {
	if j.endWatch.Mark = (core.Mark{Event: j.Graph.Flag}); !j.device.usedFlag.Load() {
		j.device.usedFlag.Store(true)
	}
}

func (j *Job) markGraphEnd(c driver.Calls, stream *streams.Stream, useFlag bool) (err error) {
	if useFlag {
		j.markFlag()
		return nil
	}
	if j.endWatch.Mark, err = j.record(c, stream, 0); err == nil && j.Graph.Last != plan.None {
		j.ports[j.Graph.Last].watch.Mark = j.endWatch.Mark
	}
	return err
}

// GraphTime returns how long the device took for a graph that was launched with TimeGraph and has ended.
func (j *Job) GraphTime() (took time.Duration, err error) {
	err = j.device.device.Call(func(c driver.Calls) (err error) {
		took, err = c.Elapsed(j.timers[0], j.timers[1])
		return err
	})
	return took, err
}

// UsualGraphTime returns how long the job's device graph has taken lately, as the host sees it.
func (j *Job) UsualGraphTime() time.Duration { return j.endTook.expect() }
