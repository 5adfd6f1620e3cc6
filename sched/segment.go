package sched

import (
	"cmp"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/replay"
)

// segmentRun is one segment in one run. It is the owner of the job that launches the segment.
type segmentRun struct {
	launch.Job
	run     *Run
	state   *runState
	segment *ir.Segment
	device  *device
	// followers are the segments that wait for its events, and so may start once it has been enqueued.
	followers []int32
	variants  *replay.Variants // nil unless it has closures or Late tasks, and may be replayed
	chosen    []replay.Choice  // room for listing its choices

	uploadsStaged bool
	err           error // of its work on the device; under the run's lock
}

// startSegment launches a segment or leaves it to be launched, and appends the units that this releases at once. alone says
// that the worker has nothing else to start.
func (w worker) startSegment(s *segmentRun, ready []int32, alone bool) []int32 {
	r := w.run
	if r.stopped() {
		w.finishSegment(s)
		return ready
	}
	if w.call != nil && w.call.labelled {
		w.call.labelled = false
		clearTaskLabels(r)
	}
	mayBlock := alone && w.call != nil
	maySpin := (mayBlock || alone && w.callerWaits) && len(s.followers) == 0
	// Unless the job is enqueued, another goroutine may have it, and may end the run at any moment.
	switch result, status := s.Start(s.request(), mayBlock, maySpin); status {
	case launch.Enqueued:
		return w.segmentEnqueued(s, result, ready)
	case launch.WaitingForRoom:
		r.watchWaitingSegment(s)
	}
	return ready
}

// request decides how the segment is launched in this run. It also stages the uploads, if that is quick.
func (s *segmentRun) request() launch.Request {
	r := s.run
	request := launch.Request{Stop: &r.stop, Traced: r.timing != nil, Profiled: r.scheduler.profiled, NoBatches: r.scheduler.config.replay.Off}
	if !request.Traced || r.timing.trace.KeepReplay {
		request.Graph, request.TimeGraph = s.state.version.Graph(s.segment.Index, s.UsualGraphTime())
	}
	if s.segment.Staged {
		stage := &s.state.stage
		s.uploadsStaged = s.segment.UploadBytes <= launch.QuickBytes && (stage.kept || !s.device.Pool().Backlogged() && stage.tryBorrow())
		if request.SlowPrepare = !s.uploadsStaged; s.uploadsStaged {
			s.stageUploads()
		}
	}
	return request
}

func (s *segmentRun) stageUploads() {
	for _, id := range s.segment.Uploads {
		host, staged := s.state.stage.ends(&s.state.program.Ops[id])
		copy(staged, host)
	}
}

// Prepare implements launch.Owner.
func (s *segmentRun) Prepare() (driver.Ptr, error) {
	if !s.uploadsStaged {
		if err := s.state.stage.borrow(); err != nil {
			return 0, err
		}
		s.stageUploads()
	}
	return s.state.stage.memory.Addr, nil
}

// watchWaitingSegment makes sure that a segment which waits for room on its device is skipped as soon as the run fails.
func (r *Run) watchWaitingSegment(s *segmentRun) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.phase != active:
	case r.err != nil:
		s.withdrawLocked()
	case r.mayHoldUpALaunch():
		s.Overtake() // the room that it waits for may be that launch's
	default:
		r.watchContextLocked()
	}
}

// mayHoldUpALaunch reports whether a GPU closure or a Late function may be waiting for r.
func (r *Run) mayHoldUpALaunch() bool {
	for outer := r.root().parent(); outer != nil; outer = outer.parent() {
		if outer.deviceCalls.Load() > 0 {
			return true
		}
	}
	return false
}

// withdrawLocked skips a segment of a failed run, if it is waiting for room on its device.
func (s *segmentRun) withdrawLocked() {
	if s.state.waits[s.segment.Unit] == unitReleased && s.Withdraw() {
		go worker{run: s.run}.finishSegment(s)
	}
}

// Enqueued implements launch.Owner.
func (s *segmentRun) Enqueued(result launch.Result) {
	w := worker{run: s.run}
	w.drive(w.segmentEnqueued(s, result, nil))
}

// segmentEnqueued acts on the result of launching a segment, and appends the units that may now start.
func (w worker) segmentEnqueued(s *segmentRun, result launch.Result, ready []int32) []int32 {
	r := w.run
	if result.Err != nil {
		w.abortSegment(s, result)
		return ready
	}
	if len(s.followers) > 0 {
		r.mu.Lock()
		ready = r.releaseLocked(s.followers, ready)
		r.mu.Unlock()
	}
	if s.Settle() {
		w.finishSegment(s)
	} else if result.Spin != nil {
		if took, ended := s.Spin(result.Spin); ended {
			return w.watchEnded(s, result.Spin, took, nil, ready)
		}
	}
	return ready
}

