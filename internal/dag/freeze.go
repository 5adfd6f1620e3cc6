package dag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// MaxSteps is the most tasks and sub-graphs that a graph may have, at all depths together.
const MaxSteps = 1 << 24

var errTooManySteps = fmt.Errorf("the graph has more than %d tasks and sub-graphs: split it, and order the parts with sched.After", MaxSteps)

// Frozen is a checked graph, with its sub-graphs flattened.
type Frozen struct {
	Tasks []*Task // in the order in which they were added
	DAG   *plan.DAG
	// Runtime is the scheduler's. It is kept here so that it goes when the graph does.
	Runtime atomic.Value

	uses []plan.Use // of a body: all that its tasks use
}

// Index returns a task's place in Tasks.
func (f *Frozen) Index(t *Task) (int32, bool) {
	if t == nil {
		return 0, false
	}
	i := t.index.Load()
	return i, int(i) < len(f.Tasks) && f.Tasks[i] == t
}

// nested is a graph within the one being frozen.
type nested struct {
	*Graph
	parent     int
	firstChild int   // in the list of graphs
	size       int32 // its tasks at all depths

	first, mirror int32      // the lowest number and mirror of its tasks
	behind, named plan.Range // tasks that all of it follows
	entry, exit   int32      // nodes, or plan.None
}

// flattener works through a list of graphs, parents first, so that deep nesting needs no deep stack.
type flattener struct {
	Frozen
	*budget
	graphs    []nested
	written   plan.Written
	workspace *plan.Workspace

	// These are gathered by noteTask.
	mistake             error // of the first task that has one
	mistakeAt           int32
	controls            []*Task
	namedEdges, ownUses int
}

func freeze(root *Graph, spent *budget) (*Frozen, error) {
	f := &flattener{budget: spent, graphs: []nested{{Graph: root, entry: plan.None, exit: plan.None}}}
	if err := f.list(); err != nil {
		return nil, err
	}
	f.workspace = plan.BorrowWorkspace()
	defer f.workspace.Return()
	tasks := int(f.graphs[0].size)
	f.Tasks = make([]*Task, tasks)
	f.written = plan.Written{Tasks: plan.Temp[plan.Declared](f.workspace, tasks), Nodes: tasks, Edges: plan.Temp[plan.Edge](f.workspace, tasks)[:0]}
	for i := range f.graphs {
		f.flatten(&f.graphs[i])
	}
	for _, g := range f.graphs {
		if g.err != nil {
			return nil, g.err
		}
	}
	if f.mistake != nil {
		return nil, f.mistake
	}
	if err := f.addNamedEdges(); err != nil {
		return nil, err
	}
	if err := f.freezeBodies(); err != nil {
		return nil, err
	}
	if f.declareUses(); root.owner != nil {
		f.uses = mergeUses(f.written.Uses)
	}
	dag, err := plan.Resolve(&f.written, f.workspace)
	if err != nil {
		return nil, f.explain(err)
	}
	return &Frozen{Tasks: f.Tasks, DAG: dag, uses: f.uses}, nil
}

// list freezes, lists and sizes the graphs.
func (f *flattener) list() error {
	for i := 0; i < len(f.graphs); i++ {
		g := f.graphs[i].Graph
		g.mu.Lock()
		g.frozen.Store(true)
		g.mu.Unlock()
		if f.steps += len(g.entries); f.steps > MaxSteps {
			return errTooManySteps
		}
		f.graphs[i].firstChild = len(f.graphs)
		for _, e := range g.entries {
			if e.Graph != nil {
				f.graphs = append(f.graphs, nested{Graph: e.Graph, parent: i})
			} else {
				f.graphs[i].size++
			}
		}
	}
	for _, g := range slices.Backward(f.graphs[1:]) {
		f.graphs[g.parent].size += g.size
	}
	return nil
}

func (f *flattener) newJoin() int32 {
	f.written.Nodes++
	return int32(f.written.Nodes - 1)
}

