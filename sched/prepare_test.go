package sched_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestPrepareRunsNothingAndTheFirstRunIsAReplay(t *testing.T) {
	eachCounted(t, gputest.SameCaps, func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
		x, in, out, calls := gputest.Zeros(t, d, 1), []uint32{5}, []uint32{0}, 0
		g := graph.New().Add(graph.Upload(x, in), add(x, 1), do("host", func() { calls++ }).Uses(x),
			graph.If("if", when(new(true)), graph.Group(add(x, 10)), nil), add(x, 100), graph.Download(out, x))
		for range 2 {
			require.NoError(t, s.Prepare(t.Context(), g))
			assert.EqualValues(t, 3, counts.GraphsBuilt.Load())
		}
		assert.Zero(t, calls)
		assert.Equal(t, []uint32{0}, gputest.Read(t, x))
		assert.Zero(t, s.Stats().Succeeded, "it is no run")

		assert.Equal(t, 3, replaysIn(t, s, g))
		assert.Equal(t, []uint32{116}, out)
	})
}

func TestPrepareShortensTheWarmUpOfFunctions(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		for reason, task := range map[string]*graph.Task{
			"captured in its next run": replayable(func(on *gpu.Stream) error { return addOn(on, x, 1) }, x),
			"must run, to show":        late(func() *graph.Task { return add(x, 1) }, x),
		} {
			g, before := graph.New().Add(add(x, 1), task), gputest.Read(t, x)[0]
			require.NoError(t, s.Prepare(t.Context(), g))
			assert.Contains(t, must(s.Plan(g)).Segments()[0].Reason, reason)
			assert.Equal(t, 1, runUntilReplayed(t, s, g), reason)
			assert.Equal(t, 1, replaysIn(t, s, g))
			assert.Equal(t, []uint32{before + 4}, gputest.Read(t, x))
		}
	})
}

func TestPrepareReportsWhatARunWould(t *testing.T) {
	var broken bool
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if broken && c.Name == "cuGraphInstantiateWithFlags" {
			return errBoom
		}
		return nil
	}))
	s, freed := newScheduler(t, p), gputest.Zeros(t, p.Devices()[0], 1)
	require.NoError(t, freed.Free())
	for name, g := range map[string]*graph.Graph{
		"nil": nil, "freed": graph.Group(add(freed, 1)), "no code": graph.Group(graph.Launch(&gpu.Kernel{Name: "absent"}, gputest.One)),
	} {
		err := s.Prepare(t.Context(), g)
		require.Error(t, err, name)
		require.EqualError(t, run(t, s, g), err.Error(), name)
	}
	require.ErrorContains(t, s.Prepare(nil, graph.New()), "context is nil") //nolint:staticcheck // that is the test

	g := graph.Group(emptyKernel())
	broken = true
	require.ErrorIs(t, s.Prepare(t.Context(), g), errBoom)
	assert.Contains(t, must(s.Plan(g)).Segments()[0].Reason, "building failed")
	broken = false
	require.NoError(t, s.Prepare(t.Context(), g))
	assert.Equal(t, 1, replaysIn(t, s, g))

	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Prepare(t.Context(), g), gpu.ErrClosed)
}

func TestPrepareWaitsForEarlierRunsUnlessItsContextEnds(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		blocked := newBlocker(t)
		g := graph.New().Then(blocked.Task).Then(emptyKernel())
		first := s.Submit(t.Context(), g)
		ctx, cancel := context.WithCancel(t.Context())
		impatient := inBackground(func() error { return s.Prepare(ctx, g) })
		patient := inBackground(func() error { return s.Prepare(t.Context(), g) })
		gputest.Pending(t, impatient, patient)
		cancel()
		require.ErrorIs(t, gputest.Await(t, impatient), context.Canceled)
		close(blocked.release)
		require.NoError(t, gputest.Await(t, patient))
		assert.True(t, first.Ready())
		assert.Equal(t, 1, replaysIn(t, s, g))
	})
}

