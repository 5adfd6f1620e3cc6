package sched_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// mishap is something that happens at one call to the back end.
type mishap struct {
	name    string
	cause   error // that everything which fails must report
	passing bool
	strike  func(*trial) error
}

var mishaps = []mishap{
	{"error", errBoom, true, func(*trial) error { return errBoom }},
	{"out of memory", gpu.ErrOutOfMemory, true, func(*trial) error { return gpu.ErrOutOfMemory }},
	{"fault", gpu.ErrDeviceLost, false, func(*trial) error { return gpu.ErrDeviceLost }},
	{"cancel", context.Canceled, true, func(tr *trial) error {
		(*tr.cancel.Load())()
		return nil
	}},
	{"close", gpu.ErrClosed, false, func(tr *trial) error {
		tr.closing.Go(func() { assert.NoError(tr.t, tr.platform.Close()) })
		for range 20 {
			runtime.Gosched()
		}
		return nil
	}},
}

// TestAMishapAtEveryCall strikes at the n-th call of a workload that uses every feature, for every n, from the first
// allocation to the platform's Close. Polls are counted apart, since their number varies with timing.
func TestAMishapAtEveryCall(t *testing.T) {
	const pollsStruck = 15
	for _, m := range mishaps {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			n := int64(1)
			for reached := true; reached && !t.Failed(); n++ {
				t.Run(fmt.Sprint("call ", n), func(t *testing.T) { reached = try(t, m, n, false) })
			}
			assert.True(t, n > 200 || t.Failed(), "only %d calls", n)
			for n := range int64(pollsStruck) {
				t.Run(fmt.Sprint("poll ", n+1), func(t *testing.T) { assert.True(t, try(t, m, n+1, true)) })
			}
		})
	}
}

// trial is one go through the workload.
type trial struct {
	mishap
	t        *testing.T
	platform *gpu.Platform
	cancel   atomic.Pointer[context.CancelFunc]
	closing  sync.WaitGroup
	struck   atomic.Bool
	failures int
}

// do calls step, and again if that failed by a passing mishap. It reports whether the workload can go on.
func (tr *trial) do(step func(context.Context) error) bool {
	for {
		ctx, cancel := context.WithTimeout(tr.t.Context(), gputest.Patience)
		tr.cancel.Store(&cancel)
		err := step(ctx)
		if cancel(); err == nil {
			return true
		}
		require.ErrorIs(tr.t, err, tr.cause)
		if tr.failures++; !tr.passing {
			return false
		}
		require.Equal(tr.t, 1, tr.failures, "after a passing mishap, all is well")
	}
}

func try(t *testing.T, m mishap, n int64, atPoll bool) (reached bool) {
	tr := &trial{mishap: m, t: t}
	var calls, polls atomic.Int64
	backend := sim.New(sim.Devices(2), sim.Seed(uint64(n)), sim.Intercept(func(c sim.Call) error {
		isPoll := c.Name == "cuEventQuery"
		if !isPoll {
			polls.Store(0)
		} else if polls.Add(1) > 1 { // only the first after each other call counts, which spreads them over the workload
			return nil
		}
		if isPoll == atPoll && calls.Add(1) == n {
			tr.struck.Store(true)
			return m.strike(tr)
		}
		return nil
	}))
	tr.platform = must(gpu.Open(driver.WithCaps(backend, gputest.Batches(2))))
	defer tr.platform.Close()
	tr.workload()
	if err := tr.platform.Close(); err != nil {
		require.ErrorIs(t, err, m.cause)
	}
	tr.closing.Wait()
	assert.Zero(t, backend.Live())
	return calls.Load() >= n
}

// bulk is too long to be staged.
var bulk = make([]uint64, 1<<17+1)

func (tr *trial) workload() {
	d := tr.platform.Devices()
	var s *sched.Scheduler
	var w everything
	var filled *event.Event
	if !tr.do(func(ctx context.Context) (err error) {
		if s, err = sched.New(tr.platform, sched.Streams(2)); err != nil {
			return err
		}
		if err := w.allocate(d); err != nil {
			return err
		}
		stream, err := d[0].NewStream()
		if err != nil {
			return err
		}
		if err := gpu.Upload(stream, w.floats, []float32{0, 3}); err != nil {
			return errors.Join(err, stream.Synchronize(context.WithoutCancel(ctx)))
		}
		filled, err = event.Record(stream)
		return errors.Join(err, stream.Synchronize(context.WithoutCancel(ctx)), stream.Close())
	}) {
		return
	}

	g, tasks := w.graph(filled)
	if !tr.do(func(ctx context.Context) error { return s.Prepare(ctx, g) }) {
		return
	}
	for range 3 { // on streams, captured and replayed
		if !tr.do(func(ctx context.Context) error { return tr.runAndCheck(ctx, s, g, tasks, &w) }) {
			return
		}
		s.AwaitBuilds()
	}
	if tr.struck.Load() {
		return // the rest is slow, and is tried when it is the one to be struck
	}
	tr.do(func(ctx context.Context) error {
		pipeline, err := sched.NewPipeline(s, 1, func(slot *sched.Slot[[]uint32, []uint32]) (*graph.Graph, error) {
			big, err := gpu.Alloc[uint64](d[0], len(bulk))
			if err != nil {
				return nil, err
			}
			slot.Cleanup(big.Free)
			return graph.New().Then(graph.Upload(big, bulk)).Then(do("echo", func() { slot.Out = slot.In })), nil
		})
		if err != nil {
			return err
		}
		batcher := sched.NewBatcher(pipeline.Do, sched.BatchConfig{})
		out, err := batcher.Do(ctx, 7)
		assert.True(tr.t, err != nil || out == 7)
		return errors.Join(err, batcher.Close(), pipeline.Close(), w.x.Free())
	})
}

