package sched_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// beginShutdown returns the result of Shutdown, once that refuses new runs.
func beginShutdown(ctx context.Context, t *testing.T, s *sched.Scheduler) gputest.Result {
	t.Helper()
	result := inBackground(func() error { return s.Shutdown(ctx) })
	gputest.Eventually(t, "new runs are refused", func() bool { return run(t, s, graph.New()) != nil })
	require.ErrorIs(t, run(t, s, graph.New()), gpu.ErrClosed)
	return result
}

func TestShutdownLetsSubmittedRunsFinish(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, blocked := gputest.Zeros(t, d, 1), newBlocker(t)
		g := graph.New().Then(blocked.Task).Then(add(x, 1)).Then(graph.If("if", when(new(true)), graph.Group(add(x, 10)), nil)).
			Then(graph.Host("nested", func(ctx context.Context) error {
				assert.ErrorIs(t, s.Run(context.WithoutCancel(ctx), graph.New()), gpu.ErrClosed, "or a graph could queue itself for ever")
				return s.Run(ctx, graph.Group(add(x, 100)))
			}))
		runs := []*sched.Run{s.Submit(t.Context(), g), s.Submit(t.Context(), g)}
		shutdown := beginShutdown(t.Context(), t, s)
		gputest.Pending(t, shutdown)
		close(blocked.release)
		require.NoError(t, gputest.Await(t, shutdown))
		for _, r := range runs {
			assert.True(t, r.Ready())
			require.NoError(t, r.Err())
		}
		assert.Equal(t, []uint32{222}, gputest.Read(t, x))
		require.NoError(t, s.Shutdown(t.Context()))
		require.NoError(t, s.Close())
	})
}

func TestAShutdownThatGivesUpLeavesTheRunsToClose(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		r := s.Submit(t.Context(), graph.Group(graph.Host("wait", func(ctx context.Context) error { <-ctx.Done(); return nil })))
		ctx, cancel := context.WithCancel(t.Context())
		impatient, patient := beginShutdown(ctx, t, s), beginShutdown(t.Context(), t, s)
		cancel()
		require.ErrorIs(t, gputest.Await(t, impatient), context.Canceled)
		gputest.Pending(t, r, patient)
		require.NoError(t, s.Close())
		require.ErrorIs(t, r.Err(), gpu.ErrClosed)
		require.NoError(t, gputest.Await(t, patient))
	})
}

func TestATaskCannotShutItsSchedulerDown(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		require.ErrorIs(t, run(t, s, graph.Group(graph.Host("shut down", s.Shutdown))), sched.ErrDeadlock)
		require.NoError(t, run(t, s, graph.New()))
	})
}

func TestCancelStopsOneRunOnly(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, blocked := gputest.Zeros(t, d, 1), newBlocker(t)
		g := graph.New().Then(blocked.Task).Then(add(x, 1))
		active, queued, last := s.Submit(t.Context(), g), s.Submit(t.Context(), g), s.Submit(t.Context(), g)
		gputest.Receive(t, blocked.entered)
		queued.Cancel(nil)
		assert.Equal(t, context.Canceled, gputest.Await(t, queued))

		active.Cancel(errBoom)
		gputest.Pending(t, active) // for the task that has started
		close(blocked.release)
		require.ErrorIs(t, gputest.Await(t, active), context.Canceled)
		require.ErrorIs(t, active.Err(), errBoom)

		require.NoError(t, gputest.Await(t, last))
		last.Cancel(errBoom)
		require.NoError(t, last.Err())
		assert.Equal(t, []uint32{1}, gputest.Read(t, x))
	})
}

func TestTasksSeeTheCauseOfCancel(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		contexts := make(chan context.Context, 1)
		r := s.Submit(t.Context(), graph.Group(graph.Host("wait", func(ctx context.Context) error {
			contexts <- ctx
			<-ctx.Done()
			return nil
		})))
		ctx := gputest.Receive(t, contexts)
		r.Cancel(errBoom)
		assert.Same(t, errBoom, context.Cause(ctx))
		require.EqualError(t, gputest.Await(t, r), "context canceled: "+errBoom.Error())
	})
}

func TestCancelLeavesAFailedRunItsError(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		panicked, blocked := run(t, s, graph.Group(do("other", func() { panic("elsewhere") }))), newBlocker(t)
		bad := graph.Host("bad", func(context.Context) error { <-blocked.entered; return errBoom })
		r := s.Submit(t.Context(), graph.Group(blocked.Task, bad))
		want := gputest.Await(t, r.Future(bad))
		r.Cancel(panicked)
		close(blocked.release)
		assert.Equal(t, want, gputest.Await(t, r))
	})
}

func TestShutdownWaitsForASlowReceiverOfMap(t *testing.T) {
	checkSlowReceiver(t, func(t *testing.T, _ *sched.Scheduler, start func(context.Context)) { start(t.Context()) })
}

func TestShutdownWaitsForAMapThatOutlivesItsTask(t *testing.T) {
	checkSlowReceiver(t, func(t *testing.T, s *sched.Scheduler, start func(context.Context)) {
		require.NoError(t, run(t, s, graph.Group(graph.Host("start", func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
			t.Cleanup(cancel)
			start(ctx)
			return nil
		}))))
	})
}

// checkSlowReceiver has caller start a Map.
func checkSlowReceiver(t *testing.T, caller func(*testing.T, *sched.Scheduler, func(context.Context))) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, in := newScheduler(t, p), make(chan int)
		pipeline := must(sched.NewPipeline(s, 2, func(slot *sched.Slot[int, int]) (*graph.Graph, error) {
			return graph.Group(do("echo", func() { slot.Out = slot.In })), nil
		}))
		var out <-chan sched.Result[int, int]
		caller(t, s, func(ctx context.Context) { out = pipeline.Map(ctx, in, sched.InOrder()) })
		for i := range 4 { // twice what the channel of results holds
			in <- i
		}
		synctest.Wait()
		shutdown := beginShutdown(t.Context(), t, s)
		gputest.Pending(t, shutdown)
		var got []int
		for result := range out {
			require.NoError(t, result.Err)
			got = append(got, result.Out)
		}
		assert.Equal(t, []int{0, 1, 2, 3}, got)
		require.NoError(t, gputest.Await(t, shutdown))
	})
}

// A context that is detached and then given a deadline looks like one that is derived from the task's.
func TestShutdownAndDetachedContextsWithDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, shutdown := newScheduler(t, p), make(chan error, 1)
		var g *graph.Graph
		var once sync.Once
		g = graph.Group(graph.Host("again", func(ctx context.Context) error {
			detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			t.Cleanup(cancel)
			once.Do(func() { go func() { shutdown <- s.Shutdown(detached) }() })
			time.Sleep(time.Second)
			s.Submit(detached, g)
			return nil
		}))
		s.Submit(t.Context(), g)
		require.NoError(t, gputest.Receive(t, shutdown))
		assert.EqualValues(t, 2, s.Stats().Succeeded, "the first run may need the second, but nothing from before needs a third")
	})
}