func TestAPlanSaysWhyASegmentIsNotReplayed(t *testing.T) {
	closure := func() *graph.Task { return graph.GPU("mine", func(context.Context, *gpu.Stream) error { return nil }) }
	for _, c := range []struct {
		reason string
		task   func(x *gpu.Buffer[uint32]) *graph.Task
		caps   func(*driver.Caps)
		opts   []sched.Option
	}{
		{reason: `task "mine" is a GPU closure that is not marked Replayable`, task: func(*gpu.Buffer[uint32]) *graph.Task { return closure() }},
		{reason: "is a prefetch", task: func(x *gpu.Buffer[uint32]) *graph.Task { return graph.Prefetch(x, nil) }},
		{reason: "a single copy", task: func(x *gpu.Buffer[uint32]) *graph.Task { return graph.Fill(x, 1) }},
		{reason: "could not be captured: ", task: func(*gpu.Buffer[uint32]) *graph.Task {
			return replayable(func(on *gpu.Stream) error { return on.Synchronize(t.Context()) })
		}},
		{reason: "cannot capture", task: func(*gpu.Buffer[uint32]) *graph.Task { return closure().Replayable() }, caps: func(c *driver.Caps) { c.Capture = false }},
		{reason: "has no CUDA Graphs", caps: func(c *driver.Caps) { c.Graphs = false }},
		{reason: "Replay(false)", opts: []sched.Option{sched.Replay(false)}},
	} {
		if c.caps == nil {
			c.caps = gputest.SameCaps
		}
		p, _ := gputest.SimWith(t, c.caps)
		s, task := newScheduler(t, p, c.opts...), emptyKernel()
		if c.task != nil {
			task = c.task(must(gpu.AllocManaged[uint32](p.Devices()[0], 1)))
		}
		g := graph.Group(task)
		for range 16 {
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
		}
		segments := must(s.Plan(g)).Segments()
		require.Len(t, segments, 1)
		assert.Equal(t, []string{task.Name()}, segments[0].Tasks)
		assert.False(t, segments[0].Replayed)
		assert.Contains(t, segments[0].Reason, c.reason)
		assert.Zero(t, s.Stats().Replays)
	}
}

func TestAPlanSaysThatAGraphIsWarmingUp(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		g := graph.Group(emptyKernel())
		assert.Contains(t, must(s.Plan(g)).Segments()[0].Reason, "once three runs have succeeded")
		runUntilReplayed(t, s, g)
		assert.Equal(t, []sched.Segment{{Tasks: []string{"spin"}, Replayed: true}}, must(s.Plan(g)).Segments())
	})
}

func TestPrepareDoesNotSettleForALateTaskThatHadNoWork(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, n := gputest.Zeros(t, d, 1), 0
		g := graph.New().Add(add(x, 1), late(func() *graph.Task { return add(x.Slice(0, n), 1) }, x))
		require.NoError(t, s.Prepare(t.Context(), g))
		require.NoError(t, run(t, s, g))
		require.NoError(t, s.Prepare(t.Context(), g))
		n = 1
		runUntilReplayed(t, s, g)
		assert.Equal(t, 1, replaysIn(t, s, g))
	})
}

func TestWhatNeedsNoCaptureIsBuiltWheneverPrepareIsCalled(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		for runs := range 4 {
			x := gputest.Zeros(t, d, 1)
			g := graph.New().Then(add(x, 1)).Then(do("host", func() {})).Then(replayable(func(on *gpu.Stream) error { return addOn(on, x, 1) }, x))
			for range runs {
				require.NoError(t, run(t, s, g))
			}
			require.NoError(t, s.Prepare(t.Context(), g))
			assert.Equal(t, 1, replayed(t, s, g), "after %d runs", runs)
		}
	})
}

func TestAPlanSaysWhyABuiltGraphIsNotUsed(t *testing.T) {
	var refuse atomic.Bool
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if refuse.Load() && strings.HasSuffix(c.Name, "NodeSetParams") {
			return errBoom
		}
		return nil
	}))
	s, g := newScheduler(t, p), graph.New().Then(emptyKernel()).Then(late(emptyKernel))
	runUntilReplayed(t, s, g)
	refuse.Store(true)
	assert.Zero(t, replaysIn(t, s, g))
	plan := must(s.Plan(g))
	assert.Contains(t, plan.Segments()[0].Reason, "the driver refused")
	assert.NotContains(t, plan.DOT(), "replayed")

	require.NoError(t, s.Close())
	assert.Equal(t, "the scheduler is closed", must(s.Plan(g)).Segments()[0].Reason)
}

func TestABuildIsDelayedForFiveSecondsInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, g := newScheduler(t, p), chain(300, emptyKernel)
		s.Submit(t.Context(), graph.Group(spin("long", 12*time.Second)))
		time.Sleep(time.Second)
		start := time.Now()
		for replayed(t, s, g) == 0 {
			require.NoError(t, run(t, s, g))
			time.Sleep(250 * time.Millisecond)
		}
		assert.InDelta(t, 5.75, time.Since(start).Seconds(), 0.5, "with the first three runs")
	})
}
