package plan

import (
	"cmp"
	"slices"
)

func (l *Shape) isWork(node int32) bool {
	item := l.Graph.Task[node]
	return item != None && l.Items[item].Task != None
}

// levels returns, for each node, how many tasks the longest path to it has before it.
func (l *Shape) levels() []int32 {
	levels := make([]int32, l.Graph.Len())
	for n := range l.Graph.Len() {
		for _, p := range l.Graph.Preds(n) {
			if l.isWork(p) {
				levels[n] = max(levels[n], levels[p]+1)
			} else {
				levels[n] = max(levels[n], levels[p])
			}
		}
	}
	return levels
}

func (l *Shape) nodes() []int32 {
	nodes := make([]int32, l.Graph.Len())
	for n := range nodes {
		nodes[n] = int32(n)
	}
	return nodes
}

// nodesByLevel returns the nodes in an order in which they can run, and in which those that can run at once are neighbours.
func (l *Shape) nodesByLevel() []int32 {
	nodes, levels := l.nodes(), l.levels()
	slices.SortStableFunc(nodes, func(a, b int32) int { return cmp.Compare(levels[a], levels[b]) })
	return nodes
}

func (l *Shape) depth() int32 { return slices.Max(append(l.levels(), 0)) }

// Width returns the most tasks that lie at the same distance from the start.
func (l *Shape) Width() int {
	widths := make([]int, l.Graph.Len()+1)
	for n, level := range l.levels() {
		if l.isWork(int32(n)) {
			widths[level]++
		}
	}
	return slices.Max(widths)
}

// OnLanes returns l with edges added, so that at most so many tasks run at once: each also follows the task that many
// before it. The driver pays for every branch of a graph, and that can cost more than the branch's work.
func (l *Shape) OnLanes(lanes int) *Shape {
	asAdded := l.inOrder(l.nodes(), lanes)
	// The order of adding is a little faster, unless it strings together what could run side by side.
	if byLevel := l.inOrder(l.nodesByLevel(), lanes); 2*asAdded.depth() > 3*byLevel.depth() {
		return byLevel
	}
	return asAdded
}

func (l *Shape) inOrder(order []int32, lanes int) *Shape {
	g := l.Graph
	out, renamed := newDAG(nil, len(g.Task), len(g.preds)+len(g.Task)), make([]int32, g.Len())
	var after, tasks []int32
	for _, n := range order {
		after = after[:0]
		for _, p := range g.Preds(n) {
			after = append(after, renamed[p])
		}
		if l.isWork(n) {
			if tasks = append(tasks, out.Len()); len(tasks) > lanes {
				after = append(after, tasks[len(tasks)-1-lanes])
			}
		}
		renamed[n] = out.add(g.Task[n], after...)
	}
	narrow := *l
	narrow.Graph = out.simplify(nil, directEdges)
	return &narrow
}

// Pieces cuts the shape's graph into graphs of at most so many nodes, which must run one after another. As in Graph, their
// tasks are indexes into Items. A record counts for eight nodes, since it is also a branch.
func (l *Shape) Pieces(most int) []*DAG {
	const recordWeight = 8
	g, total := l.Graph, 0
	weight := func(n int32) int {
		if g.Task[n] != None && !l.isWork(n) {
			return recordWeight
		}
		return 1
	}
	for n := range g.Len() {
		total += weight(n)
	}
	if total <= most {
		return []*DAG{g}
	}
	var pieces []*DAG
	var after []int32
	pieceOf, renamed, room := make([]int, g.Len()), make([]int32, g.Len()), 0
	for _, n := range l.nodesByLevel() {
		if room -= weight(n); room < 0 {
			pieces, room = append(pieces, new(DAG)), most-weight(n)
		}
		last := len(pieces) - 1
		after = after[:0]
		for _, p := range g.Preds(n) {
			if pieceOf[p] == last {
				after = append(after, renamed[p])
			}
		}
		pieceOf[n], renamed[n] = last, pieces[last].add(g.Task[n], after...)
	}
	return pieces
}
