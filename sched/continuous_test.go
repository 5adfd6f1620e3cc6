package sched_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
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

type sequence = sched.Sequence[int, int]

// stepper is a batcher in virtual time. A step takes a second, and a request for n gets the numbers below n.
type stepper struct {
	*sched.ContinuousBatcher[int, int]
	t     *testing.T
	steps []string // each request and its slot
	fail  func() error
}

func withStepper(t *testing.T, c sched.ContinuousConfig, fn func(t *testing.T, s *stepper)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stepper{t: t}
		s.ContinuousBatcher = sched.NewContinuousBatcher(s.step, c)
		defer s.Close()
		fn(t, s)
	})
}

func (s *stepper) step(ctx context.Context, batch []*sequence) error {
	_ = sleeping(time.Second)(ctx)
	seen := ""
	for _, q := range batch {
		seen += fmt.Sprintf(" %d@%d", q.In, q.Slot())
		if q.Emit(q.Steps()); q.Steps()+1 == q.In {
			q.Finish(nil)
		}
	}
	s.steps = append(s.steps, seen[1:])
	clear(batch) // which must do no harm
	if fail := s.fail; fail != nil {
		s.fail = nil
		return fail()
	}
	return ctx.Err()
}

func (s *stepper) ask(ctx context.Context, n int) *sched.Response[int] {
	defer synctest.Wait()
	return must(s.Submit(ctx, n))
}

// expect receives all results, which must be so many.
func (s *stepper) expect(r *sched.Response[int], n int, err error) {
	s.t.Helper()
	got := 0
	for v := range r.C() {
		require.Equal(s.t, got, v)
		got++
	}
	require.Equal(s.t, n, got)
	require.ErrorIs(s.t, r.Err(), err)
}

func TestRequestsJoinAndLeaveBetweenSteps(t *testing.T) {
	withStepper(t, sched.ContinuousConfig{Slots: 2, MaxQueue: 2}, func(t *testing.T, s *stepper) {
		gone, leave := context.WithCancel(t.Context())
		long, short, dropped, queued := s.ask(t.Context(), 5), s.ask(t.Context(), 1), s.ask(gone, 9), s.ask(t.Context(), 2)
		_, err := s.Submit(t.Context(), 1)
		require.ErrorIs(t, err, sched.ErrOverloaded)
		leave()
		start := time.Now()
		s.expect(dropped, 0, context.Canceled)
		assert.Zero(t, time.Since(start))
		last := s.ask(t.Context(), 3)
		for r, n := range map[*sched.Response[int]]int{long: 5, short: 1, queued: 2, last: 3} {
			s.expect(r, n, nil)
		}
		assert.Equal(t, []string{"5@0", "5@0 1@1", "5@0 2@1", "5@0 2@1", "5@0 3@1", "3@1", "3@1"}, s.steps)
	})
}

func TestACancelledRequestKeepsItsSlotUntilItsStepHasEnded(t *testing.T) {
	withStepper(t, sched.ContinuousConfig{Slots: 2}, func(t *testing.T, s *stepper) {
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, start := s.ask(ctx, 9), time.Now()
		cancel()
		synctest.Wait()
		next := s.ask(t.Context(), 1)
		s.expect(cancelled, 1, context.Canceled)
		assert.Equal(t, time.Second, time.Since(start))
		s.expect(next, 1, nil)
		assert.Equal(t, []string{"9@0", "1@1"}, s.steps)
	})
}

func TestASlowReaderHoldsUpNobodyAndLosesNothing(t *testing.T) {
	withStepper(t, sched.ContinuousConfig{Slots: 1, MaxUnread: 100}, func(t *testing.T, s *stepper) {
		gone, leave := context.WithCancel(t.Context())
		slow, slower, absent, start := s.ask(t.Context(), 100), s.ask(t.Context(), 500), s.ask(gone, 50), time.Now()
		s.expect(s.ask(t.Context(), 2), 2, nil)
		assert.Equal(t, (100+101+50+2)*time.Second, time.Since(start))
		leave()
		synctest.Wait()
		s.expect(slow, 100, nil)
		s.expect(slower, 100, sched.ErrSlowReader)
		s.expect(absent, 32, context.Canceled)
	})
}

func TestABadStepEndsItsRequestsAndNotTheBatcher(t *testing.T) {
	for want, fail := range map[string]func() error{
		"boom":           func() error { return errBoom },
		"panic: oh no":   func() error { panic("oh no") },
		"runtime.Goexit": func() error { runtime.Goexit(); return nil },
	} {
		withStepper(t, sched.ContinuousConfig{Slots: 1}, func(t *testing.T, s *stepper) {
			s.fail = fail
			failed, next := s.ask(t.Context(), 5), s.ask(t.Context(), 2)
			s.expect(next, 2, nil)
			require.ErrorContains(t, failed.Err(), want)
			s.expect(failed, 1, failed.Err())
		})
	}
}

func TestClosingAContinuousBatcher(t *testing.T) {
	withStepper(t, sched.ContinuousConfig{Slots: 1}, func(t *testing.T, s *stepper) {
		unread, active, queued := s.ask(t.Context(), 40), s.ask(t.Context(), 9), s.ask(t.Context(), 1)
		time.Sleep(40*time.Second + time.Millisecond)
		require.NoError(t, s.Close())
		s.expect(unread, 32, gpu.ErrClosed)
		s.expect(active, 1, gpu.ErrClosed)
		s.expect(queued, 0, gpu.ErrClosed)
		_, err := s.Submit(t.Context(), 1)
		require.ErrorIs(t, err, gpu.ErrClosed)
	})
	_, err := sched.NewContinuousBatcher[int, int](nil, sched.ContinuousConfig{}).Submit(t.Context(), 1)
	require.ErrorContains(t, err, "the function is nil")
	_, err = sched.NewContinuousBatcher(new(stepper).step, sched.ContinuousConfig{Slots: -1}).Submit(t.Context(), 1)
	require.ErrorContains(t, err, "a negative count")
}

func TestRequestsNeverSeeEachOthersSlotsThoughManyAreCancelled(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const slots, steps = 4, 6
		cache, got := gputest.Zeros(t, d, slots), make([]uint32, slots)
		batcher := sched.NewContinuousBatcher(func(ctx context.Context, batch []*sched.Sequence[uint32, uint32]) error {
			g := graph.New()
			for _, q := range batch {
				mine := cache.Slice(q.Slot(), q.Slot()+1)
				if q.Steps() == 0 {
					g.Add(graph.Fill(mine, q.In))
				}
				g.Add(add(mine, 1))
			}
			err := s.Run(ctx, g.Add(graph.Download(got, cache)))
			for _, q := range batch {
				if q.Emit(got[q.Slot()]); q.Steps()+1 == steps {
					q.Finish(nil)
				}
			}
			return err
		}, sched.ContinuousConfig{Slots: slots})
		defer batcher.Close()
		var callers errgroup.Group
		for i := range uint32(100) {
			callers.Go(func() error {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				results, patience := must(batcher.Submit(ctx, 100*i)), rand.New(rand.NewPCG(uint64(i), 0)).IntN(2*steps)
				var all []uint32
				for v := range results.C() {
					if all = append(all, v); len(all) == patience {
						cancel()
					}
				}
				if !slices.Equal(all, count(len(all), 100*i+1)) || results.Err() == nil && len(all) != steps {
					return fmt.Errorf("request %d got %v", i, all)
				}
				return nil
			})
		}
		require.NoError(t, callers.Wait())
	})
}
