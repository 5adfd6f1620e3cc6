package sched

import (
	"slices"
	"sync"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// Recording an event after a small CUDA Graph and asking about it cost more than launching it, and take the driver's
// lock. So such a graph ends with a beacon, which the host reads from memory, and its replay is a single call.

// smallGrid is the most blocks of a launch that leaves room on the device.
const smallGrid = 128

// wantsBeacon reports whether a segment is a few small kernels that only the host is concerned with. For larger work a
// beacon saves nothing that matters, and being a kernel itself, it could be kept waiting by others.
func (l *lowering) wantsBeacon(s *segment, made *lowered, nodes []driver.GraphNode) bool {
	if made.last == plan.None || len(made.needs)+len(made.records)+len(l.prog.AfterUnit(s.Unit)) > 0 {
		return false
	}
	last := s.Nodes[len(s.Nodes)-1].Task
	if len(s.Nodes) >= fewestTuned || s.callsUser || last == plan.None || l.tasks[last].op.Kind != driver.OpLaunch {
		return false
	}
	return !slices.ContainsFunc(nodes, func(n driver.GraphNode) bool {
		if n.Op == nil || n.Op.Kind != driver.OpLaunch {
			return false
		}
		// The end of a programmatic launch does not prove that of the kernel ahead.
		return n.Op.Is(driver.ProgrammaticLaunch) || n.Op.Launch.Grid.Count() > smallGrid
	})
}

// launch is the replay of a segment with a beacon. It has been promised room on its stream.
type launch struct {
	run    *Run
	graph  driver.Graph
	stream driver.Stream
	watch  *core.Watch
}

// replayLit replays a segment that has a beacon. All but the call is done ahead, so that whoever makes it is quick.
func (e *enqueuer) replayLit(ready []int32) []int32 {
	r, s, f := e.run, e.segment, e.flight
	own := launch{r, s.lowered.graph, e.stream(0).Handle(), &f.end}
	f.end.Mark = core.Mark{Event: s.lowered.beacon}
	e.prepareWatch(&f.end, ^e.index, &s.end)
	r.root().replays.Add(1)
	r.launched.Store(true)
	r.mu.Lock()
	f.reached = int32(len(s.Nodes))
	f.seal()
	r.mu.Unlock()

	p := s.pool
	if !p.line.enter(own) {
		return ready
	}
	c, err := p.device.Enter()
	if err == nil {
		err = c.LaunchGraph(own.stream, own.graph)
		p.device.Leave(c)
	}
	p.enqueued()
	if batch := p.line.next(nil); batch != nil {
		p.line.servers.Go(func() { p.serve(batch) })
	}
	switch {
	case err != nil:
		own.fail(p.device.Check(err))
	case e.keeps(own.watch):
		return e.spin(own.watch, ready)
	default:
		p.device.Watch(own.watch)
	}
	return ready
}

// fail takes back what replayLit did ahead. err is as from enqueue.
func (l launch) fail(err error) {
	r, index := l.run, ^l.watch.Tag
	r.root().replays.Add(-1)
	r.mu.Lock()
	f := &r.progress.segments[index]
	f.sealed, f.added, f.pending, f.reached = false, 0, 0, 0
	r.mu.Unlock()
	r.abort(index, plan.None, err)
}

// line lets one goroutine at a time make a device's launches, since one thread is faster than several that fight over
// the driver's lock. Nobody waits in it: whoever finds it taken leaves the launch behind.
type line struct {
	servers sync.WaitGroup

	mu          sync.Mutex // guards the rest
	taken, used bool
	waiting     []launch
}

// enter reports whether the caller has taken the line. Otherwise another goroutine will make its launch.
func (l *line) enter(own launch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken {
		l.waiting = append(l.waiting, own)
		return false
	}
	l.taken, l.used = true, true
	return true
}

// next returns the launches that wait, and puts spare in their place. If there are none, it frees the line.
func (l *line) next(spare []launch) (batch []launch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken = len(l.waiting) > 0; l.taken {
		batch, l.waiting = l.waiting, spare
	}
	return batch
}

// serve makes launches until the line is empty.
func (p *pool) serve(batch []launch) {
	for ; batch != nil; batch = p.line.next(batch[:0]) {
		p.launchAll(batch)
		clear(batch)
	}
}

func (p *pool) launchAll(batch []launch) {
	c, refusal := p.device.Enter()
	if refusal == nil {
		defer p.device.Leave(c)
	}
	for _, l := range batch {
		err := refusal
		if l.run.stopped() {
			err = ErrSkipped
		} else if err == nil {
			err = p.device.Check(c.LaunchGraph(l.stream, l.graph))
		}
		if err != nil {
			l.fail(err)
		} else {
			p.device.Watch(l.watch) // now, since the next launch may block
		}
	}
	for range batch {
		p.enqueued()
	}
}

// settle waits for what outlasts the runs: the line's goroutine, and the kernels that have lit their beacons.
func (p *pool) settle() {
	p.line.servers.Wait()
	p.line.mu.Lock()
	used := p.line.used
	p.line.mu.Unlock()
	for i := 0; used && i < len(p.all); i++ {
		s := p.all[i]
		_ = s.Call(func(c driver.Calls) error { return c.SyncStream(s.Handle()) }) // it has waited even if it fails
	}
}
