package sched_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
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

// runUntilFlagged runs g until its next run will end by a done flag, if it has one.
func runUntilFlagged(t *testing.T, s *sched.Scheduler, g *graph.Graph) (runs int) {
	t.Helper()
	runs = runUntilReplayed(t, s, g)
	require.NoError(t, run(t, s, g)) // the first replay has an event, since nobody knows how long it takes
	return runs + 1
}

func TestOnlyAFewSmallKernelsEndWithADoneFlag(t *testing.T) {
	eachCounted(t, gputest.SameCaps, func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
		x, y := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
		large := graph.Launch(gputest.Spin, gpu.Dims{Grid: [3]int{256}, Block: [3]int{1}}, time.Duration(0))
		first := add(x, 1)
		for name, c := range map[string]struct {
			*graph.Graph
			flags int64
		}{
			"a kernel":            {graph.Group(add(x, 1)), 1},
			"a join":              {graph.New().Then(add(x, 1), graph.Fill(y, 1)).Then(mix(x, y, 0)), 1},
			"around a host task":  {graph.New().Then(add(x, 1)).Then(do("hop", func() {})).Then(add(x, 1)), 2},
			"two ends":            {graph.Group(add(x, 1), add(y, 1)), 0},
			"a copy last":         {graph.New().Add(add(x, 1), graph.Copy(y, x)), 0},
			"a watched task":      {graph.New().Add(add(x, 1).Watch(), add(x, 1)), 0},
			"a large kernel":      {graph.New().Then(large).Then(add(x, 1)), 0},
			"a long chain":        {chain(40, emptyKernel), 0},
			"a segment waits too": {graph.New().Add(first, do("aside", func() {}).Uses(y), graph.Copy(y, x).After(first)), 0},
		} {
			runUntilFlagged(t, s, c.Graph)
			most := int64(0)
			for range 5 { // a segment that was slow in its last run gets an event
				launches, records := counts.GraphLaunches.Load(), counts.Records.Load()
				require.NoError(t, run(t, s, c.Graph))
				most = max(most, counts.GraphLaunches.Load()-launches-(counts.Records.Load()-records))
			}
			assert.Equal(t, c.flags, most, name)
		}
	})
}

func TestAReplayWithADoneFlagIsOneCall(t *testing.T) {
	p, backend := gputest.Sim(t, sim.KeepLog())
	s, g := newScheduler(t, p), chain(5, emptyKernel)
	runUntilFlagged(t, s, g)
	assert.Equal(t, map[string]int{"cuGraphLaunch": 1}, callsDuring(backend, func() { require.NoError(t, run(t, s, g)) }))
}

func TestADoneFlagIsNeverEarly(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate := gputest.NewGate(t, d)
		g := graph.Group(graph.Launch(gate.Launch()))
		gate.Open()
		runUntilFlagged(t, s, g)
		gate.Shut()
		r := s.Submit(t.Context(), g)
		gate.AwaitEntry(t)
		gputest.Pending(t, r)
		gate.Open()
		require.NoError(t, gputest.Await(t, r))
		assert.True(t, gate.Left())
	})
}

func TestAllThatWasWrittenIsThereWhenADoneFlagIsSet(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		words, rounds := 1<<15, 500
		if d.Simulated() {
			words, rounds = 1<<8, 30
		}
		var callers errgroup.Group
		var starts []func() error
		for range 16 {
			x, copied, added := gputest.Zeros(t, d, words), must(gpu.AllocHost[uint32](d, words)), must(gpu.AllocHost[uint32](d, words))
			clear(added.Data())
			g := graph.New().Then(add(x, 1)).Then(graph.Copy(copied, x)).Then(add(added, 1))
			runs := uint32(runUntilFlagged(t, s, g))
			starts = append(starts, func() error {
				for range rounds {
					if err := s.Run(t.Context(), g); err != nil {
						return err
					}
					runs++
					for i := words - 1; i >= 0; i -= 16 {
						if a, c := added.Data()[i], copied.Data()[i]; a != runs || c != runs {
							return fmt.Errorf("word %d is %d and %d after run %d", i, a, c, runs)
						}
					}
				}
				return nil
			})
		}
		require.NoError(t, starts[0](), "alone, when the caller spins")
		for _, start := range starts {
			callers.Go(start)
		}
		require.NoError(t, callers.Wait())
	})
}

