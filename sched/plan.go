package sched

import (
	"fmt"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/picture"
	"github.com/braid/braid/internal/plan"
)

// Plan is how a scheduler runs a graph. Its GPU tasks lie in segments, each of which is enqueued in one go, and within
// those on lanes, each of which gets a stream. A dashed edge is an event that a stream waits for, or that is polled.
type Plan struct{ picture picture.Picture }

// DOT draws the plan for Graphviz.
func (p *Plan) DOT() string { return p.picture.DOT() }

// Mermaid draws the plan as a Mermaid flowchart.
func (p *Plan) Mermaid() string { return p.picture.Mermaid() }

// Plan returns the plan of g's next run. Like Submit, it freezes g. It fails for more than 100,000 tasks.
func (s *Scheduler) Plan(g *graph.Graph) (*Plan, error) {
	frozen, err := freeze(g)
	if err != nil {
		return nil, err
	}
	b, err := s.bind(frozen)
	if err != nil {
		return nil, err
	}
	tasks := 0
	for part := range b.withBodies {
		if tasks += len(part.tasks); tasks > picture.MaxNodes {
			return nil, picture.ErrTooLarge
		}
	}
	p := new(Plan)
	b.draw(&p.picture, &p.picture.Group)
	return p, nil
}

// drawing is the state of drawing one program.
type drawing struct {
	*binding
	*picture.Picture
	prog  *program
	nodes [][]int // by unit: those of a segment, or the one of a host unit
}

// draw returns a node of each unit that waits for nothing.
func (b *binding) draw(p *picture.Picture, in *picture.Group) (roots []int) {
	prog := b.program.Load()
	d := &drawing{b, p, prog, make([][]int, len(prog.Units))}
	for unit, u := range prog.Units {
		if u.Segment == plan.None {
			d.nodes[unit] = []int{d.task(in, u.Task, true)}
		} else {
			d.nodes[unit] = d.segment(in, u.Segment)
		}
	}
	for unit, u := range prog.Units {
		if u.Segment != plan.None {
			d.waits(&prog.segments[u.Segment])
			continue
		}
		for _, next := range prog.AfterUnit(int32(unit)) {
			p.Edge(d.nodes[unit][0], d.nodes[next][0], "")
		}
	}
	for port := range int32(len(prog.Ports)) {
		for _, next := range prog.AfterPort(port) {
			p.Edge(d.port(port), d.nodes[next][0], "polled")
		}
	}
	for _, unit := range prog.Roots {
		roots = append(roots, d.nodes[unit][0])
	}
	return roots
}

func (d *drawing) task(in *picture.Group, task int32, onHost bool) int {
	if task == plan.None {
		return d.Node(in, picture.Join, "")
	}
	t := &d.tasks[task]
	kind := t.Kind()
	if onHost && kind == picture.Device {
		kind = picture.Host // the host's part of a transfer
	}
	node := d.Node(in, kind, t.Name)
	for i, body := range d.bodies[task] {
		if body == nil || len(body.tasks) == 0 {
			continue
		}
		for _, root := range body.draw(d.Picture, d.NewGroup(t.Name)) {
			d.Edge(node, root, t.Control.BodyNames()[i])
		}
	}
	return node
}

func (d *drawing) segment(in *picture.Group, index int32) (nodes []int) {
	s := &d.prog.segments[index]
	title := fmt.Sprintf("segment %d, device %d", index, s.Device)
	if s.tuner != nil && s.tuner.lanes.Load() != 0 {
		title += fmt.Sprintf(", replayed on %d lanes", s.tuner.lanes.Load())
	} else if s.tuner != nil || s.lowered != nil { // only a tuner changes that
		title += ", replayed"
	}
	frame, lanes, tails := in.NewGroup(title), make([]*picture.Group, s.Lanes), make([]int, s.Lanes)
	for _, n := range s.Nodes {
		first := lanes[n.Lane] == nil
		if first {
			lanes[n.Lane] = frame.NewGroup(fmt.Sprint("lane ", n.Lane, map[bool]string{true: ", urgent"}[n.Urgent]))
		}
		node := d.task(lanes[n.Lane], n.Task, false)
		if !first {
			d.Edge(tails[n.Lane], node, "")
		}
		nodes, tails[n.Lane] = append(nodes, node), node
	}
	return nodes
}

func (d *drawing) port(port int32) int {
	return d.nodes[d.prog.Ports[port].Unit][d.prog.Ports[port].Node]
}

// waits draws the events that a segment's streams wait for.
func (d *drawing) waits(s *segment) {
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
