package sched_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// batchLength is that of CUDA.
const batchLength = 16

// buildChainGraphs runs chains until some are launched in batches, and returns how many graphs have been launched by then.
func buildChainGraphs(t *testing.T, s *sched.Scheduler, counts *gputest.Counts) int64 {
	before := counts.GraphLaunches.Load()
	gputest.Eventually(t, "there are batches", func() bool {
		require.NoError(t, run(t, s, chain(100, emptyKernel)))
		return counts.GraphLaunches.Load() > before
	})
	return counts.GraphLaunches.Load()
}

func TestAChainIsLaunchedInBatchesInItsFirstRun(t *testing.T) {
	const batches, rest = 20, 5
	for name, c := range map[string]struct {
		opts    []sched.Option
		traced  bool
		batches int
	}{
		"by default":    {batches: batches},
		"Replay(false)": {opts: []sched.Option{sched.Replay(false)}},
		"traced":        {traced: true},
	} {
		t.Run(name, func(t *testing.T) {
			p, backend := gputest.SimWith(t, gputest.Batches(batchLength), sim.KeepLog())
			s, g, ctx := newScheduler(t, p, c.opts...), newStencil(t, p.Devices()[0], 1, batches*batchLength+rest), t.Context()
			g.Add(graph.Fill(gputest.Zeros(t, p.Devices()[0], 1), 1)) // on a second lane
			if c.traced {
				ctx = sched.WithTrace(ctx, new(sched.Trace))
			}
			var r *sched.Run
			calls := callsDuring(backend, func() {
				r = s.Submit(ctx, g.Graph)
				require.NoError(t, gputest.Await(t, r))
			})
			assert.Equal(t, c.batches, calls["cuGraphLaunch"])
			assert.Equal(t, len(g.tasks)-c.batches*batchLength, calls["cuLaunchKernel"])
			g.check(t, r, make([]uint32, 2))
		})
	}
}

func TestRunsThatShareAStreamShareItsChainGraph(t *testing.T) {
	eachCounted(t, gputest.Batches(batchLength), func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
		before := buildChainGraphs(t, s, counts)
		var group errgroup.Group
		for caller := range 8 {
			x := gputest.Zeros(t, d, 2)
			group.Go(func() error {
				model, got := make([]uint32, 2), make([]uint32, 2)
				for round := range 10 {
					g := graph.New()
					for i := range 40 + caller + round {
						salt, to := rand.Uint32(), i%2
						g.Then(mix(x.Slice(to, to+1), x.Slice(1-to, 2-to), salt))
						gputest.MixOnHost(1, salt, model[1-to:], model[to:])
					}
					if err := s.Run(t.Context(), g.Then(graph.Download(got, x))); err != nil {
						return err
					}
					assert.Equal(t, model, got)
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		assert.Greater(t, counts.GraphLaunches.Load(), before)
	}, sched.Streams(2))
}

// On CUDA, a call that stalled would wait for the gate, which opens only when the other runs have ended.
func TestBatchesHoldUpNoLaunchBehindALongKernel(t *testing.T) {
	eachCounted(t, gputest.Batches(batchLength), func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
		gate, x, y := gputest.NewGate(t, d), gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
		adding := func(n int, to *gpu.Buffer[uint32]) *graph.Graph {
			return chain(n, func() *graph.Task { return add(to, 1) })
		}
		own := gputest.Stream(t, d)
		require.NoError(t, own.Launch(gate.Launch()))
		gate.AwaitEntry(t)
		require.NoError(t, run(t, s, adding(100, x)))
		assert.Zero(t, counts.GraphsBuilt.Load(), "none is made while a kernel runs")
		gate.Open()
		require.NoError(t, own.Synchronize(t.Context()))
		buildChainGraphs(t, s, counts)

		gate.Shut()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		long := s.Submit(ctx, graph.New().Then(graph.Launch(gate.Launch())).Then(adding(40_000, y))) // more than a stream takes
		gate.AwaitEntry(t)
		added := uint32(100)
		for start := time.Now(); time.Since(start) < 300*time.Millisecond; added += 100 {
			require.NoError(t, run(t, s, adding(100, x)))
		}
		assert.False(t, gate.Left())
		cancel()
		gate.Open()
		require.ErrorIs(t, gputest.Await(t, long), context.Canceled)
		assert.Equal(t, []uint32{added}, gputest.Read(t, x))
		assert.Less(t, gputest.Read(t, y)[0], uint32(500), "so many were past cancelling")
	})
}

func TestNoMoreChainGraphsAreBuiltOnceAKernelHasStarted(t *testing.T) {
	var launch func() error
	p, backend := gputest.SimWith(t, gputest.Batches(batchLength), sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuGraphInstantiateWithFlags" {
			return launch()
		}
		return nil
	}))
	gate, own := gputest.NewGate(t, p.Devices()[0]), gputest.Stream(t, p.Devices()[0])
	launch = func() error { return own.Launch(gate.Launch()) }
	require.NoError(t, run(t, newScheduler(t, p), chain(100, emptyKernel)))
	assert.Equal(t, 1, backend.Live().Graphs)
}

