package sched_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// plusOne is a pipeline over all devices that adds one, and fails multiples of seven.
func plusOne(t *testing.T, p *gpu.Platform) *sched.Pipeline[uint32, uint32] {
	pipeline, err := sched.NewPipeline(newScheduler(t, p), 4, func(slot *sched.Slot[uint32, uint32]) (*graph.Graph, error) {
		x, value := gputest.Zeros(t, p.Devices()[slot.Index%p.NumDevices()], 1), []uint32{0}
		slot.Cleanup(x.Free)
		return graph.New().
			Then(graph.Host("load", func(context.Context) error {
				if value[0] = slot.In; slot.In%7 == 0 {
					return errBoom
				}
				return nil
			})).
			Then(graph.Upload(x, value)).Then(add(x, 1)).Then(graph.Download(value, x)).
			Then(do("store", func() { slot.Out = value[0] })), nil
	})
	require.NoError(t, err)
	return pipeline
}

func feed[T any](items ...T) <-chan T {
	c := make(chan T, len(items))
	for _, item := range items {
		c <- item
	}
	close(c)
	return c
}

func TestCallersGetTheirOwnResultsThoughOthersGiveUp(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		pipeline := plusOne(t, p)
		var group errgroup.Group
		for id := range uint32(32) {
			group.Go(func() error {
				for i := range uint32(50) {
					in, patience := 1000*id+i, gputest.Patience
					if i%2 == 0 {
						patience = time.Duration(i*i) * time.Microsecond
					}
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					out, err := pipeline.Do(ctx, in)
					cancel()
					gaveUp := i%2 == 0 && errors.Is(err, context.DeadlineExceeded)
					right := err == nil && out == in+1 && in%7 != 0 || out == 0 && (gaveUp || in%7 == 0 && errors.Is(err, errBoom))
					if !right {
						return fmt.Errorf("%d gave %d and %w", in, out, err)
					}
				}
				return nil
			})
		}
		require.NoError(t, errors.Join(group.Wait(), pipeline.Close()))
	}, sim.Devices(2))
}

func TestMapGivesEachItemItsResult(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		items := make([]uint32, 500)
		for i := range items {
			items[i] = uint32(i)
		}
		var got []uint32
		for r := range plusOne(t, p).Map(t.Context(), feed(items...), sched.InOrder()) {
			if got = append(got, r.In); r.In%7 == 0 {
				require.ErrorIs(t, r.Err, errBoom)
			} else {
				require.Equal(t, sched.Result[uint32, uint32]{In: r.In, Out: r.In + 1}, r)
			}
		}
		assert.Equal(t, items, got)
	}, sim.Devices(3))
}

// sleeper is a pipeline, in virtual time, whose items sleep for so many seconds whatever happens.
type sleeper struct {
	*sched.Pipeline[int, int]
	scheduler        *sched.Scheduler
	running, cleaned atomic.Int32
}

func withSleeper(t *testing.T, slots int, fn func(t *testing.T, s *sleeper)) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s := &sleeper{scheduler: newScheduler(t, p)}
		var err error
		s.Pipeline, err = sched.NewPipeline(s.scheduler, slots, func(slot *sched.Slot[int, int]) (*graph.Graph, error) {
			slot.Cleanup(func() error {
				assert.Zero(t, s.running.Load())
				s.cleaned.Add(1)
				return nil
			})
			return graph.New().Then(do("sleep", func() {
				s.running.Add(1)
				time.Sleep(time.Duration(slot.In) * time.Second)
				slot.Out += slot.In
				s.running.Add(-1)
			})), nil
		})
		require.NoError(t, err)
		fn(t, s)
	})
}

func TestSlotsOverlapAndResultsComeAsTheyFinishOrInOrder(t *testing.T) {
	withSleeper(t, 3, func(t *testing.T, s *sleeper) {
		for _, c := range []struct {
			opts []sched.MapOption
			want []int
		}{{nil, []int{1, 2, 3}}, {[]sched.MapOption{sched.InOrder()}, []int{3, 1, 2}}} {
			var got []int
			start := time.Now()
			for r := range s.Map(t.Context(), feed(3, 1, 2), c.opts...) {
				got = append(got, r.Out)
			}
			assert.Equal(t, c.want, got, "and no Out is left from the item before")
			assert.Equal(t, 3*time.Second, time.Since(start))
		}
	})
}

func TestAnIdleReceiverHoldsTheSenderBackAndCancellingEndsMap(t *testing.T) {
	withSleeper(t, 3, func(t *testing.T, s *sleeper) {
		ctx, cancel := context.WithCancel(t.Context())
		in := feed(slices.Repeat([]int{1}, 100)...)
		out := s.Map(ctx, in, sched.InOrder())
		time.Sleep(time.Hour)
		assert.Len(t, in, 100-2*3)
		cancel()
		synctest.Wait()
		for range 3 {
			require.NoError(t, (<-out).Err)
		}
		_, open := <-out
		assert.False(t, open)
		assert.Len(t, in, 100-2*3)
	})
}

