package plan

import (
	"cmp"
	"slices"
)

func (s *Shape) isWork(node int32) bool {
	item := s.Graph.Task[node]
	return item != None && s.Items[item].Task != None
}

// levels returns, for each node, how many tasks the longest path to it has before it.
func (s *Shape) levels() []int32 {
	levels := make([]int32, s.Graph.Len())
	for n := range s.Graph.Len() {
		for _, p := range s.Graph.Preds(n) {
			if s.isWork(p) {
				levels[n] = max(levels[n], levels[p]+1)
			} else {
				levels[n] = max(levels[n], levels[p])
			}
		}
	}
	return levels
}

func (s *Shape) nodes() []int32 {
	nodes := make([]int32, s.Graph.Len())
	for n := range nodes {
		nodes[n] = int32(n)
	}
	return nodes
}

// nodesByLevel returns the nodes in an order in which they can run, and in which those that can run at once are neighbours.
func (s *Shape) nodesByLevel() []int32 {
	nodes, levels := s.nodes(), s.levels()
	slices.SortStableFunc(nodes, func(a, b int32) int { return cmp.Compare(levels[a], levels[b]) })
	return nodes
}

func (s *Shape) depth() int32 { return slices.Max(append(s.levels(), 0)) }

// Width returns the most tasks that lie at the same distance from the start.
func (s *Shape) Width() int {
	widths := make([]int, s.Graph.Len()+1)
	for n, level := range s.levels() {
		if s.isWork(int32(n)) {
			widths[level]++
		}
	}
	return slices.Max(widths)
}

// OnLanes returns s with edges added, so that at most so many tasks run at once: each also follows the task that many
// before it. The driver pays for every branch of a graph, and that can cost more than the branch's work.
func (s *Shape) OnLanes(lanes int) *Shape {
	asAdded := s.inOrder(s.nodes(), lanes)
	// The order of adding is a little faster, unless it strings together what could run side by side.
	if byLevel := s.inOrder(s.nodesByLevel(), lanes); 2*asAdded.depth() > 3*byLevel.depth() {
		return byLevel
	}
	return asAdded
}

// inOrder adds the edges of OnLanes, for the tasks taken in an order.
func (s *Shape) inOrder(order []int32, lanes int) *Shape {
	g := s.Graph
	out, renamed := newDAG(nil, len(g.Task), len(g.preds)+len(g.Task)), make([]int32, g.Len())
	var after, tasks []int32
	for _, n := range order {
		after = after[:0]
		for _, p := range g.Preds(n) {
			after = append(after, renamed[p])
		}
		if s.isWork(n) {
			if tasks = append(tasks, out.Len()); len(tasks) > lanes {
				after = append(after, tasks[len(tasks)-1-lanes])
			}
		}
		renamed[n] = out.add(g.Task[n], after...)
	}
	narrow := *s
	narrow.Graph = out.simplify(nil, directEdges)
	return &narrow
}

// Pieces cuts the shape's graph into graphs of at most so many nodes, which must run one after another. As in Graph, their
// tasks are indexes into Items. A record counts for eight nodes, since it is also a branch.
func (s *Shape) Pieces(most int) []*DAG {
	const recordWeight = 8
	g, total := s.Graph, 0
	weight := func(n int32) int {
		if g.Task[n] != None && !s.isWork(n) {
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
	for _, n := range s.nodesByLevel() {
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
