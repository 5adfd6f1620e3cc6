package ir

import (
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// Program is a graph and its plan. It never changes, and holds neither timings nor device handles.
type Program struct {
	*Graph
	Plan     *plan.Plan
	Segments []Segment
	// Limited holds the operation of each unit that needs permits of limits. It is nil if there is none.
	Limited map[int32]OpID
	// FreeAfter lists, by operation, the scratch memory whose other users are all ancestors of that operation.
	FreeAfter map[OpID][]*core.ScratchKey
	// MayStop is set if it has a loop that runs on the device.
	MayStop bool
}

// Segment is a segment of the plan, and what is in it.
type Segment struct {
	*plan.Segment
	Index int32
	// Uploads and Lates list its StagedUpload and DeviceLate operations, in order, and Rewritten those that have an Inner.
	Uploads, Lates, Rewritten []OpID
	UploadBytes               int
	// Staged is set if it has a staged transfer, and CallsUser if it has a closure or a Late task.
	Staged, CallsUser bool
}

// Op returns the operation of a node, or NoOp for a join.
func (s *Segment) Op(node int32) OpID { return OpID(s.Nodes[node].Task) }

// Ops yields the segment's operations, in order.
func (s *Segment) Ops(yield func(OpID) bool) {
	for i := range s.Nodes {
		if id := OpID(s.Nodes[i].Task); id != NoOp && !yield(id) {
			return
		}
	}
}

// Options are the choices that Schedule takes from its caller.
type Options struct {
	// Lanes is the most that a segment may have.
	Lanes int
	// Isolate, unless it is nil, keeps the operations for which it is true out of the segments of the others.
	Isolate func(*Op) bool
	// Downloads, unless it is nil, says which DeviceLate operations are expected to download to undeclared Go memory.
	Downloads func(*Op) bool
}

// Schedule plans a graph.
func Schedule(g *Graph, o Options) *Program {
	temp := plan.BorrowWorkspace()
	defer temp.Return()
	placed := plan.Temp[plan.Placed](temp, len(g.Ops))
	for id := range g.Ops {
		placed[id] = o.place(g, &g.Ops[id])
	}
	p := &Program{Graph: g, Plan: plan.Schedule(g.Deps, placed, o.Lanes, temp), FreeAfter: g.lastScratchUsers()}
	p.Segments = make([]Segment, len(p.Plan.Segments))
	for i, planned := range p.Plan.Segments {
		p.Segments[i] = g.describe(planned, int32(i))
	}
	for id := range placed {
		p.MayStop = p.MayStop || g.Ops[id].MayStop()
		if placed[id].OwnSegment { // which place sets for exactly those
			if p.Limited == nil {
				p.Limited = map[int32]OpID{}
			}
			p.Limited[p.Plan.Places[id].Unit] = OpID(id)
		}
	}
	return p
}

func (o *Options) place(g *Graph, op *Op) plan.Placed {
	if op.Kind.OnHost() {
		return plan.Placed{Device: plan.None, OwnSegment: len(op.Limits) > 0}
	}
	placed := plan.Placed{
		Device: op.DeviceID, Watched: op.Watched, Urgent: op.Urgent(), OwnSegment: len(op.Limits) > 0,
		NotReplayable: o.Isolate != nil && o.Isolate(op), WaitOnHost: op.Kind == StagedUpload, Epilogue: op.Kind == StagedDownload,
	}
	if op.MayStop() { // only the host can keep its successors from starting if it has ended early
		placed.Epilogue = true
	}
	if op.Kind == DeviceLate { // it may upload from the slices that it reads, and download to those that it writes
		placed.Epilogue = o.Downloads != nil && o.Downloads(op)
		for _, u := range op.Uses {
			// Whatever writes a variable in Go's memory ends on the host, so reading one needs no wait for the device.
			deviceMayWrite := u.IsSlice() && (!u.IsVariable() || g.Platform.Backing(u) != nil)
			placed.WaitOnHost = placed.WaitOnHost || deviceMayWrite && u.Mode() != driver.Out
			placed.Epilogue = placed.Epilogue || u.IsSlice() && u.Mode() != driver.In
		}
	}
	return placed
}

func (g *Graph) describe(planned *plan.Segment, index int32) Segment {
	s := Segment{Segment: planned, Index: index}
	for id := range s.Ops {
		op := &g.Ops[id]
		s.Staged, s.CallsUser = s.Staged || op.Kind.Staged(), s.CallsUser || op.Kind.CallsUser()
		if op.Inner != nil {
			s.Rewritten = append(s.Rewritten, id)
		}
		switch op.Kind {
		case StagedUpload:
			s.Uploads, s.UploadBytes = append(s.Uploads, id), s.UploadBytes+op.Work.Op.Bytes
		case DeviceLate:
			s.Lates = append(s.Lates, id)
		}
	}
	return s
}

// lastScratchUsers computes Program.FreeAfter. A writer follows all earlier users of its memory, and so does a reader if
// it is the only user since the last writer. Memory that has no such last user is freed when the run ends.
func (g *Graph) lastScratchUsers() map[OpID][]*core.ScratchKey {
	if g.Scratch == nil {
		return nil
	}
	type users struct{ last, sinceWriter int32 }
	all := map[*core.ScratchKey]users{}
	for _, id := range g.Deps.Task {
		if id == plan.None {
			continue
		}
		for _, u := range g.Ops[id].Uses {
			key := u.Scratch()
			switch before, used := all[key]; {
			case key == nil:
			case u.Writes():
				all[key] = users{id, 0}
			case !used || before.last != id:
				all[key] = users{id, before.sinceWriter + 1}
			}
		}
	}
	freeAfter := map[OpID][]*core.ScratchKey{}
	for key, u := range all {
		if op := &g.Ops[u.last]; u.sinceWriter <= 1 && !g.Scratch[key] && op.Kind.CallsUser() && g.DeviceOf(op) == key.Device() {
			freeAfter[OpID(u.last)] = append(freeAfter[OpID(u.last)], key)
		}
	}
	return freeAfter
}
