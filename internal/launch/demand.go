package launch

import (
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/streams"
)

const (
	// userLoad is a guess at how many launches a closure or a Late task makes.
	userLoad = 4
	// stagedBytesPerLoad makes a staged transfer count by its size too. That bounds the pinned memory of the runs that are
	// on the device, however many are pending.
	stagedBytesPerLoad = 32 << 10
	// tracedLoad is the number of timing events around an operation, each of which takes an entry in the queue.
	tracedLoad = 2
)

// loadOf returns how many entries of a hardware queue an operation counts for. Other records and waits take none.
func loadOf(op *ir.Op) int {
	switch {
	case op.Kind.CallsUser() || op.Kind == ir.DeviceControl:
		return userLoad
	case op.Kind.Staged():
		return 1 + op.Work.Op.Bytes/stagedBytesPerLoad
	}
	return 1
}

// demand is what a segment asks of a device.
type demand struct {
	lanes []laneDemand
	load  int // of all lanes
	// libraryOnly is set if it has closures, all of which promise only to enqueue work, and no Late task.
	libraryOnly bool
}

type laneDemand struct{ ops, load int32 }

func demandOf(p *ir.Program, s *ir.Segment) demand {
	d := demand{lanes: make([]laneDemand, s.Lanes), libraryOnly: s.CallsUser && len(s.Lates) == 0}
	for i := range s.Nodes {
		if id := s.Op(int32(i)); id != ir.NoOp {
			op, lane := &p.Ops[id], &d.lanes[s.Nodes[i].Lane]
			lane.ops, lane.load = lane.ops+1, lane.load+int32(loadOf(op))
			d.load += loadOf(op)
			d.libraryOnly = d.libraryOnly && (op.Kind != ir.DeviceFunc || op.Replayable)
		}
	}
	return d
}

// callsUser reports whether launching the job runs the user's code.
func (j *Job) callsUser() bool {
	return j.segment.CallsUser && (j.Graph == nil || len(j.segment.Lates) > 0)
}

func (j *Job) chooseQueue() *queue {
	switch d := j.device; {
	case j.callsUser() && j.demand.libraryOnly:
		return &d.library
	case j.callsUser() || j.Traced && j.Graph == nil || j.SlowPrepare || len(j.segment.Steps) > quickSteps:
		return &d.general
	default:
		return &d.quick
	}
}

// loadOnLane returns the load of one of the segment's lanes in this run.
func (j *Job) loadOnLane(lane int) int {
	d := j.demand.lanes[lane]
	if j.Traced {
		return max(int(d.load+tracedLoad*d.ops), 1)
	}
	return max(int(d.load), 1)
}

// fillLease asks for a stream for each lane, or for one stream if the job is a device graph.
func (j *Job) fillLease() {
	s, l := j.segment, &j.lease
	l.Lanes, l.Unbounded = l.Lanes[:0], j.callsUser()
	if j.Graph == nil {
		for lane := range s.Lanes {
			l.Lanes = append(l.Lanes, streams.Lane{Load: j.loadOnLane(lane), Urgent: lane >= s.Lanes-s.Urgent})
		}
		return
	}
	// A narrow graph takes one entry, but a wide one takes entries in every hardware queue, up to one for every other node.
	// And if its Late tasks do not fit, its operations go on this stream one by one. The cap lets two graphs share a stream.
	most := j.device.pool.StreamLimit() / 2
	l.Unbounded = l.Unbounded || len(s.Nodes) > most
	l.Lanes = append(l.Lanes, streams.Lane{Load: min(max(j.demand.load, 1), most), Urgent: s.Urgent == s.Lanes})
}
