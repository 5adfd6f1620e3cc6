package sched

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

const (
	// replayAfter is how many runs succeed on streams first. Lowering costs about as much as that many.
	replayAfter = 3
	// maxReplayNodes bounds a CUDA Graph, whose instantiation holds up other launches.
	maxReplayNodes = 1 << 16
	// nodesPerSplit is how many tasks an extra segment must bring into replay to pay for its events.
	nodesPerSplit = 8

	// Instantiating may wait for a running kernel and hold up all launches, so it is put off while one has
	// run for longKernel, but for no more than maxPutOff.
	longKernel = 5 * time.Millisecond
	maxPutOff  = 5 * time.Second
)

// warmUp decides when a graph is lowered.
type warmUp struct {
	runs      int
	due       int // the run after which to try, less replayAfter
	putOff    time.Time
	replanned bool        // the program may no longer have the first plan
	underWay  atomic.Bool // it stays set after a success
}

// handles are kept for a graph. They must not refer to it, since its collection releases them.
type handles interface{ release() }

// replay owns the handles that a lowered program needs.
type replay struct {
	segments    []*lowered
	stage       driver.Memory // whose address the copy nodes hold
	stageDevice *core.Device
}

// lowered is a segment as a CUDA Graph.
type lowered struct {
	device  *core.Device
	graph   driver.Graph
	nodes   int
	needs   []int32 // ports to wait for first
	last    int32   // the port that ends with the graph, or plan.None
	records []record
	beacon  driver.Event        // that tells of its end, or zero
	lates   map[int32]*lateNode // by task
}

type lateNode struct {
	handle   driver.Node
	disabled bool
}

// record is a port that has a node of its own.
type record struct {
	port int32
	mark core.Mark
}

// undecided reports whether lowering has yet to begin. Only the graph's active run may ask.
func (b *binding) undecided() bool {
	return !b.warmUp.underWay.Load() && b.program.Load().captures == nil
}

// considerReplay is called by each run that succeeds, and takes the next step of lowering when that is due.
func (b *binding) considerReplay() {
	s, w := b.scheduler, &b.warmUp
	if !s.config.replay || len(b.pools) == 0 || w.underWay.Load() {
		return
	}
	if w.runs++; w.runs < replayAfter+w.due || b.shouldPutOff() {
		return
	}
	if prog := b.program.Load(); prog.captures != nil {
		if complete, hopeless := prog.captures.state(b); hopeless {
			s.letGo(prog.captures)
			prog.captures = nil
		} else if !complete {
			return
		}
	}
	w.underWay.Store(true)
	s.inBackground(func() {
		// Streams still work, so a failure is nobody's error. A fault reaches the runs through the device.
		done, err := b.lower()
		if err != nil {
			w.due = 2 * w.runs
		}
		w.underWay.Store(done)
	})
}

// inBackground runs fn on a goroutine that Close waits for, unless the scheduler is closed.
func (s *Scheduler) inBackground(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.background.Go(fn)
	}
}

// shouldPutOff reports whether a long kernel is running, or is likely to be in the graph's next run.
func (b *binding) shouldPutOff() bool {
	long := slices.ContainsFunc(b.pools, func(p *pool) bool { return p.device.LongestWait() > longKernel })
	for i, prog := 0, b.program.Load(); i < len(prog.segments) && !long; i++ {
		long = prog.segments[i].took > longKernel*time.Duration(len(prog.segments[i].Nodes))
	}
	w := &b.warmUp
	if long && w.putOff.IsZero() {
		w.putOff = time.Now()
	}
	return long && time.Since(w.putOff) < maxPutOff
}

// lower gives later runs a program whose segments are CUDA Graphs where they can be. If that needs captures, it
// first gives them a program that makes those, and is not done.
func (b *binding) lower() (done bool, err error) {
	if current := b.program.Load(); current.captures != nil {
		err = b.instantiate(b.newProgram(current.Plan), current.captures)
		return err == nil, err
	}
	prog := b.newProgram(b.replayPlan())
	if prog.captures, err = b.prepareCaptures(prog); prog.captures != nil {
		b.keep(prog.captures)
		b.program.Store(prog)
		return false, nil
	}
	if err == nil {
		err = b.instantiate(prog, nil)
	}
	return err == nil, err
}

func (b *binding) instantiate(prog *program, captures *captures) (err error) {
	l := &lowering{binding: b, prog: prog, captures: captures, replay: new(replay), spare: map[*pool]*spareMemory{}}
	if err = l.allocate(); err == nil {
		err = l.holding(l.lowerSegments)
	}
	if err != nil || len(l.replay.segments) == 0 {
		l.replay.release()
		return err
	}
	prog.replay = l.replay
	b.keep(l.replay)
	b.program.Store(prog)
	return nil
}

// keep has h released when the graph is collected or the scheduler is closed.
func (b *binding) keep(h handles) {
	s, d := b.scheduler, b.pools[0].device
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept[h] = struct{}{}
	runtime.AddCleanup(b, func(h handles) { d.Collected(func() { s.letGo(h) }) }, h)
}

// letGo releases h, unless that has been done.
func (s *Scheduler) letGo(h handles) {
	s.mu.Lock()
	_, live := s.kept[h]
	delete(s.kept, h)
	s.mu.Unlock()
	if live {
		h.release()
	}
}

// replayPlan keeps what cannot be replayed apart from what can, if that brings enough into replay.
func (b *binding) replayPlan() *plan.Plan {
	replayed := func(p *plan.Plan) (nodes int) {
		for _, s := range p.Segments {
			if b.worthLowering(s) {
				nodes += len(s.Nodes)
			}
		}
		return nodes
	}
	whole := b.program.Load().Plan
	if b.lates > 0 || b.warmUp.replanned {
		whole = b.schedule(false)
	}
	b.warmUp.replanned = true
	for i := range b.tasks {
		if b.tasks[i].role.onHost() || b.tasks[i].replayable() {
			continue
		}
		split := b.schedule(true)
		if replayed(split)-replayed(whole) >= nodesPerSplit*(len(split.Segments)-len(whole.Segments)) {
			return split
		}
		break
	}
	return whole
}

// worthLowering is false for a lone copy or fill, which a CUDA Graph does not start any sooner.
func (b *binding) worthLowering(s *plan.Segment) bool {
	weight := 0
	for _, node := range s.Nodes {
		if node.Task == plan.None {
			continue
		}
		switch t := &b.tasks[node.Task]; {
		case !t.replayable():
			return false
		case t.op.Kind == driver.OpLaunch || t.role == deviceFunc:
			weight += 2
		case !t.idle():
			weight++
		}
	}
	return weight >= 2 && len(s.Nodes) <= maxReplayNodes
}

func (t *boundTask) idle() bool { return t.role == deviceOp && t.op.Kind == driver.OpNone }

func (r *replay) release() {
	for _, l := range r.segments {
		l.release()
	}
	if r.stageDevice != nil {
		r.stageDevice.ReturnStaging(r.stage)
	}
}

// release is put off, since destroying a CUDA Graph waits for running kernels.
func (l *lowered) release() {
	l.device.ReleaseWhenIdle(l.nodes*l.device.Caps().GraphNodeBytes, func(c driver.Calls) (err error) {
		if l.graph.Exec != 0 {
			err = c.DestroyGraph(l.graph)
		}
		for _, rec := range l.records {
			l.device.Events(false).Return(rec.mark.Event)
		}
		l.device.DoneFlags().Return(l.beacon)
		return err
	})
}
