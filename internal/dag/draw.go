package dag

import (
	"errors"
	"slices"

	"github.com/braid/braid/internal/picture"
	"github.com/braid/braid/internal/plan"
)

// Kind returns how the task is drawn.
func (s *Spec) Kind() picture.Kind {
	switch {
	case s.Control != nil:
		return picture.Choice
	case s.Host != nil:
		return picture.Host
	}
	return picture.Device
}

// BodyNames returns what a Control's bodies are called in a picture.
func (c *Control) BodyNames() [2]string {
	if c.Loop {
		return [2]string{"while"}
	}
	return [2]string{"then", "otherwise"}
}

// Draw draws the graph with all its edges, without freezing it.
func (g *Graph) Draw() (*picture.Picture, error) {
	if g == nil {
		return nil, errors.New("the graph is nil")
	}
	twin, err := g.clone()
	if err != nil {
		return nil, err
	}
	frozen, err := twin.Freeze()
	if err != nil {
		return nil, err
	}
	p := new(picture.Picture)
	frozen.draw(p, &p.Group, func(int) {})
	return p, nil
}

// draw calls root with each node that follows nothing.
func (f *Frozen) draw(p *picture.Picture, in *picture.Group, root func(node int)) {
	nodes := make([]int, f.DAG.Len())
	for n, task := range f.DAG.Task {
		if task == plan.None {
			nodes[n] = p.Node(in, picture.Join, "")
		} else {
			nodes[n] = p.Node(in, f.Tasks[task].spec.Kind(), f.Tasks[task].spec.Name)
			f.Tasks[task].drawBodies(p, nodes[n])
		}
		preds := f.DAG.Preds(int32(n))
		if len(preds) == 0 {
			root(nodes[n])
		}
		for _, pred := range preds {
			p.Edge(nodes[pred], nodes[n], "")
		}
	}
}

func (t *Task) drawBodies(p *picture.Picture, node int) {
	if t.spec.Control == nil {
		return
	}
	for i, body := range t.spec.Control.Bodies {
		if name := t.spec.Control.BodyNames()[i]; body != nil && len(body.Tasks) > 0 {
			body.draw(p, p.NewGroup(t.spec.Name), func(root int) { p.Edge(node, root, name) })
		}
	}
}

// cloner copies graphs and tasks, parents first.
type cloner struct {
	twins   map[Step]Step
	pending []*Graph // twins whose entries are still the originals
}

// clone returns a copy of g that is not frozen, and is no part of another.
func (g *Graph) clone() (*Graph, error) {
	c := &cloner{twins: map[Step]Step{}}
	root := c.graph(g, nil, nil)
	for ; len(c.pending) > 0; c.pending = c.pending[1:] {
		twin := c.pending[0]
		for i := range twin.entries {
			if e := &twin.entries[i]; e.Task != nil {
				e.Task = c.task(e.Task, twin)
			} else {
				e.Graph = c.graph(e.Graph, twin, nil)
			}
			if len(c.twins) > picture.MaxNodes {
				return nil, picture.ErrTooLarge
			}
		}
	}
	for _, twin := range c.twins {
		if twin.Task != nil {
			twin.Task.spec.After = c.steps(twin.Task.spec.After)
		} else {
			twin.Graph.after = c.steps(twin.Graph.after)
		}
	}
	return root, nil
}

func (c *cloner) graph(g, parent *Graph, owner *Task) *Graph {
	g.mu.Lock()
	defer g.mu.Unlock()
	twin := &Graph{parent: parent, owner: owner}
	if _, seen := c.twins[Step{Graph: g}]; seen {
		twin.err = errors.New("the graph is within itself, which makes a cycle")
		return twin
	}
	twin.entries, twin.after, twin.err = slices.Clone(g.entries), g.after, g.err
	c.twins[Step{Graph: g}], c.pending = Step{Graph: twin}, append(c.pending, twin)
	return twin
}

func (c *cloner) task(t *Task, parent *Graph) *Task {
	t.mu.Lock()
	twin := &Task{spec: t.spec, parent: parent, made: true}
	t.mu.Unlock()
	if control := twin.spec.Control; control != nil {
		twin.spec.Control = &Control{Loop: control.Loop}
		for i, body := range control.graphs {
			if body != nil {
				twin.spec.Control.graphs[i] = c.graph(body, nil, twin)
			}
		}
	}
	c.twins[Step{Task: t}] = Step{Task: twin}
	return twin
}

// steps leaves those outside the graph as they are, for freezing to refuse.
func (c *cloner) steps(steps []Step) []Step {
	steps = slices.Clone(steps)
	for i, s := range steps {
		if twin, inside := c.twins[s]; inside {
			steps[i] = twin
		}
	}
	return steps
}
