package replay

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/streams"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// rig is a manager on a simulated device. Nothing runs there: the tests only say that runs have ended.
type rig struct {
	*Manager
	t        *testing.T
	platform *gpu.Platform
	backend  *sim.Backend
}

func newRig(t *testing.T, opts ...sim.Option) *rig {
	t.Helper()
	p, backend := gputest.Sim(t, opts...)
	m := NewManager([]*streams.Pool{streams.NewPool((*core.Device)(p.Devices()[0]), 16)}, DefaultConfig())
	t.Cleanup(func() {
		m.Stop()
		assert.NoError(t, m.Close())
	})
	return &rig{m, t, p, backend}
}

func (r *rig) cache(g *graph.Graph) *Cache { return r.NewCache(gputest.Operations(r.t, r.platform, g)) }

func (r *rig) prepared(g *graph.Graph) *Version {
	c := r.cache(g)
	r.t.Cleanup(func() { runtime.KeepAlive(c) })
	require.NoError(r.t, c.Prepare(r.t.Context()))
	return c.BeginRun()
}

// succeed stands for a run.
func (r *rig) succeed(c *Cache) {
	c.BeginRun()
	c.RunSucceeded(func(int) time.Duration { return time.Microsecond })
	r.Wait()
}

func (r *rig) awaitGraphs(n int) {
	gputest.Eventually(r.t, "the device graphs are released", func() bool {
		runtime.GC()
		x, err := gpu.Alloc[byte](r.platform.Devices()[0], 1) // the simulator reaps only when it is used
		require.NoError(r.t, errors.Join(err, x.Free()))
		return r.backend.Live().Graphs == n
	})
}

func TestAFailedBuildIsTriedAgainAfterMoreAndMoreRuns(t *testing.T) {
	var runs int
	var builtAfter []int
	r := newRig(t, sim.Intercept(func(c sim.Call) error {
		if c.Name != "cuGraphInstantiateWithFlags" {
			return nil
		}
		if builtAfter = append(builtAfter, runs); len(builtAfter) < 3 {
			return gpu.ErrOutOfMemory
		}
		return nil
	}))
	c := r.cache(gputest.SideBySide(2))
	for runs = 1; runs <= 100; runs++ {
		r.succeed(c)
	}
	assert.Equal(t, []int{3, 11, 27}, builtAfter)
	assert.Empty(t, c.Explain(c.BeginRun(), 0))
}

func TestWhatCannotBeReplayedIsSetApartOnlyIfThatPays(t *testing.T) {
	r := newRig(t)
	for kernels, want := range map[int][]bool{nodesPerSplit - 1: {false}, nodesPerSplit: {true, false}} {
		v := r.prepared(gputest.Chain(kernels, gputest.Empty).Then(graph.GPU("closure", func(context.Context, *gpu.Stream) error { return nil })))
		var got []bool
		for i := range v.Program.Segments {
			got = append(got, v.segments[i].graph != nil)
		}
		assert.Equal(t, want, got)
	}
}

func TestDeviceGraphsGoWithTheirCacheOrTheManager(t *testing.T) {
	r := newRig(t)
	r.prepared(gputest.SideBySide(2))
	dropped := r.cache(gputest.SideBySide(2))
	require.NoError(t, dropped.Prepare(t.Context()))
	require.Equal(t, 2, r.backend.Live().Graphs)
	runtime.KeepAlive(dropped)
	r.awaitGraphs(1)

	r.Stop()
	require.NoError(t, r.Close())
	r.awaitGraphs(0)
	require.ErrorIs(t, r.cache(gputest.SideBySide(2)).Prepare(t.Context()), core.ErrClosed)
}

func TestTheTunerKeepsTheFastestLayout(t *testing.T) {
	const us = time.Microsecond
	for name, c := range map[string]struct {
		times map[int]time.Duration // by lanes; all of them must be tried, and no others
		best  int
	}{
		"each is better":                {map[int]time.Duration{0: 100 * us, 32: 90 * us, 16: 80 * us, 8: 70 * us, 4: 60 * us}, 4},
		"it stops once they get worse":  {map[int]time.Duration{0: 100 * us, 32: 50 * us, 16: 70 * us}, 32},
		"a gain of 1% is noise":         {map[int]time.Duration{0: 100 * us, 32: 99 * us, 16: 99 * us, 8: 99 * us, 4: 99 * us}, 0},
		"long operations are not tuned": {map[int]time.Duration{0: 64 * 11 * us}, 0},
	} {
		r := newRig(t)
		v, tried := r.prepared(gputest.SideBySide(64)), map[int]time.Duration{}
		for range 40 {
			if g, timed := v.segments[0].tuner.choose(c.times[c.best]); timed {
				tried[g.Lanes] = c.times[g.Lanes]
				v.Timed(0, c.times[g.Lanes])
			}
			r.Wait()
		}
		assert.Equal(t, c.times, tried, name)
		assert.Equal(t, c.best, v.Layout(0).Lanes, name)
		r.awaitGraphs(1 + min(c.best, 1))
	}
}

func TestWideGraphsAreNarrowedWhileOthersExist(t *testing.T) {
	r := newRig(t)
	var lanes []int
	var caches []*Cache
	for range 6 {
		c := r.cache(gputest.SideBySide(maxWidth))
		require.NoError(t, c.Prepare(t.Context()))
		lanes, caches = append(lanes, c.BeginRun().Layout(0).Lanes), append(caches, c)
	}
	assert.Equal(t, []int{0, 0, 0, 0, 256, 256}, lanes)
	runtime.KeepAlive(caches)
	r.awaitGraphs(0)
	assert.Zero(t, r.prepared(gputest.SideBySide(maxWidth)).Layout(0).Lanes, "those that were dropped no longer count")

	assert.Equal(t, 32, initialLanes(100, 100_000))
	assert.Equal(t, minWidth, initialLanes(100, 1<<30))
	assert.Zero(t, initialLanes(minWidth, 1<<30))
}