func (f *flattener) link(from, to int32) {
	if from != plan.None && to != plan.None {
		f.written.Edges = append(f.written.Edges, plan.Edge{From: from, To: to})
	}
}

// flatten numbers g's tasks, places its sub-graphs, and adds the edges that Then implies.
func (f *flattener) flatten(g *nested) {
	children := f.graphs[g.firstChild:]
	barrier := g.entry                                         // what the current stage follows
	loose := plan.Temp[int32](f.workspace, len(g.entries))[:0] // the ends of the steps since
	next := g.first
	for entries := g.entries; len(entries) > 0; {
		count := 1
		for count < len(entries) && entries[count].place == sameStage {
			count++
		}
		stage := entries[:count]
		entries = entries[count:]

		follows, behind := g.entry, g.behind
		if stage[0].place == newStage {
			barrier, loose = f.gather(barrier, loose), loose[:0]
			follows = barrier
			if behind.Hi == g.first {
				behind.Hi = next
			} else if next > g.first {
				behind = plan.Range{Lo: g.first, Hi: next}
			}
		}
		mirrorEnd := g.mirror + next - g.first + stageSize(stage, children)
		for _, e := range stage {
			if e.Task != nil {
				mirrorEnd--
				e.Task.freeze(next, f.graphs[0].owner)
				f.noteTask(e.Task, next)
				f.Tasks[next], f.written.Tasks[next] = e.Task, plan.Declared{Mirror: mirrorEnd, Behind: behind}
				f.link(follows, next)
				loose, next = append(loose, next), next+1
				continue
			}
			child := &children[0]
			mirrorEnd -= child.size
			child.first, child.mirror, child.behind = next, mirrorEnd, behind
			child.entry, child.exit = f.newJoin(), f.newJoin()
			f.link(follows, child.entry)
			children, loose, next = children[1:], append(loose, child.exit), next+child.size
		}
	}
	if g.exit != plan.None {
		f.link(f.gather(barrier, loose), g.exit)
	}
}

func stageSize(stage []entry, children []nested) (tasks int32) {
	for _, e := range stage {
		if e.Task != nil {
			tasks++
		} else {
			tasks, children = tasks+children[0].size, children[1:]
		}
	}
	return tasks
}

// gather returns a node that follows the barrier and the loose ends, of which the first follows the barrier.
func (f *flattener) gather(barrier int32, loose []int32) int32 {
	switch len(loose) {
	case 0:
		return barrier
	case 1:
		return loose[0]
	}
	join := f.newJoin()
	for _, end := range loose {
		f.link(end, join)
	}
	return join
}

// noteTask gathers what later steps need to know of a task that has just been frozen, while it is in the cache.
func (f *flattener) noteTask(t *Task, index int32) {
	s := &t.spec
	if s.Err != nil && (f.mistake == nil || index < f.mistakeAt) {
		f.mistake, f.mistakeAt = &TaskMistake{s.Name, s.Err}, index
	}
	if s.Control != nil {
		f.controls = append(f.controls, t)
	}
	f.namedEdges += len(s.After)
	f.ownUses += len(s.Work.Uses) + len(s.Uses)
}

// TaskMistake is what is wrong with one task.
type TaskMistake struct {
	Task string
	Err  error
}

func (m *TaskMistake) Error() string { return fmt.Sprintf("task %q: %v", m.Task, m.Err) }

func (m *TaskMistake) Unwrap() error { return m.Err }

