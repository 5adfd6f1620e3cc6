package sched_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestASnapshotSeesOnlyWholeItems(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		ctx, totals, snapshot := t.Context(), gputest.Zeros(t, d, 2), make([]uint32, 2)
		pipeline := must(sched.NewPipeline(s, 4, func(*sched.Slot[int, int]) (*graph.Graph, error) {
			return graph.New().Then(addAtomically(totals.Slice(0, 1), 1)).Then(do("host", func() {})).Then(addAtomically(totals.Slice(1, 2), 1)), nil
		}))
		var callers errgroup.Group
		for range 8 {
			callers.Go(func() (err error) {
				for i := 0; i < 50 && err == nil; i++ {
					_, err = pipeline.Do(ctx, 0)
				}
				return err
			})
		}
		gputest.Eventually(t, "all items are counted", func() bool {
			err := pipeline.RunBetween(ctx, graph.Group(graph.Download(snapshot, totals)))
			require.NoError(t, err)
			require.Equal(t, snapshot[0], snapshot[1])
			return snapshot[0] == 400
		})
		require.NoError(t, callers.Wait())
	})
}

type action = func(context.Context) error

// withCaller gives fn, in virtual time, a pipeline of two slots whose items are functions to call.
func withCaller(t *testing.T, fn func(t *testing.T, p *sched.Pipeline[action, int])) {
	synctest.Test(t, func(t *testing.T) {
		platform, _ := gputest.Sim(t)
		fn(t, must(sched.NewPipeline(newScheduler(t, platform), 2, func(slot *sched.Slot[action, int]) (*graph.Graph, error) {
			return calling(func(ctx context.Context) error { return slot.In(ctx) }), nil
		})))
	})
}

func calling(fn action) *graph.Graph { return graph.Group(graph.Host("call", fn)) }

func sleeping(d time.Duration) action {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func doing(p *sched.Pipeline[action, int], item action) action {
	return func(ctx context.Context) error {
		_, err := p.Do(ctx, item)
		return err
	}
}

func TestRunBetweenWaitsForEarlierItemsAndTheirsButNotForLaterOnes(t *testing.T) {
	withCaller(t, func(t *testing.T, p *sched.Pipeline[action, int]) {
		start, ended := time.Now(), make([]time.Duration, 3)
		var all errgroup.Group
		for i, call := range []action{
			doing(p, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return doing(p, sleeping(time.Second))(ctx)
			}),
			func(ctx context.Context) error { return p.RunBetween(ctx, calling(sleeping(10*time.Second))) },
			doing(p, sleeping(100*time.Second)),
		} {
			all.Go(func() error {
				defer func() { ended[i] = time.Since(start) / time.Second }()
				return call(t.Context())
			})
			synctest.Wait()
		}
		require.NoError(t, all.Wait())
		assert.Equal(t, []time.Duration{2, 12, 112}, ended)
	})
}

func TestRunBetweenWaitsForAnItemThatOutlivesTheTaskThatAddedIt(t *testing.T) {
	withCaller(t, func(t *testing.T, p *sched.Pipeline[action, int]) {
		limited, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var orphan gputest.Result
		start, inner := time.Now(), func(ctx context.Context) error {
			time.Sleep(10 * time.Second)
			return doing(p, sleeping(time.Second))(ctx)
		}
		item := inBackground(func() error {
			return doing(p, func(ctx context.Context) error {
				time.Sleep(time.Second) // RunBetween is now waiting
				orphan = inBackground(func() error { return doing(p, inner)(context.WithoutCancel(ctx)) })
				time.Sleep(time.Second)
				return nil
			})(t.Context())
		})
		synctest.Wait()
		require.NoError(t, p.RunBetween(limited, calling(sleeping(0))))
		assert.Equal(t, 12*time.Second, time.Since(start))
		require.NoError(t, gputest.Await(t, item))
		require.NoError(t, gputest.Await(t, orphan))
	})
}

func TestRunBetweenNeverHangs(t *testing.T) {
	withCaller(t, func(t *testing.T, p *sched.Pipeline[action, int]) {
		between := func(fn action) action {
			return func(ctx context.Context) error { return p.RunBetween(ctx, calling(fn)) }
		}
		for _, call := range []action{doing(p, between(sleeping(0))), between(doing(p, sleeping(0))), between(between(sleeping(0)))} {
			require.ErrorIs(t, call(t.Context()), sched.ErrDeadlock)
		}

		item := inBackground(func() error { return doing(p, sleeping(time.Minute))(t.Context()) })
		synctest.Wait()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.RunBetween(brief, graph.Group(never(t))), context.DeadlineExceeded)
		require.NoError(t, doing(p, sleeping(0))(t.Context()), "items go on")
		<-item.Done()

		snapshot := inBackground(func() error { return between(sleeping(time.Hour))(t.Context()) })
		synctest.Wait()
		item = inBackground(func() error { return doing(p, sleeping(0))(t.Context()) })
		synctest.Wait()
		require.NoError(t, p.Close())
		require.ErrorIs(t, gputest.Await(t, snapshot), gpu.ErrClosed)
		require.ErrorIs(t, gputest.Await(t, item), gpu.ErrClosed)
		require.ErrorIs(t, p.RunBetween(t.Context(), graph.Group(never(t))), gpu.ErrClosed)
	})
}
