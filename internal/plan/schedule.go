package plan

import (
	"cmp"
	"slices"
)

// fewEdges is how many host units, or nodes of one device, are waited for directly rather than by a join.
const fewEdges = 3

// Schedule lays a DAG out, with at most so many lanes in a segment. temp may be nil.
func Schedule(g *DAG, tasks []Placed, lanes int, temp *Workspace) *Plan {
	s := &scheduler{
		plan:     &Plan{Places: make([]Ref, len(tasks))},
		segments: map[segmentKey]int32{},
		linked:   map[Edge]struct{}{},
		hostDeps: newHostDeps(),
	}
	if !slices.ContainsFunc(tasks, func(t Placed) bool {
		return t.Device == None || t.Device != tasks[0].Device || t.OwnSegment || t.NotReplayable
	}) {
		s.nodeRoom, s.edgeRoom = len(g.Task), len(g.preds)
	}
	joins := map[int32][]Ref{} // what each join stands for
	var preds, shared []Ref
	for n, sharers := int32(0), 0; n < g.Len(); n++ {
		if preds = preds[:0]; sharers == 0 {
			preds = s.refsOf(g, n, joins, preds)
			if sharers = g.sharers(n); sharers > 0 {
				shared = slices.Clone(s.joinDevices(preds))
			}
		}
		if sharers > 0 {
			preds, sharers = sortRefs(append(preds[:0], shared...)), sharers-1
		}
		if task := g.Task[n]; task != None {
			s.plan.Places[task] = s.addTask(task, tasks[task], preds)
		} else {
			joins[n] = slices.Clone(s.joinHosts(s.joinDevices(preds)))
		}
	}
	for _, segment := range s.plan.Segments {
		s.assignLanes(temp, segment, lanes)
	}
	return s.finish()
}

// refsOf appends what a node waits for.
func (s *scheduler) refsOf(g *DAG, node int32, joins map[int32][]Ref, refs []Ref) []Ref {
	for _, p := range g.Preds(node) {
		if task := g.Task[p]; task != None {
			refs = append(refs, s.plan.end(task))
		} else {
			refs = append(refs, joins[p]...)
		}
	}
	return sortRefs(refs)
}

func sortRefs(refs []Ref) []Ref {
	ascending := true
	for i := 1; i < len(refs) && ascending; i++ {
		ascending = refs[i-1].Unit == refs[i].Unit && refs[i-1].Node < refs[i].Node
	}
	if ascending {
		return refs
	}
	slices.SortFunc(refs, func(a, b Ref) int { return cmp.Or(cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Node, b.Node)) })
	return slices.Compact(refs)
}

// sharers returns how many nodes in a row, from this one on, have the same predecessors. It returns zero if they are too few
// for a join to save any waits.
func (g *DAG) sharers(node int32) int {
	preds, n := g.Preds(node), int32(1)
	for len(preds) > fewEdges && node+n < g.Len() && slices.Equal(preds, g.Preds(node+n)) {
		n++
	}
	if n <= fewEdges {
		return 0
	}
	return int(n)
}

// end returns what a task's successors wait for.
func (p *Plan) end(task int32) Ref {
	if len(p.Epilogues) > 0 { // a lookup costs a call even in an empty map
		if unit, ok := p.Epilogues[task]; ok {
			return Ref{unit, None}
		}
	}
	return p.Places[task]
}

// scheduler is the state of one call of Schedule.
type scheduler struct {
	plan      *Plan
	keys      []segmentKey // by segment
	segments  map[segmentKey]int32
	hostDeps  *hostDeps
	unitEdges []Edge
	portEdges []Edge
	linked    map[Edge]struct{} // the unitEdges that lead to segments
	// These are the room to make in the first segment, if that is likely to get all the nodes.
	nodeRoom, edgeRoom int
}

// segmentKey is what the nodes of a segment share.
type segmentKey struct {
	deps int32 // the number of their set of host ancestors, in hostDeps
	// level tells apart segments with the same host ancestors. It rises with each edge between nodes of different classes,
	// so that two segments never wait for each other.
	level int32
	segmentClass
}

// segmentClass holds the properties in which tasks must agree to share a segment.
type segmentClass struct {
	device                    int16
	notReplayable, ownSegment bool
}

func (s *scheduler) addTask(task int32, t Placed, preds []Ref) Ref {
	if t.Device == None {
		return s.addHost(task, preds)
	}
	if t.OwnSegment || t.WaitOnHost && slices.ContainsFunc(preds, Ref.onDevice) {
		preds = []Ref{s.addHost(None, preds)}
	}
	node := s.addNode(Node{Task: task, Urgent: t.Urgent}, segmentClass{t.Device, t.NotReplayable, t.OwnSegment}, preds)
	if t.Epilogue {
		if s.plan.Epilogues == nil {
			s.plan.Epilogues = map[int32]int32{}
		}
		s.plan.Epilogues[task] = s.addHost(task, []Ref{node}).Unit
	} else if t.Watched {
		s.plan.Ports[s.port(node)].Polled = true
	}
	return node
}

func (r Ref) onDevice() bool { return r.Node != None }

func (s *scheduler) segmentOf(r Ref) int32 { return s.plan.Units[r.Unit].Segment }