func TestSubmitBuildsNoChainGraph(t *testing.T) {
	p, backend := gputest.SimWith(t, gputest.Batches(batchLength))
	s, g := newScheduler(t, p), chain(batchLength+2, emptyKernel)
	gate, own := gputest.NewGate(t, p.Devices()[0]), gputest.Stream(t, p.Devices()[0])
	require.NoError(t, own.Launch(gate.Launch()))
	require.NoError(t, run(t, s, g)) // a first run is always handed to another goroutine
	gate.Open()
	require.NoError(t, own.Synchronize(t.Context()))
	gputest.Pending(t) // for longer than it takes to try again
	require.NoError(t, run(t, s, g))
	assert.Zero(t, backend.Live().Graphs)
}

func TestTheFuturesOfAStoppedBatchSayWhatHasRun(t *testing.T) {
	for _, failing := range []bool{true, false} {
		for n := int32(1); n <= 25; n++ {
			ctx, cancel := context.WithCancel(t.Context())
			var left atomic.Int32
			var struck atomic.Value
			p, _ := gputest.SimWith(t, gputest.Batches(4), sim.Seed(uint64(n)), sim.Intercept(func(c sim.Call) error {
				if !strings.HasPrefix(c.Name, "cuGraph") || left.Add(-1) != 0 {
					return nil
				}
				if struck.Store(c.Name); failing {
					return errBoom
				}
				cancel()
				return nil
			}))
			s, g, model := newScheduler(t, p, sched.Streams(1)), newStencil(t, p.Devices()[0], 1, 30), make([]uint32, 2)
			left.Store(n)
			r := s.Submit(ctx, g.Graph)
			switch err := gputest.Await(t, r); {
			case !failing:
				require.ErrorIs(t, err, context.Canceled)
				require.ErrorIs(t, r.Future(g.tasks[24]).Err(), sched.ErrSkipped, "it is two batches later, at least")
			case struck.Load() == "cuGraphLaunch":
				require.ErrorIs(t, err, errBoom)
			default:
				require.NoError(t, err, "after a failed %s the launches go one by one", struck.Load())
			}
			g.check(t, r, model)

			r = s.Submit(t.Context(), g.Graph)
			require.NoError(t, gputest.Await(t, r))
			g.check(t, r, model)
			cancel()
			assert.NoError(t, p.Close())
		}
	}
}

func TestBatchesWorkAfterUrgentStreamsCouldNotBeMade(t *testing.T) {
	var fail atomic.Bool
	p, _ := gputest.SimWith(t, gputest.Batches(16), sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuStreamCreateWithPriority" && fail.Swap(false) {
			return gpu.ErrOutOfMemory
		}
		return nil
	}))
	s, urgent := newScheduler(t, p), chain(64, func() *graph.Task { return emptyKernel().Priority(-1) })
	require.NoError(t, run(t, s, graph.Group(emptyKernel())))
	fail.Store(true)
	require.ErrorIs(t, run(t, s, urgent), gpu.ErrOutOfMemory)
	require.NoError(t, run(t, s, graph.Group(emptyKernel())))
	require.NoError(t, run(t, s, urgent))
	assert.Equal(t, 16, s.Stats().Devices[0].Streams)
}
