package sched_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// Guarantee 10: a device fault is loud.

func crash() *graph.Task {
	return graph.Launch(gputest.Poke, gputest.One, uintptr(0), uint32(1)).Named("crash")
}

func TestAFaultFailsPendingAndLaterRuns(t *testing.T) {
	gputest.Isolated(t, func(t *testing.T, p *gpu.Platform) {
		s, other, d := newScheduler(t, p), newScheduler(t, p), p.Devices()[0]
		x, listening := gputest.Zeros(t, d, 1), make(chan struct{})
		waiting := graph.New().Then(graph.Host("waiting", func(ctx context.Context) error {
			close(listening)
			<-ctx.Done()
			return nil
		})).Then(add(x, 1))
		active, queued := other.Submit(t.Context(), waiting), other.Submit(t.Context(), waiting)
		gputest.Receive(t, listening)

		culprit, after := crash(), never(t)
		r := s.Submit(t.Context(), graph.New().Then(culprit).Then(after))
		for _, failed := range []gputest.Result{r, r.Future(culprit), r.Future(after), active, queued} {
			require.ErrorIs(t, gputest.Await(t, failed), gpu.ErrDeviceLost)
		}
		require.ErrorContains(t, r.Err(), `tasks in flight: "crash"`)
		var cause *gpu.Error
		require.ErrorAs(t, r.Err(), &cause)
		assert.Contains(t, []int{700, 719}, cause.Code)

		require.ErrorIs(t, s.Submit(t.Context(), graph.New().Then(never(t)).Then(add(x, 1))).Err(), gpu.ErrDeviceLost)
		require.ErrorIs(t, d.Err(), gpu.ErrDeviceLost)
		require.NoError(t, run(t, s, graph.New().Then(do("needs no device", func() {}))))
		require.NoError(t, x.Free())
	})
}

func TestAFaultLeavesOtherDevicesGoing(t *testing.T) {
	for _, count := range []int{2, 8} {
		p, _ := gputest.Sim(t, sim.Devices(count))
		s, broken, healthy := newScheduler(t, p), p.Devices()[0], p.Devices()[count-1]
		gate, x := gputest.NewGate(t, healthy), gputest.Zeros(t, healthy, 1)
		going := s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())).Then(add(x, 1)))
		gate.AwaitEntry(t)

		// Work on the healthy device that follows the fault must not count as done.
		downstream := emptyKernel().On(healthy).Watch()
		r := s.Submit(t.Context(), graph.New().Then(crash().On(broken)).Then(downstream).Then(never(t)))
		require.ErrorIs(t, gputest.Await(t, r), gpu.ErrDeviceLost)
		require.ErrorIs(t, r.Future(downstream).Err(), gpu.ErrDeviceLost)

		gate.Open()
		require.NoError(t, gputest.Await(t, going))
		require.NoError(t, run(t, s, graph.New().Then(add(x, 1))))
		assert.Equal(t, []uint32{2}, gputest.Read(t, x))
		require.NoError(t, healthy.Err())
	}
}

// TestEveryCallMayFail fails the n-th call to the back end, for every n, over runs on streams and replayed.
func TestEveryCallMayFail(t *testing.T) {
	for _, injected := range []error{errBoom, gpu.ErrDeviceLost} {
		for n, reached := int64(1), true; reached && !t.Failed(); n++ {
			t.Run(fmt.Sprint(injected, " at ", n), func(t *testing.T) { reached = failOneCall(t, n, injected) })
		}
	}
}

func failOneCall(t *testing.T, n int64, injected error) (reached bool) {
	var left atomic.Int64
	p, _ := gputest.Sim(t, sim.Devices(2), sim.Seed(uint64(n)), sim.Intercept(func(sim.Call) error {
		if left.Add(-1) == 0 {
			return injected
		}
		return nil
	}))
	s, d := newScheduler(t, p, sched.Streams(2)), p.Devices()
	x, y, z := gputest.Zeros(t, d[0], 1), gputest.Zeros(t, d[0], 1), gputest.Zeros(t, d[1], 1)
	in, out := []uint32{0}, []uint32{0}
	tasks := []*graph.Task{
		do("next", func() { in[0]++ }).Uses(gpu.Mem(in)), graph.Upload(x, in), graph.Fill(y, 0), add(x, 1).Watch(), mix(y, x, 0),
		graph.Copy(z, y), graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error {
			return on.Launch(gputest.Add, gputest.One, int32(1), uint32(1), z)
		}).Uses(z), graph.Download(out, z),
	}
	g := graph.New()
	for _, task := range tasks {
		g.Add(task)
	}

	left.Store(n)
	failures := 0
	for range 6 {
		r := s.Submit(t.Context(), g)
		futures := make([]gputest.Result, len(tasks))
		for i, task := range tasks {
			futures[i] = r.Future(task)
		}
		err := gputest.Await(t, r)
		for _, f := range futures {
			gputest.Receive(t, f.Done())
			assert.True(t, f.Err() == nil || errors.Is(f.Err(), injected), "%v", f.Err())
		}
		if err == nil {
			assert.Equal(t, (in[0]+1)*7+1, out[0])
			assert.False(t, slices.ContainsFunc(futures, func(f gputest.Result) bool { return f.Err() != nil }))
		} else {
			require.ErrorIs(t, err, injected)
			failures++
		}
		s.AwaitLowering()
	}
	assert.True(t, failures <= 1 || errors.Is(injected, gpu.ErrDeviceLost), "the run after a passing error is correct")
	return left.Swap(0) <= 0
}

func TestFailingQueriesDoNotEndARunEarly(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuEventQuery" {
			return errBoom
		}
		return nil
	}))
	gate := gputest.NewGate(t, p.Devices()[0])
	r := newScheduler(t, p).Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	gputest.Pending(t, r)
	gate.Open()
	require.ErrorIs(t, gputest.Await(t, r), errBoom)
	require.NoError(t, p.Devices()[0].Err())
}
