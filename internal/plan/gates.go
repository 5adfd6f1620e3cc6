package plan

import "slices"

// gates numbers the sets of host units that device work waits for. Gate zero is the empty set.
//
// A set that grows too large becomes a single new member. Equal sets may then get different numbers, which
// only splits a segment, and keeps the cost linear.
type gates struct {
	sets    []gateSet
	numbers map[gateSet]int32
}

// gateSet holds its members in descending order, and then zeros.
type gateSet [8]int32

// firstMerged is the first member that stands for a whole set. A host unit's is its number plus one.
const firstMerged = 1 << 30

func newGates() *gates { return &gates{sets: []gateSet{{}}, numbers: map[gateSet]int32{}} }

func (g *gates) number(set gateSet) int32 {
	n, ok := g.numbers[set]
	if !ok {
		n = int32(len(g.sets))
		g.numbers[set], g.sets = n, append(g.sets, set)
	}
	return n
}

func (g *gates) of(unit int32) int32 { return g.number(gateSet{unit + 1}) }

func (g *gates) union(a, b int32) int32 {
	if a == 0 || b == 0 || a == b {
		return max(a, b)
	}
	var both [2 * len(gateSet{})]int32
	members := append(append(both[:0], g.sets[a][:]...), g.sets[b][:]...)
	slices.Sort(members)
	slices.Reverse(members)
	members = slices.DeleteFunc(slices.Compact(members), func(m int32) bool { return m == 0 })
	var set gateSet
	if copy(set[:], members) < len(members) {
		set = gateSet{firstMerged + int32(len(g.sets))}
	}
	return g.number(set)
}
