package sched

import (
	"runtime"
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
	runs     int
	due      int // the run after which to try, less replayAfter
	putOff   time.Time
	underWay atomic.Bool // it stays set after a success
}

// replay owns the handles that a lowered program needs. It must not refer to the graph, whose collection
// releases it.
type replay struct {
	segments    []*lowered
	stage       driver.Memory // whose address the copy nodes hold
	stageDevice *core.Device
}

// lowered is a segment as a CUDA Graph.
type lowered struct {
	device  *core.Device
	graph   driver.Graph
	needs   []int32 // ports to wait for first
	last    int32   // the port that ends with the graph, or plan.None
	records []record
}

// record is a port that has a node of its own.
type record struct {
	port int32
	mark core.Mark
}

// considerReplay is called by each run that succeeds, and starts lowering the graph when that is due.
func (b *binding) considerReplay() {
	s, w := b.scheduler, &b.warmUp
	if !s.config.replay || len(b.pools) == 0 || w.underWay.Load() {
		return
	}
	if w.runs++; w.runs < replayAfter+w.due || b.shouldPutOff() {
		return
	}
	w.due = 2 * w.runs // in case this try fails
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		w.underWay.Store(true)
		s.background.Go(func() {
			// Streams still work, so a failure is nobody's error. A fault reaches the runs through the device.
			if b.lower() != nil {
				w.underWay.Store(false)
			}
		})
	}
}

func (b *binding) shouldPutOff() bool {
	w := &b.warmUp
	for _, p := range b.pools {
		if p.device.LongestWait() > longKernel {
			if w.putOff.IsZero() {
				w.putOff = time.Now()
			}
			return time.Since(w.putOff) < maxPutOff
		}
	}
	return false
}

// lower makes a program whose segments are CUDA Graphs where they can be, for later runs to use.
func (b *binding) lower() (err error) {
	s, r := b.scheduler, new(replay)
	prog := b.newProgram(b.replayPlan())
	prog.replay = r
	if b.staging.bytes > 0 {
		if r.stage, err = b.staging.device.BorrowPinned(b.staging.bytes); err != nil {
			return err
		}
		r.stageDevice = b.staging.device
	}
	s.platform.Briefly(func() { err = b.lowerSegments(prog) })
	if err != nil || len(r.segments) == 0 {
		r.release()
		return err
	}

	s.mu.Lock()
	s.replays[r] = struct{}{}
	s.mu.Unlock()
	runtime.AddCleanup(b, s.collect, r)
	b.program.Store(prog)
	return nil
}

// collect releases the replay of a graph that is unreachable, unless Close has.
func (s *Scheduler) collect(r *replay) {
	r.segments[0].device.Collected(func() {
		s.mu.Lock()
		_, live := s.replays[r]
		delete(s.replays, r)
		s.mu.Unlock()
		if live {
			r.release()
		}
	})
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
	for i := range b.tasks {
		if b.tasks[i].replayable() {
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
		case t.op.Kind == driver.OpLaunch:
			weight += 2
		case !t.idle():
			weight++
		}
	}
	return weight >= 2 && len(s.Nodes) <= maxReplayNodes
}

func (t *boundTask) idle() bool { return t.role == deviceOp && t.op.Kind == driver.OpNone }

func (b *binding) lowerSegments(prog *program) error {
	if err := b.hold(); err != nil { // the driver checks the addresses
		return err
	}
	defer b.drop()
	r := prog.replay
	for i := range prog.segments {
		s := &prog.segments[i]
		if b.scheduler.isClosed() {
			return errClosed
		}
		if !b.worthLowering(s.Segment) {
			continue
		}
		shape := prog.Lower(s.Segment, func(task int32) bool { return b.tasks[task].idle() })
		s.lowered = &lowered{device: s.pool.device, needs: shape.Needs, last: shape.Last}
		r.segments = append(r.segments, s.lowered)
		if err := s.pool.device.Stall(func(c driver.Calls) error { return b.instantiate(c, s.lowered, shape, r.stage) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *binding) instantiate(c driver.Calls, l *lowered, shape *plan.Lowered, stage driver.Memory) (err error) {
	nodes := make([]driver.GraphNode, shape.Graph.Len())
	lanes := make([]core.Lane, max(shape.Chains, 1))
	for i, item := range shape.Graph.Task {
		nodes[i].After = shape.Graph.Preds(int32(i))
		if item == plan.None {
			continue
		}
		it := shape.Items[item]
		if it.Task != plan.None {
			nodes[i].Op = b.tasks[it.Task].operation(stage)
			continue
		}
		var event [1]driver.Event
		if err := l.device.Events(false).Borrow(c, event[:]); err != nil {
			return err
		}
		mark := core.Mark{Event: event[0], Lane: &lanes[it.Chain], Seq: uint64(i)}
		nodes[i].Record, l.records = event[0], append(l.records, record{it.Port, mark})
	}
	l.graph, err = c.NewGraph(nodes)
	return err
}

// release gives up the handles. Destroying a CUDA Graph waits for running kernels, so it is put off.
func (r *replay) release() {
	for _, l := range r.segments {
		l.device.PutOff(0, func(c driver.Calls) (err error) {
			if l.graph != 0 {
				err = c.DestroyGraph(l.graph)
			}
			for _, rec := range l.records {
				l.device.Events(false).Return(rec.mark.Event)
			}
			return err
		})
	}
	if r.stageDevice != nil {
		r.stageDevice.ReturnPinned(r.stage)
	}
}
