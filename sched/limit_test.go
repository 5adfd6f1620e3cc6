package sched_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// gauge notes the most tasks that were inside at once.
type gauge struct{ now, most atomic.Int32 }

func (g *gauge) pass() {
	n := g.now.Add(1)
	for most := g.most.Load(); n > most && !g.most.CompareAndSwap(most, n); most = g.most.Load() {
	}
	time.Sleep(200 * time.Microsecond)
	g.now.Add(-1)
}

func TestALimitHoldsOverGraphsAndSchedulers(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		three, one := graph.NewLimit(3), graph.NewLimit(1)
		var all, strict gauge
		var runs []*sched.Run
		for range 4 {
			g := graph.New()
			for range 10 {
				both := func() { all.pass(); strict.pass() }
				g.Add(do("a", all.pass).Limit(three), do("b", both).Limit(three).Limit(one), do("c", both).Limit(one).Limit(three).Limit(one))
			}
			runs = append(runs, newScheduler(t, p).Submit(t.Context(), g))
		}
		require.NoError(t, event.WaitAll(t.Context(), runs...))
		assert.LessOrEqual(t, all.most.Load(), int32(3))
		assert.EqualValues(t, 1, strict.most.Load())

		blockers := []blocker{newBlocker(t), newBlocker(t), newBlocker(t)}
		newScheduler(t, p).Submit(t.Context(), graph.Group(blockers[0].Limit(three), blockers[1].Limit(three), blockers[2].Limit(three)))
		for _, b := range blockers {
			gputest.Receive(t, b.entered) // all places are back
		}
	})
}

func TestAGPUTaskKeepsItsPermitUntilItsWorkHasEnded(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		l, gate, x := graph.NewLimit(1), gputest.NewGate(t, d), gputest.Zeros(t, d, 1)
		holder := graph.New().Then(emptyKernel()).Then(graph.Launch(gate.Launch()).Limit(l)).Then(emptyKernel())
		free, limited := emptyKernel().Watch(), add(x, 1).Limit(l)
		waiter := graph.New().Then(limited, free)
		for range 6 { // on streams and replayed
			gate.Shut()
			first := s.Submit(t.Context(), holder)
			gate.AwaitEntry(t)
			second := s.Submit(t.Context(), waiter)
			require.NoError(t, gputest.Await(t, second.Future(free)))
			gputest.Pending(t, second.Future(limited))
			gate.Open()
			require.NoError(t, event.WaitAll(t.Context(), first, second))
			s.AwaitBuilds()
		}
		assert.Equal(t, []uint32{6}, gputest.Read(t, x))
	})
}

func TestWaitersTakeNoGoroutineAndLeaveWhenCancelled(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		l, holder := graph.NewLimit(1), newBlocker(t)
		held := s.Submit(t.Context(), graph.Group(holder.Limit(l)))
		gputest.Receive(t, holder.entered)
		before, kernel := runtime.NumGoroutine(), emptyKernel().Limit(l)
		g := graph.New().Add(kernel)
		for range 1000 {
			g.Add(never(t).Limit(l))
		}
		ctx, cancel := context.WithCancel(t.Context())
		r := s.Submit(ctx, g)
		gputest.Pending(t, r)
		assert.Less(t, runtime.NumGoroutine(), before+10)
		cancel()
		require.ErrorIs(t, gputest.Await(t, r), context.Canceled)
		require.ErrorIs(t, r.Future(kernel).Err(), sched.ErrSkipped)
		close(holder.release)
		require.NoError(t, gputest.Await(t, held))

		for _, failing := range []*graph.Task{
			do("host", func() { panic(errBoom) }), graph.GPU("closure", func(context.Context, *gpu.Stream) error { return errBoom }),
		} {
			require.ErrorIs(t, run(t, s, graph.Group(failing.Limit(l))), errBoom)
		}
		require.NoError(t, run(t, s, graph.Group(emptyKernel().Limit(l))), "no place was lost")
		require.ErrorContains(t, run(t, s, graph.Group(never(t).Limit(nil))), "its limit is nil")
		require.ErrorContains(t, run(t, s, graph.Group(never(t).Limit(graph.NewLimit(0)))), "at least 1")
	})
}

func TestNestedGraphsFinishWithOneOfEverything(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		l, x := graph.NewLimit(1), gputest.Zeros(t, d, 1)
		var inside gauge
		var nest func(depth int) *graph.Graph
		nest = func(depth int) *graph.Graph {
			g := graph.New().Then(add(x, 1).Limit(l))
			if depth == 0 {
				return g.Then(do("a", inside.pass).Limit(l), do("b", inside.pass).Limit(l))
			}
			inner := nest(depth - 1)
			return g.Then(graph.Host("nested", func(ctx context.Context) error {
				inside.pass()
				return s.Run(ctx, inner)
			}).Limit(l), graph.While("loop", times(2), nest(depth-1)).Limit(l)).Then(emptyKernel().Limit(l))
		}
		require.NoError(t, run(t, s, nest(2)))
		assert.Equal(t, []uint32{13}, gputest.Read(t, x))
		assert.EqualValues(t, 1, inside.most.Load())
	}, sched.Streams(1))
}

