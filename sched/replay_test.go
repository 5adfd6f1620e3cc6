package sched_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// callsDuring counts the calls to the back end that fn leads to, by name.
func callsDuring(backend *sim.Backend, fn func()) map[string]int {
	before := len(backend.Log())
	fn()
	counts := map[string]int{}
	for _, c := range backend.Log()[before:] {
		counts[c.Name]++
	}
	delete(counts, "cuEventQuery")
	return counts
}

func TestAReplayIsOneLaunchAndOneRecord(t *testing.T) {
	p, backend := gputest.Sim(t, sim.KeepLog())
	s, x := newScheduler(t, p), gputest.Zeros(t, p.Devices()[0], 1)
	g := graph.New().Then(graph.Upload(x, []uint32{1})).Then(chain(50, func() *graph.Task { return add(x, 1) }))
	runUntilReplayed(t, s, g)
	calls := callsDuring(backend, func() { require.NoError(t, run(t, s, g)) })
	delete(calls, "cuEventCreate")
	assert.Equal(t, map[string]int{"cuGraphLaunch": 1, "cuEventRecord": 1}, calls)
	assert.Equal(t, []uint32{51}, gputest.Read(t, x))
}

func TestKernelsAroundAClosureAreReplayedAndItIsNot(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, calls := gputest.Zeros(t, d, 1), uint32(0)
		adds := func() *graph.Graph { return chain(20, func() *graph.Task { return add(x, 1) }) }
		g := graph.New().Then(adds()).Then(graph.GPU("reset", func(_ context.Context, on *gpu.Stream) error {
			calls++
			return gpu.Fill(on, x, 100*calls)
		}).Uses(x)).Then(adds())
		runs := runUntilReplayed(t, s, g)
		require.NoError(t, run(t, s, g))
		assert.Equal(t, 2, replayed(t, s, g))
		assert.Equal(t, []uint32{100*uint32(runs+1) + 20}, gputest.Read(t, x))
	})
}

func TestAReplaySurvivesAllocationElsewhere(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		type wide struct{ a, b, c uint32 }
		x, err := gpu.Alloc[wide](d, 100)
		require.NoError(t, err)
		got := make([]wide, 100)
		g := graph.New().Add(graph.Fill(x, wide{1, 2, 3}), graph.Download(got, x))
		runUntilReplayed(t, s, g)
		before := s.Stats().Devices[0].DeviceBytes
		for i := range 1000 {
			scratch, err := gpu.Alloc[byte](d, 1+i*97)
			require.NoError(t, err)
			clear(got)
			r := s.Submit(t.Context(), g)
			require.NoError(t, scratch.Free())
			require.NoError(t, r.Wait(t.Context()))
			require.Equal(t, wide{1, 2, 3}, got[i%100])
			require.Equal(t, before, s.Stats().Devices[0].DeviceBytes, "memory is flat")
		}
		require.NoError(t, x.Free())
	})
}

func TestEdgesBetweenDevicesAreStreamWaits(t *testing.T) {
	p, backend := gputest.Sim(t, sim.Devices(2), sim.KeepLog())
	s, d := newScheduler(t, p, sched.Replay(false)), p.Devices()
	gate := gputest.NewGate(t, d[0])
	g := graph.New().Then(graph.Launch(gate.Launch())).Then(emptyKernel().On(d[1])).Then(emptyKernel().On(d[0]))
	calls := callsDuring(backend, func() {
		r := s.Submit(t.Context(), g)
		// All three are enqueued while the first still runs, so no edge passes through the host.
		gputest.Eventually(t, "all is enqueued", func() bool {
			launches := 0
			for _, c := range backend.Log() {
				if c.Name == "cuLaunchKernel" {
					launches++
				}
			}
			return launches == 3
		})
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, gputest.Await(t, r))
	})
	assert.Equal(t, 2, calls["cuStreamWaitEvent"])
}

func TestPrefetchIsATask(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, err := gpu.AllocManaged[uint32](d, 1<<16)
		require.NoError(t, err)
		clear(x.Data())
		at := func(want *gpu.Device) *graph.Task {
			return graph.Host("check", func(context.Context) error {
				got, err := x.Location()
				assert.Same(t, want, got)
				return err
			})
		}
		g := graph.New().Then(graph.Prefetch(x, d)).Then(at(d)).Then(add(x, 1)).Then(graph.Prefetch(x, nil)).Then(at(nil))
		for range 6 {
			require.NoError(t, run(t, s, g))
		}
		assert.EqualValues(t, 6, x.Data()[1<<15])
	})
}

func TestPollingAReplayedChainAsksOnlyAboutItsNextTask(t *testing.T) {
	const n = 200
	p, backend := gputest.Sim(t, sim.KeepLog())
	s, g := newScheduler(t, p), chain(n, func() *graph.Task { return emptyKernel().Watch() })
	runUntilReplayed(t, s, g)
	before := len(backend.Log())
	require.NoError(t, run(t, s, g))
	assert.Less(t, len(backend.Log())-before, 5*n)
}

func TestBuildingIsDelayedForLongKernelsAndNotForLongGraphs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s := newScheduler(t, p)
		assert.Equal(t, 3, runUntilReplayed(t, s, chain(100, func() *graph.Task { return spin("short", time.Millisecond) })))
		assert.Equal(t, 8, runUntilReplayed(t, s, graph.Group(spin("long", time.Second))), "by five seconds")
	})
}
