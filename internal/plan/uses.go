package plan

import "slices"

// Use is a range of addresses that is not empty, and what a task does there.
type Use struct {
	Lo, Hi uintptr
	Kind   UseKind
}

// UseKind is a way to use memory. Two uses conflict unless both are Read or both are Atomic.
type UseKind uint8

// The kinds of use.
const (
	Write UseKind = iota
	Read
	Atomic
	useKinds
)

func (k UseKind) conflictsWith(other UseKind) bool { return k != other || k == Write }

// useTree finds the earlier uses that a use conflicts with. It is a segment tree over the ends of all ranges.
// Sets of users are nodes of the DAG, joined in pairs and shared, so that a use costs a logarithmic number of
// edges however many others it conflicts with, and gets no edge that a conflict does not call for.
type useTree struct {
	bounds []uintptr
	cells  []cell
	join   func(a, b int32) int32
}

// cell covers a range. Its sets hold a node's number plus one, so that zero is the empty set.
type cell struct {
	whole [useKinds]int32 // the users of all of the range
	part  [useKinds]int32 // those, and the users in the cells below
	stale [useKinds]bool  // part must be worked out again
	inUse bool            // this cell or one below has users
}

// place is a cell, and the bounds that it lies between.
type place struct{ cell, lo, hi int }

func (p place) halves() (left, right place) {
	mid := (p.lo + p.hi) / 2
	return place{p.cell + 1, p.lo, mid}, place{p.cell + 2*(mid-p.lo), mid, p.hi}
}

func (p place) leaf() bool { return p.hi-p.lo == 1 }

// newUseTree also drops the uses that conflict with no other, such as all of those of a buffer that is only read. It returns
// nil if that leaves none.
func newUseTree(w *Written, join func(a, b int32) int32) *useTree {
	t := &useTree{join: join}
	var distinct []Use // nearly
	for _, u := range w.Uses {
		if !slices.Contains(distinct[max(len(distinct)-4, 0):], u) {
			distinct = append(distinct, u)
		}
	}
	t.bounds = make([]uintptr, 0, 2*len(distinct))
	for _, u := range distinct {
		t.bounds = append(t.bounds, u.Lo, u.Hi)
	}
	slices.Sort(t.bounds)
	t.bounds = slices.Compact(t.bounds)

	contested := t.contested(distinct)
	if contested[len(contested)-1] == 0 {
		return nil
	}
	t.cells = make([]cell, 2*len(t.bounds))
	for i := range w.Tasks {
		uses := &w.Tasks[i].Uses
		uses.Hi = uses.Lo + int32(len(slices.DeleteFunc(w.Uses[uses.Lo:uses.Hi], func(u Use) bool {
			return u.Kind != Write && contested[t.index(u.Lo)] == contested[t.index(u.Hi)]
		})))
	}
	return t
}

func (t *useTree) index(bound uintptr) int {
	i, _ := slices.BinarySearch(t.bounds, bound)
	return i
}

// contested returns, for each bound, how many stretches below it are written, or used in two ways.
func (t *useTree) contested(uses []Use) []int32 {
	begin := make([][useKinds]int32, len(t.bounds)) // less those that end
	for _, u := range uses {
		begin[t.index(u.Lo)][u.Kind]++
		begin[t.index(u.Hi)][u.Kind]--
	}
	below := make([]int32, len(t.bounds)+1)
	var users [useKinds]int32
	for i := range begin {
		for kind := range users {
			users[kind] += begin[i][kind]
		}
		if below[i+1] = below[i]; users[Write] > 0 || users[Read] > 0 && users[Atomic] > 0 {
			below[i+1]++
		}
	}
	return below
}

func (t *useTree) root() place { return place{0, 0, len(t.bounds) - 1} }

func (t *useTree) within(p place, u Use) bool {
	return u.Lo <= t.bounds[p.lo] && t.bounds[p.hi] <= u.Hi
}

func (t *useTree) overlaps(p place, u Use) bool {
	return u.Lo < t.bounds[p.hi] && t.bounds[p.lo] < u.Hi
}

func (t *useTree) union(a, b int32) int32 {
	if a == 0 || b == 0 || a == b {
		return max(a, b)
	}
	return t.join(a-1, b-1) + 1
}

// conflicts appends the nodes that a task with these uses must follow.
func (t *useTree) conflicts(uses []Use, nodes []int32) []int32 {
	for _, u := range uses {
		nodes = t.collect(t.root(), u, nodes)
	}
	return nodes
}

func (t *useTree) collect(p place, u Use, nodes []int32) []int32 {
	c := &t.cells[p.cell]
	if !c.inUse || !t.overlaps(p, u) {
		return nodes
	}
	within := t.within(p, u)
	for kind := range useKinds {
		if !u.Kind.conflictsWith(kind) {
			continue
		}
		users := c.whole[kind]
		if within {
			users = t.users(p, kind)
		}
		if users != 0 {
			nodes = append(nodes, users-1)
		}
	}
	if within {
		return nodes
	}
	left, right := p.halves()
	return t.collect(right, u, t.collect(left, u, nodes))
}

func (t *useTree) users(p place, kind UseKind) int32 {
	c := &t.cells[p.cell]
	if p.leaf() {
		return c.whole[kind]
	}
	if c.stale[kind] {
		left, right := p.halves()
		c.part[kind], c.stale[kind] = t.union(c.whole[kind], t.union(t.users(left, kind), t.users(right, kind))), false
	}
	return c.part[kind]
}

// record adds a node's uses.
func (t *useTree) record(uses []Use, node int32) {
	for _, u := range uses {
		t.insert(t.root(), u, node+1)
	}
}

func (t *useTree) insert(p place, u Use, user int32) {
	if !t.overlaps(p, u) {
		return
	}
	c := &t.cells[p.cell]
	if t.within(p, u) {
		if u.Kind == Write { // whoever conflicts with the earlier users conflicts with this one
			t.empty(p)
		}
		c.whole[u.Kind] = t.union(c.whole[u.Kind], user)
	} else {
		left, right := p.halves()
		t.insert(left, u, user)
		t.insert(right, u, user)
	}
	c.inUse, c.stale[u.Kind] = true, true
	if u.Kind == Write {
		c.stale[Read], c.stale[Atomic] = true, true
	}
}

func (t *useTree) empty(p place) {
	if !t.cells[p.cell].inUse {
		return
	}
	t.cells[p.cell] = cell{}
	if !p.leaf() {
		left, right := p.halves()
		t.empty(left)
		t.empty(right)
	}
}