// joinDevices replaces many nodes of one device by a join on it.
func (s *scheduler) joinDevices(refs []Ref) []Ref {
	if len(refs) <= fewEdges {
		return refs
	}
	var out []Ref
	var byDevice [][]Ref
	for _, r := range refs {
		if !r.onDevice() {
			out = append(out, r)
			continue
		}
		device := int(s.keys[s.segmentOf(r)].device)
		for len(byDevice) <= device {
			byDevice = append(byDevice, nil)
		}
		byDevice[device] = append(byDevice[device], r)
	}
	for device, nodes := range byDevice {
		if len(nodes) > fewEdges {
			nodes = []Ref{s.addNode(Node{Task: None}, segmentClass{device: int16(device)}, nodes)}
		}
		out = append(out, nodes...)
	}
	return out
}

// joinHosts replaces many host units by a join.
func (s *scheduler) joinHosts(refs []Ref) []Ref {
	hosts := slices.DeleteFunc(slices.Clone(refs), Ref.onDevice)
	if len(hosts) <= fewEdges {
		return refs
	}
	return append(slices.DeleteFunc(refs, func(r Ref) bool { return !r.onDevice() }), s.addHost(None, hosts))
}

func (s *scheduler) addUnit(u Unit) int32 {
	s.plan.Units = append(s.plan.Units, u)
	return int32(len(s.plan.Units) - 1)
}

func (s *scheduler) addHost(task int32, preds []Ref) Ref {
	preds = s.joinDevices(preds)
	unit := s.addUnit(Unit{Segment: None, Task: task})
	for _, p := range preds {
		if p.onDevice() {
			port := s.port(p)
			s.plan.Ports[port].Polled = true
			s.portEdges = append(s.portEdges, Edge{port, unit})
		} else {
			s.unitEdges = append(s.unitEdges, Edge{p.Unit, unit})
		}
	}
	return Ref{unit, None}
}

func (s *scheduler) addNode(node Node, class segmentClass, preds []Ref) Ref {
	segment := s.segmentFor(class, preds)
	node.Port = None
	for _, p := range preds {
		if p.Unit == segment.Unit {
			segment.after = append(segment.after, p.Node)
			continue
		}
		if p.onDevice() {
			port := s.port(p)
			s.plan.Ports[port].Exported = true
			segment.needs = append(segment.needs, port)
		}
		edge := Edge{p.Unit, segment.Unit}
		if _, known := s.linked[edge]; !known {
			s.linked[edge], s.unitEdges = struct{}{}, append(s.unitEdges, edge)
		}
	}
	node.afterEnd, node.needsEnd = int32(len(segment.after)), int32(len(segment.needs))
	segment.Nodes = append(segment.Nodes, node)
	return Ref{segment.Unit, int32(len(segment.Nodes) - 1)}
}

// segmentFor returns the segment for a node of a class that follows preds, and makes it if need be.
func (s *scheduler) segmentFor(class segmentClass, preds []Ref) *Segment {
	if len(preds) > 0 && preds[0].onDevice() && !slices.ContainsFunc(preds[1:], func(p Ref) bool { return p.Unit != preds[0].Unit }) {
		if index := s.segmentOf(preds[0]); s.keys[index].segmentClass == class {
			return s.plan.Segments[index] // the usual case: all that it follows is in one segment, which suits it
		}
	}
	key := segmentKey{segmentClass: class}
	for _, p := range preds {
		if p.onDevice() {
			key.deps = s.hostDeps.union(key.deps, s.keys[s.segmentOf(p)].deps)
		} else {
			key.deps = s.hostDeps.union(key.deps, s.hostDeps.of(p.Unit))
		}
	}
	for _, p := range preds {
		if !p.onDevice() {
			continue
		}
		if theirs := s.keys[s.segmentOf(p)]; theirs.deps == key.deps {
			if theirs.segmentClass != class {
				theirs.level++
			}
			key.level = max(key.level, theirs.level)
		}
	}
	index, ok := s.segments[key]
	if !ok {
		index = int32(len(s.keys))
		s.segments[key], s.keys = index, append(s.keys, key)
		s.plan.Segments = append(s.plan.Segments, &Segment{Unit: s.addUnit(Unit{Segment: index, Task: None}), Device: class.device})
		s.plan.Segments[index].Nodes, s.plan.Segments[index].after = make([]Node, 0, s.nodeRoom), make([]int32, 0, s.edgeRoom)
		s.nodeRoom, s.edgeRoom = 0, 0
	}
	return s.plan.Segments[index]
}

// port returns a node's port, and gives it one if need be.
func (s *scheduler) port(r Ref) int32 {
	segment := s.plan.Segments[s.segmentOf(r)]
	node := &segment.Nodes[r.Node]
	if node.Port == None {
		node.Port = int32(len(s.plan.Ports))
		s.plan.Ports = append(s.plan.Ports, Port{Ref: r, Index: int32(len(segment.Ports))})
		segment.Ports = append(segment.Ports, node.Port)
	}
	return node.Port
}

func (s *scheduler) finish() *Plan {
	p, edges := s.plan, s.unitEdges
	for _, e := range s.portEdges {
		edges = append(edges, Edge{int32(len(p.Units)) + e.From, e.To})
	}
	p.next = newAdjacency(nil, len(p.Units)+len(p.Ports), edges, forward)
	p.Waits = make([]int32, len(p.Units))
	for _, e := range edges {
		p.Waits[e.To]++
	}
	for unit, waits := range p.Waits {
		if waits == 0 {
			p.Roots = append(p.Roots, int32(unit))
		}
	}
	return p
}
