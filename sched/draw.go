package sched

import (
	"fmt"

	"github.com/braid/braid/internal/picture"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/replay"
)

// drawing is the state of drawing one program.
type drawing struct {
	*picture.Picture
	plan     *Plan
	compiled *compiledGraph
	version  *replay.Version
	nodes    [][]int // by unit: those of a segment, or the one of a host unit
}

// draw adds a graph's segments to the plan and draws it. It returns a node of each unit that waits for nothing.
func (p *Plan) draw(c *compiledGraph, in *picture.Group) (roots []int) {
	version := c.cache.Next()
	prog := version.Program.Plan
	d := &drawing{&p.picture, p, c, version, make([][]int, len(prog.Units))}
	for unit, u := range prog.Units {
		if u.Segment == plan.None {
			d.nodes[unit] = []int{d.op(in, u.Task, true)}
		} else {
			d.nodes[unit] = d.segment(in, u.Segment)
		}
	}
	for unit, u := range prog.Units {
		if u.Segment != plan.None {
			d.waits(prog.Segments[u.Segment])
			continue
		}
		for _, next := range prog.AfterUnit(int32(unit)) {
			d.Edge(d.nodes[unit][0], d.nodes[next][0], "")
		}
	}
	for port := range int32(len(prog.Ports)) {
		for _, next := range prog.AfterPort(port) {
			d.Edge(d.port(port), d.nodes[next][0], "polled")
		}
	}
	for _, unit := range prog.Roots {
		roots = append(roots, d.nodes[unit][0])
	}
	return roots
}

func (d *drawing) op(in *picture.Group, id int32, onHost bool) int {
	if id == plan.None {
		return d.Node(in, picture.Join, "")
	}
	t := &d.version.Program.Ops[id]
	kind := t.Spec.Kind()
	if onHost && kind == picture.Device {
		kind = picture.Host // the host's part of a transfer
	}
	node := d.Node(in, kind, t.Name)
	for i, body := range d.compiled.bodies[t.Control] {
		if body == nil || len(body.graph.Ops) == 0 {
			continue
		}
		for _, root := range d.plan.draw(body, d.NewGroup(t.Name)) {
			d.Edge(node, root, t.Control.BodyNames()[i])
		}
	}
	return node
}

func (d *drawing) segment(in *picture.Group, index int32) (nodes []int) {
	s := &d.version.Program.Segments[index]
	described := describeSegment(d.compiled, d.version, s)
	d.plan.segments = append(d.plan.segments, described)
	title := fmt.Sprintf("segment %d, device %d", index, s.Device)
	if described.Replayed {
		title += ", replayed"
		if lanes := d.version.Lanes(index); lanes > 0 {
			title += fmt.Sprintf(" on %d lanes", lanes)
		}
	}
	frame, lanes, tails := in.NewGroup(title), make([]*picture.Group, s.Lanes), make([]int, s.Lanes)
	for _, n := range s.Nodes {
		first := lanes[n.Lane] == nil
		if first {
			lanes[n.Lane] = frame.NewGroup(fmt.Sprint("lane ", n.Lane, map[bool]string{true: ", urgent"}[n.Urgent]))
		}
		node := d.op(lanes[n.Lane], n.Task, false)
		if !first {
			d.Edge(tails[n.Lane], node, "")
		}
		nodes, tails[n.Lane] = append(nodes, node), node
	}
	return nodes
}

func (d *drawing) port(port int32) int {
	p := &d.version.Program.Plan.Ports[port]
	return d.nodes[p.Unit][p.Node]
}

// waits draws the events that a segment's streams wait for.
func (d *drawing) waits(s *plan.Segment) {
	slots := make([]int, s.Slots)
	for _, step := range s.Steps {
		switch node := d.nodes[s.Unit][step.Node]; step.Kind {
		case plan.RecordSlot:
			slots[step.Index] = node
		case plan.WaitSlot:
			d.Edge(slots[step.Index], node, "event")
		case plan.WaitPort:
			d.Edge(d.port(step.Index), node, "event")
		}
	}
}
