package sched_test

import (
	"context"
	"testing"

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
