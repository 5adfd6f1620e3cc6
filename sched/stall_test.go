package sched_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// On CUDA, a call that stalled would wait for the gate, which opens only when the other runs have ended.
func TestFreesAndDroppedGraphsHoldUpNoLaunchBehindALongKernel(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate, x := gputest.NewGate(t, d), gputest.Zeros(t, d, 1)
		replayed, collected := graph.Group(add(x, 1)), make(chan struct{})
		runs := runUntilReplayed(t, s, replayed)
		dropped := graph.New().Then(emptyKernel()).Then(replayable(func(*gpu.Stream) error { return nil }))
		runUntilReplayed(t, s, dropped)
		runtime.AddCleanup(dropped, func(c chan struct{}) { close(c) }, collected)
		buffers := []*gpu.Buffer[byte]{
			must(gpu.Alloc[byte](d, 64<<20)), must(gpu.AllocManaged[byte](d, 1<<20)), must(gpu.AllocHost[byte](d, 1<<20)),
		}
		if !d.Simulated() {
			buffers = append(buffers, must(gpu.AllocHost[byte](d, 300<<20)), must(gpu.Alloc[byte](d, 3<<30))) // more than is cached
		}

		long := s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch())))
		gate.AwaitEntry(t)
		runtime.KeepAlive(dropped)
		warming := graph.Group(add(x, 1)) // whose build must wait too
		for start := time.Now(); len(buffers) > 0 || time.Since(start) < 500*time.Millisecond; runs += 3 {
			if len(buffers) > 0 {
				require.NoError(t, buffers[0].Free())
				buffers = buffers[1:]
			}
			runtime.GC()
			require.NoError(t, must(gpu.Alloc[byte](d, 1<<20)).Free())
			for _, g := range []*graph.Graph{replayed, warming, graph.Group(add(x, 1))} {
				require.NoError(t, run(t, s, g))
			}
		}
		gputest.Receive(t, collected)
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, gputest.Await(t, long))
		assert.Equal(t, []uint32{uint32(runs)}, gputest.Read(t, x))
	})
}

func TestDeferredReleasesAreBoundedAndReclaimed(t *testing.T) {
	p, backend := gputest.Sim(t, sim.Memory(1<<20))
	s, d := newScheduler(t, p), p.Devices()[0]
	gate := gputest.NewGate(t, d)
	s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	for range 10 {
		b, err := gpu.AllocManaged[byte](d, 600<<10)
		require.NoError(t, err, "the last one's room is reclaimed")
		require.NoError(t, b.Free())
	}
	for range 10_000 {
		require.NoError(t, must(gpu.AllocManaged[byte](d, 1)).Free())
	}
	gputest.Eventually(t, "at most 4,096 releases wait", func() bool { return backend.Live().Allocations <= 4096+1 })
	assert.False(t, gate.Left())
}

func TestGraphsShareTheirCapturesStreamsWhichGoWithTheLast(t *testing.T) {
	const graphs, pooled = 100, 2
	workspace := gpu.NewStreamLocal(func(*gpu.Stream) (int, error) { return 0, nil }, func(int) error { return nil })
	for waiting, closure := range map[int]func(*gpu.Stream) error{
		0: func(*gpu.Stream) error { return nil },
		1: func(on *gpu.Stream) error { return workspace.With(on, func(int) error { return nil }) },
	} {
		p, backend := gputest.Sim(t)
		s, gate := newScheduler(t, p, sched.Streams(pooled)), gputest.NewGate(t, p.Devices()[0])
		dropped := make([]*graph.Graph, graphs)
		for i := range dropped {
			dropped[i] = graph.Group(replayable(closure))
			runUntilReplayed(t, s, dropped[i])
		}
		s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch())))
		gate.AwaitEntry(t)
		require.Equal(t, pooled+1, backend.Live().Streams)
		clear(dropped)
		gputest.Eventually(t, "the captures' streams are released", func() bool {
			runtime.GC()
			require.NoError(t, must(gpu.Alloc[byte](p.Devices()[0], 1)).Free()) // the simulator reaps only when it is used
			return backend.Live().Streams <= pooled+waiting
		})
		assert.False(t, gate.Left())
		gate.Open()
	}
}

func TestDroppedGraphsCountTowardsTheDeferredBytes(t *testing.T) {
	p, backend := gputest.SimWith(t, func(c *driver.Caps) { c.GraphNodeBytes = 1 << 20 })
	s, gate := newScheduler(t, p), gputest.NewGate(t, p.Devices()[0])
	dropped := make([]*graph.Graph, 5)
	for i := range dropped {
		dropped[i] = chain(400, emptyKernel)
		runUntilReplayed(t, s, dropped[i])
	}
	s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	require.Equal(t, len(dropped), backend.Live().Graphs)
	clear(dropped)
	gputest.Eventually(t, "at most 1 GiB waits", func() bool {
		runtime.GC()
		require.NoError(t, must(gpu.Alloc[byte](p.Devices()[0], 1)).Free()) // the simulator reaps only when it is used
		return backend.Live().Graphs <= 2
	})
	assert.False(t, gate.Left())
}

func TestNoTimerIsInThePathOfARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, g, start := newScheduler(t, p), graph.Group(emptyKernel()), time.Now()
		for range 1000 {
			require.NoError(t, s.Run(t.Context(), g))
		}
		assert.Zero(t, time.Since(start))
	})
}

func TestProcessesAreStartedDuringGPUWork(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, runs := gputest.Zeros(t, d, 1), uint32(0)
		g, done := graph.New().Then(add(x, 1)).Then(graph.Download([]uint32{0}, x)), make(chan struct{})
		var children errgroup.Group
		children.Go(func() (err error) {
			defer close(done)
			for i := 0; i < 3 && err == nil; i++ { // each opens the back end too
				err = exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^ExampleRun_Future$").Run()
			}
			return err
		})
		for running := true; running; runs++ {
			require.NoError(t, run(t, s, g))
			select {
			case <-done:
				running = false
			default:
			}
		}
		require.NoError(t, children.Wait())
		assert.Equal(t, []uint32{runs}, gputest.Read(t, x))
	})
}
