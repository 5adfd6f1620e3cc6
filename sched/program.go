package sched

import (
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/limit"
	"github.com/braid/braid/internal/plan"
)

// program is a plan that is ready to run. Only its graph's active run uses it.
type program struct {
	*plan.Plan
	segments []segment
	ports    []estimate
	limited  map[int32]int32 // the task of each unit that needs places in limits
	captures *captures       // nil unless its runs are to capture closures
	replay   *replay         // nil until the graph is lowered
	spare    *progress       // from the last run, if that succeeded
}

// segment is a plan's segment, with what the scheduler knows of it.
type segment struct {
	*plan.Segment
	pool    *pool
	uploads []int32 // the tasks to stage first
	lates   []int32 // its Late tasks, in order
	// load is how many places it takes in a launch queue.
	load int
	// brief is set if enqueueing it is quick, and runs no user code.
	brief bool
	// callsUser is set if it has a GPU closure or a Late task.
	callsUser bool
	// upstream holds the other devices that its results depend on.
	upstream []*pool
	lowered  *lowered // nil if it runs on streams
	tuner    *tuner   // nil unless another layout might replay it faster
	end      estimate // of a replay
	// astray is set if a Late task's last choice did not fit its node.
	astray bool
	took   time.Duration // the last time; negative if it has never run
}

// The most that a brief segment or epilogue does: each about 50 µs.
const (
	briefSteps = 32
	briefBytes = 128 << 10
)

func (b *binding) newProgram(p *plan.Plan) *program {
	prog := &program{Plan: p, segments: make([]segment, len(p.Segments)), ports: make([]estimate, len(p.Ports))}
	for i, planned := range p.Segments {
		s := &prog.segments[i]
		*s = segment{Segment: planned, pool: b.scheduler.pools[planned.Device], took: -1}
		for _, node := range planned.Nodes {
			s.callsUser = s.callsUser || node.Task != plan.None && b.tasks[node.Task].role.callsUser()
			switch {
			case node.Task == plan.None:
			case b.tasks[node.Task].role == stagedUpload:
				s.uploads = append(s.uploads, node.Task)
			case b.tasks[node.Task].role == deviceLate:
				s.lates = append(s.lates, node.Task)
			}
		}
		b.weigh(s)
	}
	for task := range b.tasks {
		if len(b.tasks[task].Limits) > 0 {
			if prog.limited == nil {
				prog.limited = map[int32]int32{}
			}
			prog.limited[p.Places[task].Unit] = int32(task)
		}
	}
	if len(b.pools) > 1 {
		prog.findUpstream(b.pools)
	}
	return prog
}

// weigh sets a segment's load and brief.
func (b *binding) weigh(s *segment) {
	s.load = len(s.Steps)
	for _, node := range s.Nodes {
		if node.Task == plan.None {
			continue
		}
		if role := b.tasks[node.Task].role; role == deviceLate || role == deviceFunc && s.lowered == nil {
			s.load += s.pool.device.Caps().QueueDepth // it may enqueue any amount
		}
	}
	staged := 0
	for _, task := range s.uploads {
		staged += b.tasks[task].Work.Op.Bytes
	}
	s.brief = s.load <= briefSteps && staged <= briefBytes
}

// findUpstream errs on the safe side: a segment that waits for any other depends on all other devices.
func (p *program) findUpstream(pools []*pool) {
	for i := range p.segments {
		s := &p.segments[i]
		for _, node := range s.Nodes {
			if len(node.Needs) > 0 {
				s.upstream = pools
				break
			}
		}
	}
}

// estimate predicts how long a watch will take: the lesser of the last two, since too high a guess costs
// latency and too low only a little CPU.
type estimate struct{ last, before time.Duration }

func (e *estimate) expect() time.Duration { return min(e.last, e.before) }

func (e *estimate) observe(d time.Duration) { e.last, e.before = d, e.last }

// progress is the state of one run of a program. The run's lock guards it, except as noted.
type progress struct {
	// waits holds, for each unit, how many things it waits for, and then one of the values below.
	waits    []int32
	segments []flight
	ports    []portState
	failures map[int32]error         // by task
	holds    map[int32]*limit.Holder // by unit
	stage    driver.Memory           // set before any unit starts
	choices  []choice                // by Late task. Each belongs to whoever carries that task out
	scratch  runScratch              // it has a lock of its own
}

// What becomes of a unit's waits once they have run down.
const (
	released  = 0
	succeeded = -1
	abandoned = -2 // it failed, or was skipped
)

// flight is the state of one segment.
type flight struct {
	// These belong to the goroutine that enqueues the segment, until sealed is set.
	streams []*pooledStream // by lane
	load    int             // that it has borrowed
	events  []driver.Event  // borrowed for the ports, or for a replay's end
	sleepy  bool            // they are sleepy events
	slots   []driver.Event  // borrowed while it is enqueued
	timers  []driver.Event  // borrowed for the tuner
	end     core.Watch      // of a replay
	added   int             // watches
	reached int32           // the nodes below this one have been enqueued

	sealed  bool  // all is enqueued that will be
	pending int   // added, once sealed, less the watches that have been seen
	err     error // from the device
}

// seal hands the flight from its enqueuer to the run's lock, which the caller holds.
func (f *flight) seal() {
	f.sealed = true
	f.pending += f.added
}

type portState struct {
	watch core.Watch // its event is the one to wait on, once the segment is sealed
	ended bool       // and well
}

func (p *program) takeProgress(lates int32) *progress {
	state := p.spare
	if p.spare = nil; state == nil {
		state = &progress{
			waits: make([]int32, len(p.Units)), segments: make([]flight, len(p.Segments)), ports: make([]portState, len(p.Ports)),
			choices: make([]choice, lates),
		}
	}
	copy(state.waits, p.Waits)
	return state
}

// recycle keeps the state of a run that succeeded for the next. A failed run keeps its own, for its futures.
func (p *program) recycle(state *progress) {
	for i := range state.segments {
		f := &state.segments[i]
		f.sealed, f.added, f.reached, f.end.Owner = false, 0, 0, nil
	}
	for i := range state.ports {
		state.ports[i].ended, state.ports[i].watch.Owner = false, nil
	}
	p.spare = state
}