func TestAnIllegalAddressEndsTheWaitForADoneFlag(t *testing.T) { checkFaultBeforeFlag(t, 1) }

func TestADeviceAssertEndsTheWaitForADoneFlag(t *testing.T) { checkFaultBeforeFlag(t, 2) }

func checkFaultBeforeFlag(t *testing.T, way uint32) {
	gputest.Isolated(t, func(t *testing.T, p *gpu.Platform) {
		s, how := newScheduler(t, p), must(gpu.AllocHost[uint32](p.Devices()[0], 1))
		how.Data()[0] = 0
		g := graph.Group(graph.Launch(gputest.Trip, gputest.One, gpu.In(how), uintptr(0)))
		runUntilFlagged(t, s, g)
		how.Data()[0] = way
		err := run(t, s, g)
		require.ErrorIs(t, err, gpu.ErrDeviceLost)
		require.ErrorContains(t, err, `tasks in flight: "trip"`)
	})
}

func TestQueuedLaunchesEachHaveTheirOwnEnd(t *testing.T) { synctest.Test(t, checkQueuedLaunches) }

func checkQueuedLaunches(t *testing.T) {
	var launches atomic.Int32
	launches.Store(-1000)
	entered, release := make(chan struct{}), make(chan struct{})
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Name != "cuGraphLaunch" {
			return nil
		}
		switch launches.Add(1) {
		case 1, 4:
			entered <- struct{}{}
			<-release
		case 3:
			return errBoom
		}
		return nil
	}))
	s := newScheduler(t, p)
	var graphs []*graph.Graph
	var counts []*gpu.Buffer[uint32]
	for range 5 {
		x := gputest.Zeros(t, p.Devices()[0], 1)
		g := graph.Group(add(x, 1))
		require.Equal(t, 4, runUntilFlagged(t, s, g))
		graphs, counts = append(graphs, g), append(counts, x)
	}
	launches.Store(0)

	var holder errgroup.Group
	holder.Go(func() error { return s.Run(t.Context(), graphs[0]) })
	gputest.Receive(t, entered)
	ctx, cancel := context.WithCancel(t.Context())
	quick, failed, held := s.Submit(t.Context(), graphs[1]), s.Submit(t.Context(), graphs[2]), s.Submit(t.Context(), graphs[3])
	cancelled := s.Submit(ctx, graphs[4])
	cancel()
	assert.EqualValues(t, 1, launches.Load(), "the others are left to the first")
	release <- struct{}{}
	gputest.Receive(t, entered)

	assert.NoError(t, holder.Wait())
	assert.NoError(t, gputest.Await(t, quick), "a launch that blocks holds up none before it")
	assert.ErrorIs(t, gputest.Await(t, failed), errBoom)
	close(release)
	require.NoError(t, gputest.Await(t, held))
	require.ErrorIs(t, gputest.Await(t, cancelled), context.Canceled)
	for i, want := range []uint32{5, 5, 4, 5, 4} {
		assert.Equal(t, []uint32{want}, gputest.Read(t, counts[i]), "graph %d", i)
	}
}

// The kernel that has set a flag may still be running when Done closes.
func TestADoneFlagKeepsNeitherMemoryNorTheDevice(t *testing.T) {
	for seed := range uint64(300) {
		p, backend := gputest.Sim(t, sim.Seed(seed))
		s, d, g := newScheduler(t, p), p.Devices()[0], graph.Group(emptyKernel())
		runUntilFlagged(t, s, g)
		before, managed := backend.Live().Allocations, must(gpu.AllocManaged[byte](d, 1))
		require.NoError(t, s.Run(t.Context(), g))
		require.NoError(t, managed.Free())
		gputest.Eventually(t, "the memory is released", func() bool { return backend.Live().Allocations == before })

		require.NoError(t, s.Run(t.Context(), g))
		require.NoError(t, s.Close())
		require.NoError(t, d.Reset())
		require.NoError(t, p.Close())
	}
}