// addNamedEdges adds the edges of After.
func (f *flattener) addNamedEdges() (err error) {
	if edges := f.written.Edges; len(edges)+f.namedEdges > cap(edges) {
		f.written.Edges = plan.Temp[plan.Edge](f.workspace, len(edges)+f.namedEdges)[:len(edges)]
		copy(f.written.Edges, edges)
	}
	known := make(map[*Graph]*nested, len(f.graphs))
	for i := range f.graphs {
		known[f.graphs[i].Graph] = &f.graphs[i]
	}
	for i := range f.graphs {
		g := &f.graphs[i]
		if g.named, err = f.follow(g.after, g.entry, f.graphs[g.parent].named, known); err != nil {
			return fmt.Errorf("a graph's After: %w", err)
		}
	}
	parent := &f.graphs[0]
	for i, t := range f.Tasks {
		if parent.Graph != t.parent {
			parent = known[t.parent]
		}
		if f.written.Tasks[i].Named, err = f.follow(t.spec.After, int32(i), parent.named, known); err != nil {
			return &TaskMistake{t.spec.Name, err}
		}
	}
	return nil
}

// follow links steps to a node, and returns the widest of named and the sub-graphs among them.
func (f *flattener) follow(steps []Step, node int32, named plan.Range, known map[*Graph]*nested) (plan.Range, error) {
	for _, s := range steps {
		from, inside := f.Index(s.Task)
		if s.Graph != nil && known[s.Graph] != nil {
			g := known[s.Graph]
			if from, inside = g.exit, true; g.size > named.Hi-named.Lo {
				named = plan.Range{Lo: g.first, Hi: g.first + g.size}
			}
		}
		switch {
		case inside && (from == plan.None || node == plan.None):
			return named, errors.New("it makes a cycle between the whole graph and a part of it")
		case inside:
			f.link(from, node)
		case s.Task != nil:
			return named, fmt.Errorf("it comes after task %q, which is outside the graph: add that task too, or order runs with sched.After; "+
				"no edge crosses the border of the body of an If or While", s.Task.Name())
		case s.Graph != nil:
			return named, errors.New("it comes after a graph that is outside the submitted one: add that graph too, or order runs with sched.After")
		default:
			return named, errors.New("it comes after a nil task or graph")
		}
	}
	return named, nil
}

var useKinds = [...]plan.UseKind{driver.InOut: plan.Write, driver.Out: plan.Write, driver.In: plan.Read, driver.Atomic: plan.Atomic}

func (f *flattener) declareUses() {
	all := plan.Temp[plan.Use](f.workspace, f.ownUses)[:0]
	for i, t := range f.Tasks {
		start := len(all)
		for _, uses := range [...][]core.Use{t.spec.Work.Uses, t.spec.Uses} {
			for _, u := range uses {
				if lo := uintptr(u.Addr()); u.Bytes() > 0 {
					all = append(all, plan.Use{Lo: lo, Hi: lo + uintptr(u.Bytes()), Kind: useKinds[u.Mode()]})
				}
			}
		}
		all = t.spec.Control.appendInherited(all)
		f.written.Tasks[i].Uses = plan.Range{Lo: int32(start), Hi: int32(len(all))}
	}
	f.written.Uses = all
}

// explain puts names into an error from Resolve.
func (f *flattener) explain(err error) error {
	if c, ok := errors.AsType[*plan.ConflictError](err); ok {
		return fmt.Errorf("tasks %q and %q conflict: they are side by side, use the same memory, and one writes it; "+
			"order them with Then or After, or declare reads with gpu.In", f.Tasks[c.First].spec.Name, f.Tasks[c.Second].spec.Name)
	}
	c, ok := errors.AsType[*plan.CycleError](err)
	if !ok {
		return err
	}
	const shown = 32
	var names []string
	for _, t := range c.Tasks[:min(len(c.Tasks), shown)] {
		names = append(names, strconv.Quote(f.Tasks[t].spec.Name))
	}
	if len(c.Tasks) > shown {
		names = append(names, fmt.Sprintf("(%d more)", len(c.Tasks)-shown))
	}
	path := strings.Join(append(names, names[:min(len(names), 1)]...), " -> ")
	return fmt.Errorf("the graph has a cycle: %s", cmp.Or(path, "among its empty sub-graphs"))
}
