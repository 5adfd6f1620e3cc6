package sched

import (
	"cmp"

	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
	"github.com/braid/braid/internal/limit"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/replay"
)

// runState is what an active run needs for each part of its program. A run that succeeds hands it to the graph's next run,
// so that one allocates nothing. The run's lock guards it, except as noted.
type runState struct {
	compiled *compiledGraph
	version  *replay.Version
	program  *ir.Program

	// waits holds, for each unit, how many things it waits for, and then one of the values below.
	waits     []int32
	segments  []segmentRun
	ports     []launch.Port // the segments' jobs use these without the lock
	portEnded []bool        // with no error
	failures  map[ir.OpID]error
	// deviceFailures has the tasks whose work on the device has ended with a panic of their own, or has been stopped.
	deviceFailures map[ir.TaskID]error
	panic          *kernelPanic            // nil unless a kernel has panicked
	holders        map[int32]*limit.Holder // by unit

	choices []choice // by LateIndex; each belongs to whoever enqueues that operation
	// These two have locks of their own.
	stage   stagingBlock
	scratch scratchMemory
}

// What becomes of a unit's waits once they have run down.
const (
	unitReleased  = 0
	unitSucceeded = -1 // or for a segment, it has ended in any way
	unitAbandoned = -2 // it failed, or was skipped
)

func newRunState(c *compiledGraph, v *replay.Version) *runState {
	p := v.Program
	state := &runState{
		compiled: c, version: v, program: p, waits: make([]int32, len(p.Plan.Units)), segments: make([]segmentRun, len(p.Segments)),
		ports: make([]launch.Port, len(p.Plan.Ports)), portEnded: make([]bool, len(p.Plan.Ports)), choices: make([]choice, p.Lates),
	}
	state.stage.need, state.stage.memory, state.stage.kept = p.Staging, v.Stage, v.Stage.Bytes > 0
	for i := range state.segments {
		s := &state.segments[i]
		s.state, s.segment, s.device = state, &p.Segments[i], c.scheduler.devices[p.Segments[i].Device]
		s.followers, s.variants = p.Plan.AfterUnit(s.segment.Unit), v.Variants(int32(i))
		s.Init(s.device.Device, p, s.segment, state.ports, s)
	}
	return state
}

func (state *runState) begin(r *Run) {
	copy(state.waits, state.program.Plan.Waits)
	for i := range state.segments {
		state.segments[i].run = r
	}
}

// release gives back what the run has borrowed, once nothing of it runs any more.
func (state *runState) release(succeeded bool) {
	for i := range state.segments {
		s := &state.segments[i]
		if s.ReturnEvents(); s.segment.CallsUser {
			s.reportChoices(succeeded)
			s.releaseChoices(succeeded)
		}
	}
	state.stage.release()
	state.scratch.freeAll()
}

// reset makes the state of a run that has succeeded ready for another.
func (state *runState) reset() {
	for i := range state.segments {
		state.segments[i].run = nil
		state.segments[i].Reset()
	}
	clear(state.portEnded)
}

func (state *runState) setFailure(id ir.OpID, err error) {
	if state.failures == nil {
		state.failures = map[ir.OpID]error{}
	}
	state.failures[id] = err
}

func (state *runState) setDeviceFailure(task ir.TaskID, err error) {
	if state.deviceFailures == nil {
		state.deviceFailures = map[ir.TaskID]error{}
	}
	state.deviceFailures[task] = err
}

// outcomeLocked returns the result of a task, if that is known yet. runErr is the run's error so far.
func (state *runState) outcomeLocked(task ir.TaskID, runErr error) (known bool, err error) {
	id := state.program.OpOf(task)
	place := state.program.Plan.Places[id]
	waits, failure := state.waits[place.Unit], state.failures[id]
	// An operation that has failed may have left work on the device, until its segment has ended.
	mayStillRun := place.Node != plan.None && waits == unitReleased
	switch {
	case failure != nil && !mayStillRun:
		return true, failure
	case place.Node != plan.None && waits <= unitReleased:
		known, err = state.nodeOutcomeLocked(task, place, runErr)
		epilogue, ok := state.program.Plan.Epilogues[int32(id)]
		if !known || err != nil || !ok || !state.needsEpilogue(&state.program.Ops[id]) {
			return known, err
		}
		waits = state.waits[epilogue]
	}
	switch {
	case waits == unitSucceeded:
		return true, nil
	case waits == unitReleased || runErr == nil:
		return false, nil
	}
	return true, skipped(runErr)
}

// needsEpilogue reports whether an operation whose work on the device has ended has anything to copy on the host.
func (state *runState) needsEpilogue(op *ir.Op) bool {
	return op.Kind == ir.StagedDownload || op.Kind == ir.DeviceLate && len(state.choices[op.LateIndex].download) > 0
}

// nodeOutcomeLocked is outcomeLocked for the device's part of a task whose segment has been released.
func (state *runState) nodeOutcomeLocked(task ir.TaskID, place plan.Ref, runErr error) (known bool, err error) {
	s := &state.segments[state.program.Plan.Units[place.Unit].Segment]
	switch port := s.segment.Nodes[place.Node].Port; {
	case state.deviceFailures[task] != nil:
		return true, state.deviceFailures[task]
	case port != plan.None && state.portEnded[port]:
		return true, nil
	case state.waits[place.Unit] == unitReleased:
		return false, nil
	case !s.Reached(place.Node):
		return true, skipped(runErr)
	}
	return true, taskFailure(state.program.PartOf(task), cmp.Or(s.err, state.panic.spoils(task)))
}
