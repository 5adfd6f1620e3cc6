package sched_test

import (
	"bytes"
	"context"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestACancelledContextRunsNothing(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		x := gputest.Zeros(t, d, 1)
		task := add(x, 1)
		r := s.Submit(ctx, graph.New().Then(task, never(t)))
		assert.Equal(t, context.Canceled, r.Err())
		require.ErrorIs(t, r.Future(task).Err(), sched.ErrSkipped)
		assert.Equal(t, []uint32{0}, gputest.Read(t, x))
	})
}

func TestSubmitRunsNoUserCode(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		returned := make(chan struct{})
		wait := func(ctx context.Context) error {
			gputest.Receive(t, returned)
			return ctx.Err()
		}
		for _, task := range []*graph.Task{
			graph.Host("host", wait), graph.GPU("closure", func(ctx context.Context, _ *gpu.Stream) error { return wait(ctx) }),
		} {
			g := graph.New().Then(task)
			for range 3 {
				returned = make(chan struct{})
				r := s.Submit(t.Context(), g)
				close(returned)
				require.NoError(t, gputest.Await(t, r))
			}
		}
	})
}

func TestSubmitDoesNotWaitForAFullStream(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate, x := gputest.NewGate(t, d), gputest.Zeros(t, d, 1)
		graphs := []*graph.Graph{chain(3000, func() *graph.Task { return addAtomically(x, 1) })}
		for range 1500 {
			graphs = append(graphs, graph.New().Then(addAtomically(x, 1)))
		}
		for _, g := range graphs { // a first run is always handed to another goroutine
			require.NoError(t, run(t, s, g))
		}
		runs := []*sched.Run{s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())))}
		gate.AwaitEntry(t)
		for _, g := range graphs {
			runs = append(runs, s.Submit(t.Context(), g))
		}
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, s.Run(t.Context(), graph.New(), sched.After(runs...)))
		assert.Equal(t, []uint32{9000}, gputest.Read(t, x))
	}, sched.Streams(1))
}

func TestALargeRunDoesNotFillTheStreamUnderASubmitInProgress(t *testing.T) {
	var delay atomic.Bool
	launching := make(chan struct{})
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Kernel == "add" && delay.Swap(false) {
			close(launching)
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}))
	s, d := newScheduler(t, p, sched.Streams(1)), p.Devices()[0]
	gate, small := gputest.NewGate(t, d), graph.New().Then(add(gputest.Zeros(t, d, 1), 1))
	require.NoError(t, run(t, s, small))
	delay.Store(true)
	submitted := make(chan *sched.Run)
	go func() { submitted <- s.Submit(t.Context(), small) }()
	gputest.Receive(t, launching)
	s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())).Then(chain(2000, emptyKernel)))
	gputest.Receive(t, submitted)
}

func TestAfterOrdersRunsAndSkipsOnFailure(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		s, other := newScheduler(t, p), newScheduler(t, p)
		var ran atomic.Int32
		count := func() *graph.Graph { return graph.New().Then(do("count", func() { ran.Add(1) })) }
		blocked := newBlocker(t)
		first := other.Submit(t.Context(), graph.New().Then(blocked.Task))
		good := s.Submit(t.Context(), count(), sched.After(first))
		bad := s.Submit(t.Context(), graph.New().Then(graph.Host("bad", func(context.Context) error { return errBoom })), sched.After(first))
		last := bad
		for range 10_000 {
			last = s.Submit(t.Context(), count(), sched.After(good, last))
		}
		gputest.Pending(t, good, bad, last)
		close(blocked.release)
		require.ErrorIs(t, gputest.Await(t, last), sched.ErrSkipped)
		require.ErrorIs(t, last.Err(), errBoom)
		require.NoError(t, gputest.Await(t, good))
		require.ErrorIs(t, s.Run(t.Context(), count(), sched.After(bad)), sched.ErrSkipped)
		require.ErrorContains(t, s.Run(t.Context(), count(), sched.After(nil)), "nil run")
		assert.EqualValues(t, 1, ran.Load())
	})
}

func TestAnEmptyGraphSucceeds(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		require.NoError(t, run(t, s, graph.New().Then().Then(graph.New(), graph.Group())))
	})
}

func TestSubmitLaunchesNothingItselfDuringABlockingCall(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Stalls(true))
	s, d := newScheduler(t, p), p.Devices()[0]
	gate, small := gputest.NewGate(t, d), graph.Group(emptyKernel())
	require.NoError(t, run(t, s, small))
	holdGate(t, s, gate)
	unloaded := &gpu.Kernel{Name: "add", Image: append([]byte("\n"), gputest.PTX...), Sim: gputest.Add.Sim}
	loaded := inBackground(func() error { return d.Preload(unloaded) }) // it waits for the gate, and holds up launches
	gputest.Eventually(t, "the load has begun", (*core.Device)(d).InBlockingCall)
	gputest.Pending(t, loaded)
	submitted := make(chan *sched.Run, 1)
	go func() { submitted <- s.Submit(t.Context(), small) }()
	r := gputest.Receive(t, submitted)
	gate.Open()
	require.NoError(t, gputest.Await(t, r))
	require.NoError(t, gputest.Await(t, loaded))
}

func TestRunPollsShortWorkOnTheCallersGoroutine(t *testing.T) {
	for took, want := range map[time.Duration]bool{10 * time.Microsecond: true, time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			var byCaller atomic.Bool
			p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
				if c.Name == "cuEventQuery" && !byCaller.Load() && bytes.Contains(debug.Stack(), []byte("(*Scheduler).Run(")) {
					byCaller.Store(true)
				}
				return nil
			}))
			s, g := newScheduler(t, p, sched.Replay(false)), graph.Group(spin("kernel", took))
			for range 4 {
				require.NoError(t, s.Run(t.Context(), g))
			}
			assert.Equal(t, want, byCaller.Load(), took)
		})
	}
}
