package plan

import "slices"

// hostDeps numbers the sets of host units that device work waits for. Number zero is the empty set.
//
// A set that grows too large becomes a single new member. Equal sets may then get different numbers, which
// only splits a segment, and keeps the cost linear.
type hostDeps struct {
	sets    []hostDepSet
	numbers map[hostDepSet]int32
}

// hostDepSet holds its members in descending order, and then zeros.
type hostDepSet [8]int32

// Members from firstMerged up stand for whole sets. Any lower member is a host unit's number plus one.
const firstMerged = 1 << 30

func newHostDeps() *hostDeps {
	return &hostDeps{sets: []hostDepSet{{}}, numbers: map[hostDepSet]int32{}}
}

func (h *hostDeps) number(set hostDepSet) int32 {
	n, ok := h.numbers[set]
	if !ok {
		n = int32(len(h.sets))
		h.numbers[set], h.sets = n, append(h.sets, set)
	}
	return n
}

func (h *hostDeps) of(unit int32) int32 { return h.number(hostDepSet{unit + 1}) }

func (h *hostDeps) union(a, b int32) int32 {
	if a == 0 || b == 0 || a == b {
		return max(a, b)
	}
	var both [2 * len(hostDepSet{})]int32
	members := append(append(both[:0], h.sets[a][:]...), h.sets[b][:]...)
	slices.Sort(members)
	slices.Reverse(members)
	members = slices.DeleteFunc(slices.Compact(members), func(m int32) bool { return m == 0 })
	var set hostDepSet
	if copy(set[:], members) < len(members) {
		set = hostDepSet{firstMerged + int32(len(h.sets))}
	}
	return h.number(set)
}
