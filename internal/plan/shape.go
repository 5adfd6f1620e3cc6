package plan

import "slices"

// Shape holds the nodes and edges of the device graph for a segment.
type Shape struct {
	// Graph's tasks are indexes into Items.
	Graph *DAG
	Items []Item
	// Needs are the ports of other segments to wait for before the launch.
	Needs []int32
	// Last is the port that ends exactly when the whole graph does, and so needs no node, or None.
	Last   int32
	Chains int // how many different Chain numbers the items have
}

// Item is a task's work, or the record of a port's event.
type Item struct {
	Task, Port int32
	// Chain groups polled ports of which each descends from the one before, so they end in order.
	Chain int32
}

// In a CUDA Graph, an empty node costs more than a kernel. So a join is replaced by direct edges, unless those would be more
// than directEdges times as many as its own.
const directEdges = 8

// NodeKind is what ShapeOf must know of a task.
type NodeKind uint8

// The kinds of a task.
const (
	Normal      NodeKind = iota
	Empty                // it has no work, and becomes a join
	LaneOrdered          // it must not overlap with the other LaneOrdered tasks of its lane
)

// ShapeOf returns the shape of a segment's device graph, with only the edges that the segment needs.
func (p *Plan) ShapeOf(s *Segment, kindOf func(task int32) NodeKind) *Shape {
	shape := &Shape{Last: s.lastPort(), Needs: slices.Clone(s.needs)}
	g := newDAG(nil, len(s.Nodes), len(s.Nodes))
	item := func(it Item) int32 {
		shape.Items = append(shape.Items, it)
		return int32(len(shape.Items) - 1)
	}
	renamed := make([]int32, len(s.Nodes))
	var after []int32
	var chains chains
	laneOrdered := slices.Repeat([]int32{None}, s.Lanes) // the last on each lane
	for i, node := range s.Nodes {
		chains.add(s.After(int32(i)))
		after = after[:0]
		for _, a := range s.After(int32(i)) {
			after = append(after, renamed[a])
		}
		task, kind := int32(None), Empty
		if node.Task != None {
			kind = kindOf(node.Task)
		}
		if kind != Empty {
			task = item(Item{Task: node.Task, Port: None})
		}
		if kind == LaneOrdered {
			if before := laneOrdered[node.Lane]; before != None {
				after = append(after, renamed[before])
			}
			laneOrdered[node.Lane] = int32(i)
		}
		renamed[i] = g.add(task, after...)
		if port := node.Port; port != None && port != shape.Last && (p.Ports[port].Polled || p.Ports[port].Exported) {
			record := Item{Task: None, Port: port}
			if p.Ports[port].Polled {
				record.Chain = chains.extend(int32(i))
			}
			g.add(item(record), renamed[i])
		}
	}
	slices.Sort(shape.Needs)
	shape.Chains = len(chains.tails)
	shape.Graph, shape.Needs = g.simplify(nil, directEdges), slices.Compact(shape.Needs)
	return shape
}

// lastPort returns the port of the segment's last node, if every other node comes before that one.
func (s *Segment) lastPort() int32 {
	followed := make([]bool, len(s.Nodes))
	for _, a := range s.after {
		followed[a] = true
	}
	last := len(s.Nodes) - 1
	if slices.Contains(followed[:last], false) {
		return None
	}
	return s.Nodes[last].Port
}
