package sched

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/plan"
)

// start makes a queued run active, and unlocks r.mu. waits is as in worker.
func (r *Run) start(waits bool) {
	b := r.binding
	r.phase, r.after = active, nil
	r.program = b.program.Load()
	r.progress = r.program.takeProgress(b.lates)
	r.busy = 1 // for this function, or for prepare
	if r.beginTiming(); r.reported() {
		r.started = time.Now()
	}
	r.ownLabels = b.userCode && hasLabels(r.ctx)
	if b.audit != nil && r.body == nil {
		r.beginAudit()
	}
	if r.body != nil {
		r.taskCtx = r.ctx // which its root cancels
	} else if b.userCode {
		r.taskCtx, r.cancelTask = context.WithCancelCause(&taskContext{r.ctx, r})
	}
	if (b.loaded || len(b.pools) == 0) && r.tryStage() {
		r.releaseRoots(worker{run: r, waits: waits})
		return
	}
	r.mu.Unlock()
	go r.prepare()
}

// prepare does the part of starting that may wait for a compiler or a device, before any task runs.
func (r *Run) prepare() {
	b := r.binding
	task, err := int32(plan.None), error(nil)
	if !b.loaded && !r.stopped() {
		task, err = b.load()
	}
	if err == nil && !r.stopped() {
		err = r.borrowStage()
	}
	err = r.blame(task, err)
	r.mu.Lock()
	if err != nil {
		r.failTask(task, err)
	}
	w := worker{run: r, call: new(userCall)}
	defer w.rescue()
	r.releaseRoots(w)
}

// releaseRoots unlocks r.mu.
func (r *Run) releaseRoots(w worker) {
	roots := r.program.Roots
	r.busy += len(roots)
	r.leave()
	w.drive(roots)
}

// release counts down the units in next, and appends those that may start. The caller holds r.mu.
func (r *Run) release(next, ready []int32) []int32 {
	if r.err != nil {
		return ready
	}
	waits := r.progress.waits
	for _, unit := range next {
		if waits[unit]--; waits[unit] == released {
			ready = append(ready, unit)
			r.busy++
		}
	}
	return ready
}

// leave ends one busy thing, and the run if that was the last. It unlocks r.mu.
func (r *Run) leave() {
	if r.busy--; r.busy == 0 {
		r.end()
	} else {
		r.mu.Unlock()
	}
}

// worker starts units on the current goroutine.
type worker struct {
	run *Run
	// call is nil unless the goroutine is the run's own. Any other is the caller of Submit or a poller, and
	// must not be held up.
	call *userCall
	// waits is set if the goroutine submitted the run, and will only wait for it.
	waits bool
}

// userCall says whose code a worker is in, while it is in the user's.
type userCall struct {
	active, labelled bool
	unit, task       int32
}

// drive starts units, and those that they release. It keeps one that may take long for last, and gives the
// others goroutines, so nothing waits here behind the user's code, and a chain stays on one goroutine.
func (w worker) drive(units []int32) {
	r := w.run
	var ready, spare []int32 // it writes only to these, since units may be the plan's
	for len(units) > 0 {
		var crowd []int32
		for i, spawned := 0, 0; i < len(units); i++ {
			unit, last := units[i], i == len(units)-1
			if last && len(crowd) > 0 {
				go (&backlog{run: r, units: crowd}).serve()
			}
			if r.program.limited != nil && !r.claim(unit) {
				continue
			}
			alone := last && len(ready) == 0
			var started bool
			if index := r.program.Units[unit].Segment; index != plan.None {
				ready, started = w.runSegment(index, ready, alone)
			} else {
				ready, started = w.runHost(unit, ready, alone && w.call != nil)
			}
			switch {
			case started:
			case last || spawned < directSpawns:
				spawned++
				go r.work(unit)
			default:
				crowd = append(crowd, unit)
			}
		}
		units, ready, spare = ready, spare[:0], ready
	}
}

// directSpawns is how many units that are released together get a goroutine at once.
const directSpawns = 32

// backlog holds the rest of them. Whoever takes one first sees to it that another goroutine is on its way, so each
// unit that blocks gets a goroutine, and a million that do not share a few.
type backlog struct {
	run    *Run
	units  []int32
	next   atomic.Int64
	coming atomic.Bool
}

func (b *backlog) serve() {
	b.coming.Store(false)
	for i := int(b.next.Add(1)); i <= len(b.units); i = int(b.next.Add(1)) {
		if i < len(b.units) && !b.coming.Swap(true) {
			go b.serve()
		}
		b.run.work(b.units[i-1 : i]...)
	}
}

func (r *Run) work(units ...int32) {
	w := worker{run: r, call: new(userCall)}
	defer w.rescue()
	w.drive(units)
}

// rescue is deferred by a worker's goroutine. It fails a task that panicked or called Goexit.
func (w worker) rescue() {
	r, call := w.run, w.call
	if !call.active {
		return
	}
	err := abnormalExit(r.binding.tasks[call.task].Name, recover())
	if index := r.program.Units[call.unit].Segment; index != plan.None {
		r.abort(index, call.task, err)
	} else {
		r.endHost(call.unit, err, nil)
	}
}

// runHost runs a host unit, unless that may block and must not.
func (w worker) runHost(unit int32, ready []int32, mayBlock bool) (_ []int32, started bool) {
	r := w.run
	task := r.program.Units[unit].Task
	if task == plan.None {
		return r.endHost(unit, nil, ready), true
	}
	t := &r.binding.tasks[task]
	if !t.role.onHost() {
		return w.runEpilogue(unit, t, ready, mayBlock)
	}
	if !mayBlock && !r.failed.Load() {
		return ready, false
	}
	if r.stopped() {
		return r.endHost(unit, ErrSkipped, ready), true
	}
	ctx := r.taskCtx
	if len(t.Limits) > 0 {
		ctx = r.withHold(unit)
	}
	*w.call = userCall{active: true, unit: unit, task: task}
	w.label(t)
	err := r.runChecked(ctx, task)
	w.call.active = false
	return r.endHost(unit, err, ready), true
}

