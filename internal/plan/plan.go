package plan

// Placed says where a task runs, and what it needs.
type Placed struct {
	// Device is None for a host task.
	Device int16
	// NotReplayable keeps the task out of the segments of tasks that do not have it set.
	NotReplayable bool
	// OwnSegment gives the task a segment of its own, which is released once its ancestors have ended. Nothing but
	// its descendants then waits for it to be enqueued.
	OwnSegment bool
	// Urgent keeps the task off the lanes of tasks that do not have it set, if there are two lanes to be had.
	Urgent bool
	// Watched asks that the host learn of the task's end promptly.
	Watched bool
	// WaitOnHost asks that the task's ancestors have ended before it is enqueued, not just before it runs.
	WaitOnHost bool
	// Epilogue follows a device task with a host unit of its own, which its successors wait for.
	Epilogue bool
}

// Plan is a graph as units that the host starts, each when its count of waits has run down.
type Plan struct {
	Units    []Unit
	Segments []*Segment
	Ports    []Port
	// Waits holds, for each unit, how many units and ports list it as next.
	Waits []int32
	// Roots are the units that wait for nothing.
	Roots []int32
	// Places holds each task's node or host unit, and Epilogues the unit of each task that has one.
	Places    []Ref
	Epilogues map[int32]int32

	next adjacency // of the units, and then of the ports
}

// Unit is a segment, a host task, a device task's epilogue, or a join.
type Unit struct {
	Segment int32 // or None
	Task    int32 // None for a segment or a join
}

// Ref is a node of a segment, or with Node None a host unit.
type Ref struct{ Unit, Node int32 }

// AfterUnit returns the units that wait for a host unit to end, or for a segment to be enqueued.
func (p *Plan) AfterUnit(unit int32) []int32 { return p.next.of(unit) }

// AfterPort returns the host units that wait for a port's node to end.
func (p *Plan) AfterPort(port int32) []int32 { return p.next.of(int32(len(p.Units)) + port) }

// Segment is work on one device whose nodes have the same host ancestors, so it is enqueued in one go.
type Segment struct {
	Unit         int32
	Device       int16
	Nodes        []Node // in an order in which they can run
	Ports        []int32
	after, needs []int32 // of all the nodes, one after another

	// Steps enqueue it on so many Lanes, of which the last Urgent are for urgent tasks. They use Slots events
	// besides those of the ports.
	Steps                []Step
	Lanes, Urgent, Slots int
}

// Node is a task or a join in a segment.
type Node struct {
	Task               int32
	Port               int32 // or None
	Lane               uint8
	Urgent             bool
	afterEnd, needsEnd int32
}

// After returns the nodes of the same segment that a node directly follows, ascending.
func (s *Segment) After(node int32) []int32 {
	if node == 0 {
		return nil
	}
	return s.after[s.Nodes[node-1].afterEnd:s.Nodes[node].afterEnd]
}

// Needs returns the ports of other segments that a node waits for.
func (s *Segment) Needs(node int32) []int32 {
	if node == 0 {
		return s.needs[:s.Nodes[0].needsEnd]
	}
	return s.needs[s.Nodes[node-1].needsEnd:s.Nodes[node].needsEnd]
}

// WaitsForOthers reports whether any node waits for a port of another segment.
func (s *Segment) WaitsForOthers() bool { return len(s.needs) > 0 }

// Port is a node whose end is observed from outside its segment, through an event.
type Port struct {
	Ref
	// Index is its place in its segment's Ports.
	Index int32
	// Polled is set if host units or a future wait for it, and Exported if other segments do. Tail is set if it is the
	// last node of its lane. The lane's stream is free once its tail has ended, and the segment ends with all its tails.
	Polled, Exported, Tail bool
}

// Step is one call that enqueues part of a segment.
type Step struct {
	Kind  StepKind
	Lane  uint8
	Node  int32 // that it runs, or that it records or waits for
	Index int32
}

// StepKind says what a Step does, and what its Index is.
type StepKind uint8

// The kinds of Step.
const (
	RunNode    StepKind = iota // a node with a task
	RecordSlot                 // a slot
	WaitSlot                   // a slot
	RecordPort                 // a port of this segment
	WaitPort                   // a port of any segment
)
