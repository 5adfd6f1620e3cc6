package sched

import (
	"slices"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/picture"
	"github.com/braid/braid/internal/replay"
)

// Plan is how a scheduler runs a graph. Its GPU tasks are grouped into segments, each of which is launched in one go. Its pictures
// divide a segment further into lanes: chains of tasks that share a stream. A dashed edge is an event, which a stream or the host
// waits for.
type Plan struct {
	picture  picture.Picture
	segments []Segment
	notes    []string
}

// Segment is GPU tasks of one device that are launched together: as one CUDA Graph if they are replayed, and else one by one.
type Segment struct {
	// Device is an ID.
	Device int
	// Tasks holds their names, in an order in which they can run.
	Tasks []string
	// Replayed says whether the graph's next run launches the segment as a CUDA Graph, unless that run is traced.
	Replayed bool
	// Reason says why it does not, and is empty if it does. The wording is for people, and may change.
	Reason string
	// Fused has the names of the tasks of each fused launch, including those in bodies that the device runs.
	Fused [][]string
}

// Notes says why Go kernels have not been fused, and why a Repeat, WhileSet or IfSet is decided on the host. It is empty until the
// graph has been built. The wording is for people, and may change.
func (p *Plan) Notes() []string { return slices.Clone(p.notes) }

// Segments returns the plan's segments, with those of the bodies that the host decides on.
func (p *Plan) Segments() []Segment { return slices.Clone(p.segments) }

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
	c, err := s.compile(frozen)
	if err != nil {
		return nil, err
	}
	tasks := 0
	for part := range c.withBodies {
		if tasks += len(part.graph.Source.Tasks); tasks > picture.MaxNodes {
			return nil, picture.ErrTooLarge
		}
	}
	p := new(Plan)
	p.draw(c, &p.picture.Group)
	return p, nil
}

// describeSegment returns what Segments says of a segment of v.
func describeSegment(c *compiledGraph, v *replay.Version, s *ir.Segment) Segment {
	described := Segment{Device: int(s.Device), Reason: c.cache.Explain(v, s.Index)}
	described.Replayed = described.Reason == ""
	for id := range s.Ops {
		for part := range v.Program.Ops[id].Parts {
			described.Tasks = append(described.Tasks, part.Name)
		}
	}
	return described
}
