package plan

import (
	"math/bits"
	"slices"
)

// MaxLanes bounds a segment's lanes, and with them the cost of planning. A device has no more hardware queues.
const MaxLanes = 32

// UrgentShare returns how many of so many streams are set aside, if there are urgent tasks.
func UrgentShare(streams int) int { return min(max(streams/4, 1), streams-1) }

// layout puts a segment's nodes on lanes.
type layout struct {
	width  int
	nodes  []Node
	tails  []int32 // each lane's last node
	urgent uint32  // a bit for each lane that is for urgent tasks
	room   [2]int  // how many more ordinary and urgent lanes there may be
	// clocks holds a vector clock for each node. Its entry for a lane is one more than the last node on that lane that is
	// known to have ended when this node has.
	clocks []int32
	merged []int32
}

func (l *layout) clock(node int32) []int32 { return l.clocks[int(node)*l.width:][:l.width] }

func merge(into, from []int32) {
	into = into[:len(from)]
	for i, v := range from {
		into[i] = max(into[i], v)
	}
}

// choose returns a node's lane. The best is a lane that ends with one of its predecessors. Next is a lane that has only its
// ancestors, then a new lane, and last the lane that has gone longest without a node.
func (l *layout) choose(node *Node, after []int32) uint8 {
	class, suitable := 0, ^l.urgent
	if node.Urgent {
		class, suitable = 1, l.urgent
	}
	suits := func(lane uint8) bool { return suitable&(1<<lane) != 0 }
	for _, p := range after {
		if lane := l.nodes[p].Lane; l.tails[lane] == p && suits(lane) {
			return lane
		}
	}
	clear(l.merged)
	for _, p := range after {
		merge(l.merged, l.clock(p))
	}
	oldest := None
	for lane, tail := range l.tails {
		switch {
		case !suits(uint8(lane)):
		case l.merged[lane] > tail:
			return uint8(lane)
		case oldest == None || tail < l.tails[oldest]:
			oldest = lane
		}
	}
	if l.room[class] == 0 {
		return uint8(oldest)
	}
	l.room[class]--
	l.urgent |= uint32(class) << len(l.tails)
	l.tails = append(l.tails, None)
	return uint8(len(l.tails) - 1)
}

// place puts the next node on a lane, and appends the waits that nothing on that lane covers.
func (l *layout) place(index int32, after []int32, waits []Edge) []Edge {
	node, clock := &l.nodes[index], l.clock(index)
	node.Lane = l.choose(node, after)
	if tail := l.tails[node.Lane]; tail != None {
		copy(clock, l.clock(tail))
	}
	for i := len(after) - 1; i >= 0; i-- { // a later one may cover an earlier
		if p := after[i]; clock[l.nodes[p].Lane] <= p {
			waits = append(waits, Edge{p, index})
			merge(clock, l.clock(p)[:len(l.tails)])
		}
	}
	l.tails[node.Lane], clock[node.Lane] = index, index+1
	return waits
}

// putUrgentLast renumbers the lanes.
func (l *layout) putUrgentLast() {
	ordinary := len(l.tails) - bits.OnesCount32(l.urgent)
	for i := range l.nodes {
		node := &l.nodes[i]
		if before := bits.OnesCount32(l.urgent & (1<<node.Lane - 1)); node.Urgent {
			node.Lane = uint8(ordinary + before)
		} else {
			node.Lane -= uint8(before)
		}
	}
}

// assignLanes fills in a segment's steps.
func (s *scheduler) assignLanes(temp *Workspace, segment *Segment, lanes int) {
	count, lanes := len(segment.Nodes), min(lanes, MaxLanes)
	width := min(lanes, count)
	l := &layout{width: width, nodes: segment.Nodes, room: [2]int{lanes, 0}, clocks: Temp[int32](temp, count*width), merged: Temp[int32](temp, width)}
	if slices.ContainsFunc(segment.Nodes, func(n Node) bool { return n.Urgent }) {
		l.room = [2]int{lanes - UrgentShare(lanes), UrgentShare(lanes)}
	}
	waits := Temp[Edge](temp, len(segment.after))[:0]
	for i := range segment.Nodes {
		segment.Nodes[i].Urgent = segment.Nodes[i].Urgent && lanes > 1
		waits = l.place(int32(i), segment.After(int32(i)), waits)
	}
	for _, tail := range l.tails {
		s.plan.Ports[s.port(Ref{segment.Unit, tail})].Tail = true
	}
	if segment.Lanes, segment.Urgent = len(l.tails), bits.OnesCount32(l.urgent); segment.Urgent > 0 {
		l.putUrgentLast()
	}
	segment.emit(temp, waits)
}

// emit writes the steps. A slot is free again once its last wait has been enqueued, since recording an event
// anew leaves earlier waits alone.
func (s *Segment) emit(temp *Workspace, waits []Edge) {
	waiters, slot := Temp[int32](temp, len(s.Nodes)), Temp[int32](temp, len(s.Nodes))
	for _, w := range waits {
		waiters[w.From]++
	}
	var free []int32
	waited := map[int32]uint32{} // for a port of another segment, a bit for each lane that has waited for it
	s.Steps = make([]Step, 0, len(s.Nodes)+len(waits)+min(len(waits), len(s.Nodes))+len(s.Ports)+len(s.needs))
	for i, node := range s.Nodes {
		lane := node.Lane
		step := func(kind StepKind, index int32) { s.Steps = append(s.Steps, Step{kind, lane, int32(i), index}) }
		for _, port := range s.Needs(int32(i)) {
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
			if len(free) > 0 {
				slot[i], free = free[len(free)-1], free[:len(free)-1]
			} else {
				slot[i], s.Slots = int32(s.Slots), s.Slots+1
			}
			step(RecordSlot, slot[i])
		}
	}
}
