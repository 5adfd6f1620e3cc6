package sched_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
)

// Guarantee 10: a device fault is loud.

func crash() *graph.Task {
	return graph.Launch(gputest.Poke, gputest.One, uintptr(0), uint32(1)).Named("crash")
}

func TestAnIllegalAddressFailsAllWaiters(t *testing.T) { checkFault(t, crash, 700) }

func TestADeviceAssertFailsAllWaiters(t *testing.T) {
	checkFault(t, func() *graph.Task { return graph.Launch(gputest.Insist, gputest.One, false).Named("crash") }, 710)
}

func checkFault(t *testing.T, crash func() *graph.Task, code int) {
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

		gate, behind, recorded := gputest.NewGate(t, d), must(event.New(d)), make(chan *event.Future, 1)
		culprit, after := crash(), never(t)
		r := s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())).Then(culprit).
			Then(graph.GPU("record", func(_ context.Context, on *gpu.Stream) error {
				defer func() { recorded <- behind.Future() }()
				return behind.Record(on)
			})).Then(after))
		gputest.Eventually(t, "all is enqueued", func() bool { return len(recorded) > 0 || r.Ready() })
		require.NoError(t, r.Err(), "the run has ended before the gate was opened")
		raw := <-recorded
		gate.Open()
		for _, failed := range []gputest.Result{r, r.Future(culprit), r.Future(after), active, queued, raw} {
			require.ErrorIs(t, gputest.Await(t, failed), gpu.ErrDeviceLost)
		}
		require.ErrorContains(t, r.Err(), `tasks in flight: "gate", "crash", "record"`)
		var cause *gpu.Error
		require.ErrorAs(t, r.Err(), &cause)
		assert.True(t, cause.Code == code || d.Simulated(), "%v", cause)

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

func TestOutOfMemoryIsAnErrorThatTheNextRunSurvives(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		s, d := newScheduler(t, p), p.Devices()[0]
		sum, scratch, n := gputest.Zeros(t, d, 1), graph.NewScratch[uint32](d), 1
		g := graph.New().Add(graph.Fill(sum, 0), allocating(scratch, &n, fillWith(new(uint32(3)))), reading(scratch, addLastTo(sum)).Uses(sum))
		free, _, err := d.MemInfo()
		require.NoError(t, err)
		most, err := gpu.Alloc[byte](d, int(free/8*7))
		require.NoError(t, err)
		for range 2 { // on streams, and replayed
			_, err = gpu.Alloc[byte](d, int(free/4))
			require.ErrorIs(t, err, gpu.ErrOutOfMemory)
			n = int(free / 16)
			require.ErrorIs(t, run(t, s, g), gpu.ErrOutOfMemory)
			n = 1000
			runUntilReplayed(t, s, g)
			assert.Equal(t, []uint32{21}, gputest.Read(t, sum))
		}
		require.NoError(t, most.Free())
		n = int(free / 16)
		require.NoError(t, run(t, s, g))
	}, sim.Memory(8<<20))
}