func (tr *trial) runAndCheck(ctx context.Context, s *sched.Scheduler, g *graph.Graph, tasks []*graph.Task, w *everything) error {
	r := s.Submit(ctx, g)
	futures := make([]*event.Future, len(tasks))
	for i, task := range tasks {
		futures[i] = r.Future(task)
	}
	err := gputest.Await(tr.t, r)
	for i, f := range futures {
		require.True(tr.t, f.Ready(), "task %d", i)
		if f.Err() != nil {
			require.ErrorIs(tr.t, f.Err(), tr.cause, "task %d", i)
			require.Error(tr.t, err)
		}
	}
	if err == nil {
		assert.Equal(tr.t, []uint32{(w.in[0]+1)*7 + 1 + 2*10 + 100}, w.out)
		assert.Equal(tr.t, []float32{9}, w.dot)
	}
	return err
}

// everything has the memory of a graph with every kind of task.
type everything struct {
	x, y, z, managed *gpu.Buffer[uint32]
	floats           *gpu.Buffer[float32]
	in, out          []uint32
	dot              []float32
}

func (w *everything) allocate(d []*gpu.Device) error {
	var errs [5]error
	w.x, errs[0] = gpu.Alloc[uint32](d[0], 1)
	w.y, errs[1] = gpu.AllocHost[uint32](d[0], 1)
	w.z, errs[2] = gpu.Alloc[uint32](d[1], 1)
	w.managed, errs[3] = gpu.AllocManaged[uint32](d[1], 1)
	w.floats, errs[4] = gpu.Alloc[float32](d[0], 2)
	w.in, w.out, w.dot = []uint32{0}, []uint32{0}, []float32{0}
	return errors.Join(errs[:]...)
}

func (w *everything) graph(filled *event.Event) (*graph.Graph, []*graph.Task) {
	scratch, limit, inBody := graph.NewScratch[uint32](w.x.Device()), graph.NewLimit(1), add(w.z, 10)
	var round int
	tasks := []*graph.Task{
		do("next", func() { w.in[0]++; round = 0 }).Uses(gpu.Mem(w.in)),
		late(func() *graph.Task { return graph.Upload(w.x, w.in) }, gpu.In(gpu.Mem(w.in)), w.x),
		graph.Fill(w.y, 0), add(w.x, 1).Watch().Priority(-1), mix(w.y, w.x, 0),
		allocating(scratch, new(1), func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(b, w.y) }).Uses(gpu.In(w.y)),
		reading(scratch, func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(w.x, b) }).Uses(w.x),
		graph.Copy(w.z, w.x).Limit(limit),
		graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error { return addOn(on, w.z, 1) }).Uses(w.z),
		graph.While("while", func(context.Context) (bool, error) { round++; return round <= 2, nil }, graph.Group(inBody)),
		graph.If("if", when(new(true)), graph.Group(add(w.z, 100).Limit(limit)), nil).Limit(limit),
		graph.Download(w.out, w.z),
		graph.Prefetch(w.managed, w.z.Device()),
		graph.Wait("filled", filled).Uses(w.floats),
		cublas.Dot(w.floats.Slice(0, 1), w.floats.Slice(1, 2), w.floats.Slice(1, 2)),
		graph.Download(w.dot, w.floats.Slice(0, 1)),
		// A segment of two lanes, which later has a done flag.
		do("both", func() {}).Uses(gpu.In(gpu.Mem(w.out)), gpu.In(gpu.Mem(w.dot)), w.x, w.y), add(w.x, 1), add(w.y, 1), mix(w.x, w.y, 0),
		// And one that is launched in a batch.
		do("row", func() {}).Uses(w.x), add(w.x, 1), add(w.x, 1),
	}
	g := graph.New()
	for _, task := range tasks {
		g.Add(task)
	}
	return g, append(tasks, inBody)
}
