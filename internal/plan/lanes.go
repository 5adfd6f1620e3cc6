package plan

import "slices"

// maxLanes bounds a segment's lanes, and with them the cost of planning. A device has no more hardware queues.
const maxLanes = 32

// layout puts a segment's nodes on lanes.
type layout struct {
	width int
	lane  []uint8
	tails []int32 // each lane's last node
	// clocks holds, for each node and lane, how many nodes there are up to the last one on that lane that
	// has ended by the time the node has.
	clocks []int32
	merged []int32
}

func (l *layout) clock(node int32) []int32 { return l.clocks[int(node)*l.width:][:l.width] }

func merge(into, from []int32) {
	for i, v := range from {
		into[i] = max(into[i], v)
	}
}

// choose prefers to go on from a predecessor, then a lane whose work is an ancestor anyway, then a new lane,
// and then the one that has been left alone longest.
func (l *layout) choose(after []int32) uint8 {
	for _, p := range after {
		if l.tails[l.lane[p]] == p {
			return l.lane[p]
		}
	}
	clear(l.merged)
	for _, p := range after {
		merge(l.merged, l.clock(p))
	}
	for lane, tail := range l.tails {
		if l.merged[lane] > tail {
			return uint8(lane)
		}
	}
	if len(l.tails) < l.width {
		l.tails = append(l.tails, None)
		return uint8(len(l.tails) - 1)
	}
	return uint8(slices.Index(l.tails, slices.Min(l.tails)))
}

// place puts the next node on a lane, and appends the waits that nothing on that lane covers.
func (l *layout) place(node int32, after []int32, waits []Edge) []Edge {
	lane := l.choose(after)
	clock := l.clock(node)
	if tail := l.tails[lane]; tail != None {
		copy(clock, l.clock(tail))
	}
	for _, p := range slices.Backward(after) { // a later one may cover an earlier
		if clock[l.lane[p]] <= p {
			waits = append(waits, Edge{p, node})
			merge(clock, l.clock(p))
		}
	}
	l.lane[node], l.tails[lane], clock[lane] = lane, node, node+1
	return waits
}

// assignLanes fills in a segment's steps.
func (s *scheduler) assignLanes(segment *Segment, lanes int) {
	count := len(segment.Nodes)
	width := min(lanes, maxLanes, count)
	l := &layout{width: width, lane: make([]uint8, count), clocks: make([]int32, count*width), merged: make([]int32, width)}
	var waits []Edge
	for i := range segment.Nodes {
		waits = l.place(int32(i), segment.Nodes[i].After, waits)
	}
	for lane, tail := range l.tails {
		if !slices.ContainsFunc(l.tails, func(other int32) bool { return other != tail && l.clock(other)[lane] > tail }) {
			s.plan.Ports[s.port(Ref{segment.Unit, tail})].Tail = true
		}
	}
	segment.Lanes = len(l.tails)
	segment.emit(l.lane, waits)
}

// emit writes the steps. A slot is free again once its last wait has been enqueued, since recording an event
// anew leaves earlier waits alone.
func (s *Segment) emit(lanes []uint8, waits []Edge) {
	waiters, slot := make([]int32, len(s.Nodes)), make([]int32, len(s.Nodes))
	for _, w := range waits {
		waiters[w.From]++
	}
	var free []int32
	waited := map[int32]uint32{} // for a port of another segment, a bit for each lane that has waited for it
	s.Steps = make([]Step, 0, len(s.Nodes)+2*len(waits)+len(s.Ports))
	for i, node := range s.Nodes {
		lane := lanes[i]
		step := func(kind StepKind, index int32) { s.Steps = append(s.Steps, Step{kind, lane, index}) }
		for _, port := range node.Needs {
			if waited[port]&(1<<lane) == 0 {
				waited[port] |= 1 << lane
				step(WaitPort, port)
			}
		}
		for ; len(waits) > 0 && int(waits[0].To) == i; waits = waits[1:] {
			p := waits[0].From
			if port := s.Nodes[p].Port; port != None {
				step(WaitPort, port)
				continue
			}
			step(WaitSlot, slot[p])
			if waiters[p]--; waiters[p] == 0 {
				free = append(free, slot[p])
			}
		}
		if node.Task != None {
			step(RunNode, int32(i))
		}
		switch {
		case node.Port != None:
			step(RecordPort, node.Port)
		case waiters[i] > 0:
			if len(free) == 0 {
				free, s.Slots = append(free, int32(s.Slots)), s.Slots+1
			}
			slot[i], free = free[len(free)-1], free[:len(free)-1]
			step(RecordSlot, slot[i])
		}
	}
}