// runChecked is runOnHost under the eyes of whoever is watching.
func (r *Run) runChecked(ctx context.Context, task int32) error {
	if r.watched() {
		var end func()
		ctx, end = r.annotate(ctx, task)
		defer end()
	}
	if t := &r.binding.tasks[task]; r.binding.audit != nil && t.role != hostControl && len(t.Uses)+len(t.Work.Uses) > 0 {
		return r.runAudited(ctx, task)
	}
	return r.runOnHost(ctx, task)
}

func (r *Run) runOnHost(ctx context.Context, task int32) error {
	switch t := &r.binding.tasks[task]; t.role {
	case bulkTransfer:
		return r.blame(task, t.pool.transfer(ctx, &t.Work))
	case hostControl:
		return r.control(ctx, task)
	default:
		return t.failure(t.Host(ctx))
	}
}

// runEpilogue ends a download, by copying what the device has staged.
func (w worker) runEpilogue(unit int32, t *boundTask, ready []int32, mayBlock bool) (_ []int32, started bool) {
	r := w.run
	dst, staged := r.stagedFor(t)
	if !mayBlock && len(dst) > briefBytes {
		return ready, false
	}
	if len(dst) > 0 && r.stopped() {
		return r.endHost(unit, ErrSkipped, ready), true
	}
	copy(dst, staged)
	return r.endHost(unit, nil, ready), true
}

// failure names the task in an error of its own function.
func (t *boundTask) failure(err error) error {
	if err == nil {
		return nil
	}
	return &TaskError{Task: t.Name, Err: err}
}

// endHost ends a host unit. err is nil, ErrSkipped itself, or the task's failure.
func (r *Run) endHost(unit int32, err error, ready []int32) []int32 {
	task := r.program.Units[unit].Task
	r.mu.Lock()
	if err == nil {
		r.progress.waits[unit] = succeeded
		ready = r.release(r.program.AfterUnit(unit), ready)
	} else {
		r.progress.waits[unit] = abandoned
		if err != ErrSkipped { //nolint:errorlint // a task's own error may wrap ErrSkipped
			r.failTask(task, err)
		}
	}
	r.releaseClaims(unit)
	r.settle(task)
	r.leave()
	return ready
}

// failTask notes a failure, of a task or with plan.None of the run. The caller holds r.mu.
func (r *Run) failTask(task int32, err error) {
	if task != plan.None {
		if r.progress.failures == nil {
			r.progress.failures = map[int32]error{}
		}
		r.progress.failures[task] = err
	}
	r.fail(err)
}

// runWatcher hears from the poller. A watch's tag is a port, or the complement of a segment for a replay's end.
type runWatcher Run

func (rw *runWatcher) Seen(watch *core.Watch, took time.Duration, err error) {
	r := (*Run)(rw)
	worker{run: r}.drive(r.seen(watch, took, err, nil))
}

// seen appends the units that the end of a watch releases.
func (r *Run) seen(watch *core.Watch, took time.Duration, err error, ready []int32) []int32 {
	p := r.program
	index, port := ^watch.Tag, watch.Tag
	if port >= 0 {
		index = p.Units[p.Ports[port].Unit].Segment
		p.ports[port].observe(took)
	} else {
		port = p.segments[index].lowered.last
		p.segments[index].end.observe(took)
		if timers := r.progress.segments[index].timers; len(timers) > 0 && err == nil {
			p.segments[index].tuner.observe(timers)
		}
	}
	if err = p.segments[index].vouch(err); err == nil {
		err = r.finding()
	}
	err = r.blame(plan.None, err)

	r.mu.Lock()
	p.segments[index].took = took
	f := &r.progress.segments[index]
	f.pending--
	switch {
	case err != nil:
		f.err = err
		r.fail(err)
	case port != plan.None:
		r.progress.ports[port].ended = true
		task := p.segments[index].Nodes[p.Ports[port].Node].Task
		if r.settle(task); r.timing != nil && task != plan.None {
			r.timing.marks[task].seen = time.Since(r.started)
		}
		ready = r.release(p.AfterPort(port), ready)
	}
	r.landIfDone(index)
	return ready
}

// landIfDone ends a segment that is sealed and has no watch pending. It unlocks r.mu.
func (r *Run) landIfDone(index int32) {
	s, f := &r.program.segments[index], &r.progress.segments[index]
	if !f.sealed || f.pending != 0 {
		r.mu.Unlock()
		return
	}
	s.pool.giveBack(f.streams, f.load)
	f.streams = f.streams[:0]
	r.progress.waits[s.Unit] = succeeded
	r.releaseClaims(s.Unit)
	if len(r.futures) > 0 {
		for _, node := range s.Nodes {
			r.settle(node.Task)
		}
	}
	r.leave()
}

// retire gives back what an active run borrowed. The caller holds r.mu, and the run is still first in its queue.
func (r *Run) retire() {
	for i := range r.progress.segments {
		f, d := &r.progress.segments[i], r.program.segments[i].pool.device
		if len(f.events) > 0 {
			d.Events(f.sleepy).Return(f.events...)
		}
		if len(f.timers) > 0 {
			d.TimingEvents().Return(f.timers...)
		}
		f.events, f.timers = f.events[:0], f.timers[:0]
	}
	r.returnStage()
	r.progress.scratch.freeAll()
	r.retireChoices()
	if r.err == nil {
		r.program.recycle(r.progress)
		r.progress = nil
		r.binding.considerReplay()
	}
}