// abortSegment ends a segment that was enqueued only in part, once that part has ended.
func (w worker) abortSegment(s *segmentRun, result launch.Result) {
	r := w.run
	if result.Err == launch.ErrStopped { //nolint:errorlint // it is never wrapped
		r.stopped() // which notes the context's error, if that is the reason
	} else {
		r.fail(result.Failed, r.wrapTaskError(result.Failed, result.Err))
	}
	if result.Untouched {
		w.finishSegment(s)
		return
	}
	go func() {
		err := s.checkWork(s.Drain())
		r.mu.Lock()
		s.err = cmp.Or(s.err, err)
		r.mu.Unlock()
		if s.Settle() {
			worker{run: r}.finishSegment(s)
		}
	}()
}

// Seen implements core.Watcher. It runs on the poller.
func (s *segmentRun) Seen(watch *core.Watch, took time.Duration, err error) {
	w := worker{run: s.run}
	w.drive(w.watchEnded(s, watch, took, err, nil))
}

// watchEnded acts on the end of some of a segment's work, and appends the units that may now start.
func (w worker) watchEnded(s *segmentRun, watch *core.Watch, took time.Duration, err error, ready []int32) []int32 {
	r, state := w.run, s.state
	port, graphEnded := s.NoteSeen(watch, took)
	if graphEnded && s.TimeGraph && err == nil {
		if took, err := s.GraphTime(); err == nil { // else the next run is timed instead
			state.version.Timed(s.segment.Index, took)
		}
	}
	err = s.checkWork(err)

	r.mu.Lock()
	if err == nil && state.program.Kernels.Abandoned() {
		err = r.err
	}
	if graphEnded && r.timing != nil {
		r.timing.replays[s.segment.Index].seen = time.Since(r.started)
	}
	switch {
	case err != nil:
		s.err = err
		r.failLocked(err)
	case state.program.Kernels.Panicked(): // the futures of the segment's tasks resolve when all of it has ended
		if state.panic == nil {
			r.notePanicsLocked()
		}
	case port != plan.None:
		state.portEnded[port] = true
		id := s.segment.Op(state.program.Plan.Ports[port].Node)
		if id != ir.NoOp && state.program.Ops[id].Inner != nil {
			s.noteRewrittenLocked(id)
		}
		if r.futures.resolveOpLocked(id); r.timing != nil && id != ir.NoOp {
			r.timing.marks[id].seen = time.Since(r.started)
		}
		ready = r.releaseLocked(state.program.Plan.AfterPort(port), ready)
	}
	next := nothing
	if s.Settle() {
		next = s.finishLocked()
	}
	r.mu.Unlock()
	w.proceed(next)
	return ready
}

// checkWork returns the error of work that has ended on the device with err, which may be nil.
func (s *segmentRun) checkWork(err error) error {
	if err == nil {
		err = s.checkUpstreamDevices()
	}
	if err == nil {
		err = auditFinding(s.state.program.Audit)
	}
	return s.run.wrapTaskError(ir.NoOp, err)
}

// checkUpstreamDevices checks that the segment's work did not follow work that another device's fault dropped, since a
// stream's wait for an event carries no error. To be safe, a segment that waits for any other depends on all other devices.
func (s *segmentRun) checkUpstreamDevices() error {
	for _, d := range s.state.program.Devices {
		if s.segment.WaitsForOthers() && d != s.device.Core() {
			if err := d.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// finishSegment ends a segment of which nothing is on the device any more, or ever was.
func (w worker) finishSegment(s *segmentRun) {
	w.run.mu.Lock()
	next := s.finishLocked()
	w.run.mu.Unlock()
	w.proceed(next)
}

func (s *segmentRun) finishLocked() followUp {
	r := s.run
	if s.Finish(); s.Replayed() {
		r.root().replays.Add(1)
	}
	s.variants.WorkEnded()
	s.notePanicsLocked()
	s.state.waits[s.segment.Unit] = unitSucceeded
	for _, id := range s.segment.Rewritten {
		node := s.state.program.Plan.Places[id].Node
		if port := s.segment.Nodes[node].Port; s.Reached(node) && (port == plan.None || !s.state.portEnded[port]) {
			s.noteRewrittenLocked(id)
		}
	}
	s.state.releasePermitsLocked(s.segment.Unit)
	if r.futures != nil {
		for id := range s.segment.Ops {
			r.futures.resolveOpLocked(id)
		}
	}
	return r.unitDoneLocked()
}