func TestAPermitIsLentOnlyWhileItsTaskWaits(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		l, inner := graph.NewLimit(1), newBlocker(t)
		var nested *sched.Run
		require.NoError(t, run(t, s, graph.Group(graph.Host("outer", func(ctx context.Context) error {
			nested = s.Submit(context.WithoutCancel(ctx), graph.Group(inner.Limit(l)))
			gputest.Pending(t, nested)
			assert.Empty(t, inner.entered)
			brief, cancel := context.WithCancel(ctx)
			go func() { <-inner.entered; cancel() }()
			assert.ErrorIs(t, nested.Wait(brief), context.Canceled)
			return nil
		}).Limit(l))))
		stranger := s.Submit(t.Context(), graph.Group(emptyKernel().Limit(l)))
		gputest.Pending(t, stranger) // the borrower still has the place
		close(inner.release)
		require.NoError(t, event.WaitAll(t.Context(), nested, stranger))
	})
}

func TestTheMostUrgentTaskGetsTheNextPermit(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		l, holder := graph.NewLimit(1), newBlocker(t)
		s.Submit(t.Context(), graph.Group(holder.Limit(l)))
		gputest.Receive(t, holder.entered)
		var order []int
		g := graph.New()
		for i, priority := range []int{5, 0, -3, 0, 1} {
			g.Add(do("task", func() { order = append(order, i) }).Priority(priority).Limit(l))
		}
		r := s.Submit(t.Context(), g)
		close(holder.release)
		require.NoError(t, gputest.Await(t, r))
		assert.Equal(t, []int{2, 1, 3, 4, 0}, order)
	})
}

func TestUrgentTasksGetUrgentStreamsWithinThePoolsSize(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		_, greatest, err := d.StreamPriorityRange()
		require.NoError(t, err)
		require.NoError(t, run(t, s, graph.Group(emptyKernel())), "which opens the pool")
		x, used, g := gputest.Zeros(t, d, 1), map[*gpu.Stream]bool{}, graph.New()
		for i := range 20 {
			g.Add(graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error {
				used[on] = true
				assert.Equal(t, i%2*greatest, (*core.Stream)(on).Options().Priority)
				return nil
			}).Priority(-(i % 2)))
		}
		require.NoError(t, run(t, s, g))
		assert.Len(t, used, 4)

		g = graph.New().Then(add(x, 1)).Then(add(x, 1).Priority(-1))
		runs := runUntilReplayed(t, s, g)
		require.NoError(t, run(t, s, g))
		assert.Equal(t, []uint32{2 * uint32(runs+1)}, gputest.Read(t, x))
	}, sched.Streams(4))
}

func TestANestedTaskGetsAPermitThatIsOnlyBeingKept(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		a, b, first := graph.NewLimit(1), graph.NewLimit(1), newBlocker(t)
		outer := s.Submit(t.Context(), graph.Group(graph.If("if", times(1), graph.New().Then(first).Then(emptyKernel().Limit(a)), nil).Limit(b)))
		gputest.Receive(t, first.entered)
		both := s.Submit(t.Context(), graph.Group(emptyKernel().Limit(a).Limit(b), emptyKernel().Limit(b).Limit(a)))
		gputest.Pending(t, both)
		close(first.release)
		require.NoError(t, errors.Join(gputest.Await(t, outer), gputest.Await(t, both)))
	})
}

func TestALenderNeverRunsBesideItsBorrower(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		l := graph.NewLimit(1)
		var inside gauge
		require.NoError(t, run(t, s, graph.Group(graph.Host("lender", func(ctx context.Context) error {
			// A task with no limit waits, while the lender does not.
			var middle []*sched.Run
			for range 20 {
				middle = append(middle, s.Submit(ctx, graph.Group(graph.Host("middle", func(ctx context.Context) error {
					return s.Run(ctx, graph.Group(do("inner", inside.pass).Limit(l)))
				}))))
			}
			// The lender's waits end while there are borrowers left.
			for len(middle) > 0 {
				inside.pass()
				i, err := event.WaitAny(ctx, middle...)
				if err != nil {
					return err
				}
				middle = slices.Delete(middle, i, i+1)
			}
			return nil
		}).Limit(l))))
		assert.EqualValues(t, 1, inside.most.Load())
	})
}

func TestATaskWithTwoLimitsIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, a, b := newScheduler(t, p), graph.NewLimit(1), graph.NewLimit(1)
		for i, l := range []*graph.Limit{a, a, b, b} {
			s.Submit(t.Context(), graph.Group(graph.While("load", times(100), graph.Group(sleep("busy", time.Second+time.Duration(i)).Limit(l)))))
		}
		synctest.Wait()
		start := time.Now()
		require.NoError(t, s.Run(t.Context(), graph.Group(emptyKernel().Limit(a).Limit(b))))
		assert.Less(t, time.Since(start), 5*time.Second)
	})
}

func TestAPermitIsLentPastATaskThatHasEnded(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		l := graph.NewLimit(1)
		var inner *sched.Run
		middle := graph.Host("middle", func(ctx context.Context) error {
			inner = s.Submit(context.WithoutCancel(ctx), graph.Group(do("inner", func() {}).Limit(l)))
			return nil
		})
		require.NoError(t, run(t, s, graph.Group(graph.Host("outer", func(ctx context.Context) error {
			return errors.Join(s.Run(ctx, graph.Group(middle.Limit(l))), inner.Wait(ctx))
		}).Limit(l))))
	})
}
