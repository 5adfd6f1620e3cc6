package sched

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// Rewriting a node of a CUDA Graph costs a tenth of a launch. So launches that follow each other on a stream go by
// train, even in a graph's first run.

// train is a CUDA Graph of launches in a row, all of which are rewritten for each trip. Its trips go one after
// another on any stream, so it stays with one.
type train struct {
	graph driver.Graph
	cars  []driver.Node

	mu     sync.Mutex // held from the first rewrite to the launch; guards the rest
	trips  int
	signal driver.Event // recorded before every tripsPerSignal trips
}

// depot is where a pool's trains are made.
type depot struct {
	mu     sync.Mutex // held meanwhile; guards gaveUp
	gaveUp time.Time
}

const (
	// A trip takes one place in a launch queue, and what is enqueued cannot be cancelled. So the train stops
	// while the device has yet to pass the last signal, and launches that go one by one fill the queue instead.
	tripsPerSignal   = 32
	retryTrainsAfter = 10 * time.Millisecond
)

// findTrips returns the first step of each row of launches that fills a train. Rows keep to the plan's order, in which
// streams that share a hardware queue take turns. The binding is loaded.
func (b *binding) findTrips(s *plan.Segment) (trips []int32) {
	length := b.scheduler.trainLength
	if length == 0 || len(s.Nodes) < length {
		return nil
	}
	row := 0
	for i, step := range s.Steps {
		switch {
		case step.Kind != plan.RunNode || !b.tasks[s.Nodes[step.Index].Task].rides():
			row = 0
		case row > 0 && step.Lane != s.Steps[i-1].Lane:
			row = 1
		default:
			row++
		}
		if row == length {
			trips, row = append(trips, int32(i+1-length)), 0
		}
	}
	return trips
}

// rides is false for a launch with any trait, which a train would take from it.
func (t *boundTask) rides() bool {
	return t.role == deviceOp && t.op.Kind == driver.OpLaunch && t.op.Traits == 0
}

// planTrips returns the steps at which this run can take a train, and makes the trains if it may.
func (e *enqueuer) planTrips() []int32 {
	b, s := e.run.binding, e.segment
	if !e.mayBlock || e.run.timing != nil {
		return nil
	}
	trips := b.findTrips(s.Segment)
	if len(trips) > 0 && slices.ContainsFunc(e.flight.streams, func(s *pooledStream) bool { return s.train.Load() == nil }) {
		e.makeTrains(&b.tasks[s.Nodes[s.Steps[trips[0]].Index].Task].op)
	}
	return trips
}

// makeTrains may wait for a running kernel, so it goes on only while the device is idle. That may be seldom, so it
// also serves the streams that other runs take first.
func (e *enqueuer) makeTrains(placeholder *driver.Op) {
	p, f := e.segment.pool, e.flight
	if !p.alone(f.load) || !p.depot.mu.TryLock() {
		return
	}
	defer p.depot.mu.Unlock()
	if time.Since(p.depot.gaveUp) < retryTrainsAfter {
		return
	}
	for _, s := range slices.Concat(f.streams, p.foremost()) {
		if s.train.Load() != nil {
			continue
		}
		// Streams still work, so a failure is nobody's error. A fault comes up again.
		if e.run.stopped() || !p.alone(f.load) || !p.device.Idle() || s.makeTrain(e.run.scheduler.trainLength, placeholder) != nil {
			p.depot.gaveUp = time.Now()
			return
		}
	}
}

func (s *pooledStream) makeTrain(length int, placeholder *driver.Op) error {
	t, nodes := new(train), make([]driver.GraphNode, length)
	for i := range nodes {
		if nodes[i] = (driver.GraphNode{Op: placeholder, Updatable: true}); i > 0 {
			nodes[i].After = []int32{int32(i - 1)}
		}
	}
	return s.Device().CallBlocking(func(c driver.Calls) (err error) {
		if t.signal, err = c.NewEvent(0); err != nil {
			return err
		}
		if t.graph, err = c.NewGraph(nodes); err != nil {
			return errors.Join(err, c.DestroyEvent(t.signal))
		}
		for _, n := range nodes {
			t.cars = append(t.cars, n.Handle)
		}
		s.train.Store(t)
		return nil
	})
}

// ride launches the tasks of the first steps by train. It returns how many, which is zero if they must go one by one,
// and else what enqueue does.
func (e *enqueuer) ride(steps []plan.Step) (taken int, task int32, err error) {
	r, nodes, stream := e.run, e.segment.Nodes, e.pooled(steps[0].Lane)
	t := stream.train.Load()
	if t == nil || r.stopped() || !t.mu.TryLock() {
		return 0, plan.None, nil
	}
	defer t.mu.Unlock()
	if t.trips%tripsPerSignal == 0 {
		if passed, _ := stream.Device().Query(t.signal); !passed || e.calls.Record(stream.Handle(), t.signal) != nil {
			return 0, plan.None, nil // a fault comes up again
		}
	}
	for i, car := range t.cars {
		// Some kernels cannot take a node's place. If the launch itself is wrong, making it alone names its task.
		if e.calls.UpdateNode(t.graph, car, r.binding.operation(&r.binding.tasks[nodes[steps[i].Index].Task], r.progress.stage)) != nil {
			return 0, plan.None, nil
		}
	}
	if err = e.calls.LaunchGraph(stream.Handle(), t.graph); err == nil {
		e.flight.reached = steps[len(t.cars)-1].Index + 1
		t.trips++
	}
	return len(t.cars), nodes[steps[0].Index].Task, stream.Device().Check(err)
}

// scrapTrain is put off, since destroying a CUDA Graph waits for running kernels.
func (s *pooledStream) scrapTrain() {
	if t := s.train.Swap(nil); t != nil {
		s.Device().ReleaseWhenIdle(0, func(c driver.Calls) error { return errors.Join(c.DestroyGraph(t.graph), c.DestroyEvent(t.signal)) })
	}
}