func TestACallerThatGivesUpLeavesAtOnceAndItsSlotComesBack(t *testing.T) {
	withSleeper(t, 1, func(t *testing.T, s *sleeper) {
		start := time.Now()
		for range 2 { // in the slot, and then waiting for it
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := s.Do(ctx, 10)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		assert.Equal(t, 2*time.Second, time.Since(start))
		out, err := s.Do(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, 1, out)
		assert.Equal(t, 11*time.Second, time.Since(start))
	})
}

func TestClosingAPipelineOrItsSchedulerEndsEverything(t *testing.T) {
	for _, viaScheduler := range []bool{false, true} {
		withSleeper(t, 2, func(t *testing.T, s *sleeper) {
			in := make(chan int, 1)
			in <- 5
			out, errs := s.Map(t.Context(), in), make(chan error, 3)
			for range cap(errs) {
				go func() {
					_, err := s.Do(t.Context(), 5)
					errs <- err
				}()
			}
			synctest.Wait()
			if viaScheduler {
				require.NoError(t, s.scheduler.Close())
			} else {
				require.NoError(t, s.Close())
			}
			assert.EqualValues(t, 2, s.cleaned.Load())
			for _, err := range []error{<-errs, <-errs, <-errs, (<-out).Err, (<-s.Map(t.Context(), in)).Err} {
				require.ErrorIs(t, err, gpu.ErrClosed)
			}
			_, open := <-out
			assert.False(t, open)
			require.NoError(t, s.Close())
			assert.EqualValues(t, 2, s.cleaned.Load())
		})
	}
}

func TestAPipelineThatNeedsMoreSlotsThanItHasGetsADeadlock(t *testing.T) {
	p, _ := gputest.Sim(t)
	var pipeline *sched.Pipeline[int, int]
	pipeline, err := sched.NewPipeline(newScheduler(t, p), 3, func(slot *sched.Slot[int, int]) (*graph.Graph, error) {
		return graph.New().Then(graph.Host("recurse", func(ctx context.Context) (err error) {
			if slot.In > 1 {
				slot.Out, err = pipeline.Do(ctx, slot.In-1)
			}
			slot.Out++
			return err
		})), nil
	})
	require.NoError(t, err)
	_, err = pipeline.Do(t.Context(), 4)
	require.ErrorIs(t, err, sched.ErrDeadlock)
	depth, err := pipeline.Do(t.Context(), 3)
	require.NoError(t, err)
	assert.Equal(t, 3, depth)
}

func TestAPipelineThatCannotBeBuiltCleansUp(t *testing.T) {
	p, _ := gputest.Sim(t)
	s, shared := newScheduler(t, p), graph.New()
	var cleaned []int
	build := func(slots int, second func() (*graph.Graph, error)) error {
		cleaned = nil
		_, err := sched.NewPipeline(s, slots, func(slot *sched.Slot[int, int]) (*graph.Graph, error) {
			slot.Cleanup(func() error {
				cleaned = append(cleaned, slot.Index)
				return nil
			})
			if slot.Index == 1 {
				return second()
			}
			return shared, nil
		})
		return err
	}
	giving := func(g *graph.Graph, err error) func() (*graph.Graph, error) {
		return func() (*graph.Graph, error) { return g, err }
	}
	for want, second := range map[string]func() (*graph.Graph, error){
		"slot 1: boom":                  giving(nil, errBoom),
		"slot 1: the graph is nil":      giving(nil, nil),
		"another slot's too":            giving(shared, nil),
		`task "a": its function is nil`: giving(graph.New().Then(graph.Host("a", nil)), nil),
	} {
		require.ErrorContains(t, build(3, second), want)
		assert.Equal(t, []int{1, 0}, cleaned)
	}
	assert.Panics(t, func() { _ = build(3, nil) })
	assert.Equal(t, []int{1, 0}, cleaned)
	require.ErrorContains(t, build(0, nil), "from 1 to 65536 slots")
	require.NoError(t, s.Close())
	require.ErrorIs(t, build(1, nil), gpu.ErrClosed)
	assert.Equal(t, []int{0}, cleaned)
}

func TestMapTakesNothingWhileItsSchedulerCloses(t *testing.T) {
	withSleeper(t, 2, func(t *testing.T, s *sleeper) {
		in := make(chan int, 100)
		out := s.Map(t.Context(), in)
		s.scheduler.Submit(t.Context(), graph.New().Then(do("slow to end", func() {
			time.Sleep(time.Second)
			in <- 1
			_, open := <-out
			assert.False(t, open)
		})))
		synctest.Wait()
		require.NoError(t, s.scheduler.Close())
		assert.Len(t, in, 1)
	})
}

func TestACleanupThatPanicsIsAnErrorAndTheOthersRun(t *testing.T) {
	p, _ := gputest.Sim(t)
	pipeline, err := sched.NewPipeline(newScheduler(t, p), 1, func(slot *sched.Slot[int, int]) (*graph.Graph, error) {
		slot.Cleanup(func() error { return errBoom })
		slot.Cleanup(func() error { panic("ouch") })
		return graph.New(), nil
	})
	require.NoError(t, err)
	require.ErrorIs(t, pipeline.Close(), errBoom)
	require.ErrorContains(t, pipeline.Close(), "panic: ouch")
}
