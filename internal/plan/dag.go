// Package plan decides how a graph runs. It is pure: numbers go in, and numbers come out.
//
// Resolve turns what the user wrote into a DAG, Schedule lays that out as segments, lanes and events, and
// ShapeOf gives a segment the shape of a CUDA Graph. All take time and memory near-linear in the graph.
package plan

import (
	"math/bits"
	"slices"
)

// None stands for no task, node or port.
const None = -1

// DAG is a graph whose nodes are numbered in an order in which they can run. A node is a task or a join. A
// join does nothing, and lets m nodes follow n others with m + n edges.
type DAG struct {
	// Task holds each node's task, or None for a join.
	Task  []int32
	ends  []int32 // of each node's part of preds
	preds []int32
}

// Preds returns the nodes that a node directly follows.
func (g *DAG) Preds(node int32) []int32 {
	start := int32(0)
	if node > 0 {
		start = g.ends[node-1]
	}
	return g.preds[start:g.ends[node]:g.ends[node]]
}

// Len returns the number of nodes.
func (g *DAG) Len() int32 { return int32(len(g.Task)) }

func (g *DAG) add(task int32, preds ...int32) int32 {
	for _, p := range preds { //nolint:staticcheck // mostly too few for a call of memmove to pay
		g.preds = append(g.preds, p)
	}
	g.Task, g.ends = append(g.Task, task), append(g.ends, int32(len(g.preds)))
	return g.Len() - 1
}

// newDAG returns an empty DAG with room for so many nodes and edges. Here and below, a nil workspace stands for the heap.
func newDAG(temp *Workspace, nodes, edges int) *DAG {
	return &DAG{Task: Temp[int32](temp, nodes)[:0], ends: Temp[int32](temp, nodes)[:0], preds: Temp[int32](temp, edges)[:0]}
}

// Edge says that To follows From.
type Edge struct{ From, To int32 }

// adjacency lists, for each of a number of nodes, the far ends of its edges.
type adjacency struct{ starts, ends []int32 }

// direction says from which end of its edges an adjacency looks.
type direction bool

const (
	forward  direction = false
	backward direction = true
)

func (d direction) ends(e Edge) (near, far int32) {
	if d == backward {
		return e.To, e.From
	}
	return e.From, e.To
}

func newAdjacency(temp *Workspace, nodes int, edges []Edge, d direction) adjacency {
	a := adjacency{Temp[int32](temp, nodes+2), Temp[int32](temp, len(edges))}
	for _, e := range edges {
		near, _ := d.ends(e)
		a.starts[near+2]++
	}
	for i := 2; i < len(a.starts); i++ {
		a.starts[i] += a.starts[i-1]
	}
	for _, e := range edges {
		near, far := d.ends(e)
		a.ends[a.starts[near+1]] = far
		a.starts[near+1]++
	}
	return a
}

func (a adjacency) of(node int32) []int32 { return a.ends[a.starts[node]:a.starts[node+1]] }

// simplify drops the joins that nothing follows, replaces those that save too little by direct edges, and
// drops implied edges. A join stays if direct edges would be more than spare times as many as its own.
func (g *DAG) simplify(temp *Workspace, spare int) *DAG {
	followers := Temp[int32](temp, len(g.Task))
	for n, hasJoins := g.Len()-1, slices.Contains(g.Task, None); n >= 0 && hasJoins; n-- {
		if g.Task[n] != None || followers[n] > 0 {
			for _, p := range g.Preds(n) {
				followers[p]++
			}
		}
	}

	out := newDAG(nil, len(g.Task), len(g.preds))
	reducer := newReducer(temp, g)
	// A node stands for width nodes of out. If that is one, it is renamed; else they are found by descent.
	renamed, width := Temp[int32](temp, len(g.Task)), Temp[int32](temp, len(g.Task))
	var preds, stack []int32
	for n := range g.Len() {
		if g.Task[n] == None {
			in, next := 0, int(followers[n])
			for _, p := range g.Preds(n) {
				if in += int(width[p]); width[p] == 1 {
					renamed[n] = renamed[p]
				}
			}
			if next == 0 || in*next <= spare*(in+next)+2 {
				width[n] = int32(in)
				continue
			}
		}
		preds = preds[:0]
		for stack = append(stack, n); len(stack) > 0; {
			from := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			for _, p := range g.Preds(from) {
				if width[p] == 1 {
					preds = append(preds, renamed[p])
				} else if width[p] > 1 {
					stack = append(stack, p)
				}
			}
		}
		if !slices.IsSorted(preds) {
			slices.Sort(preds)
		}
		renamed[n], width[n] = out.add(g.Task[n], reducer.reduce(out.Len(), slices.Compact(preds))...), 1
	}
	return out
}

// windowWords is how far back, in units of 64 nodes, implied edges are found. It is a power of two.
const windowWords = 32

// reducer drops implied edges. It knows each recent node's recent ancestors, which is exact for an edge whose
// ends are that close, since every path between them stays between them.
type reducer struct {
	words int32    // a power of two, or zero if there is nothing to do
	sets  []uint64 // a ring of nodes, each with a ring of words
}

// newReducer returns one that does nothing if no node has two predecessors.
func newReducer(temp *Workspace, g *DAG) (r reducer) {
	for n := range g.Len() {
		if len(g.Preds(n)) > 1 {
			r.words = min(int32(1)<<bits.Len32(uint32(g.Len()-1)/64), windowWords)
			r.sets = Temp[uint64](temp, int(min(g.Len(), 64*r.words)*r.words))
			break
		}
	}
	return r
}

func (r *reducer) set(node int32) []uint64 { return r.sets[node&(64*r.words-1)*r.words:][:r.words] }

// reduce takes the next node's sorted predecessors, and returns those that no other implies.
func (r *reducer) reduce(node int32, preds []int32) []int32 {
	if r.words == 0 {
		return preds
	}
	ancestors, mask := r.set(node), r.words-1
	if node >= 64*r.words {
		clear(ancestors)
	}
	oldest := max(node/64-mask, 0) // the first word in the window
	keep := len(preds)
	for i := len(preds) - 1; i >= 0; i-- {
		p := preds[i]
		if word := p / 64; word >= oldest {
			bit := uint64(1) << (p & 63)
			if ancestors[word&mask]&bit != 0 {
				continue
			}
			ancestors[word&mask] |= bit
			for theirs := r.set(p); word >= oldest; word-- {
				ancestors[word&mask] |= theirs[word&mask]
			}
		}
		keep--
		preds[keep] = p
	}
	return preds[keep:]
}

// chains covers chosen nodes of a DAG with chains, in which each node descends from the one before. It is
// greedy, and may use more chains than are needed.
type chains struct {
	nearest []link  // by node: itself if it is chosen, and else a chosen ancestor
	tails   []int32 // by chain
}

// link is a chosen node and its chain. The node is None if there is none.
type link struct{ node, chain int32 }

func (c *chains) isTail(l link) bool { return l.node != None && c.tails[l.chain] == l.node }

// add adds the next node.
func (c *chains) add(preds []int32) {
	nearest := link{node: None}
	for _, p := range preds {
		if l := c.nearest[p]; c.isTail(l) {
			nearest = l
			break
		}
	}
	c.nearest = append(c.nearest, nearest)
}

// extend chooses the node that was added last, and returns its chain.
func (c *chains) extend(node int32) int32 {
	l := &c.nearest[node]
	if !c.isTail(*l) {
		l.chain, c.tails = int32(len(c.tails)), append(c.tails, None)
	}
	l.node, c.tails[l.chain] = node, node
	return l.chain
}
