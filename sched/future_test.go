package sched_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// Guarantees 4 and 5: every future resolves once and never early, and Done means quiet.

var errBoom = errors.New("boom")

func TestAFailureResolvesEveryFuture(t *testing.T) {
	for name, c := range map[string]struct {
		fail    func() error
		message string
		is      error
		stack   bool
	}{
		"error":       {func() error { return errBoom }, "boom", errBoom, false},
		"panic":       {func() error { panic("ouch") }, "panic: ouch", nil, true},
		"error panic": {func() error { panic(errBoom) }, "panic: boom", errBoom, true},
		"Goexit":      {func() error { runtime.Goexit(); return nil }, "it called runtime.Goexit", nil, true},
	} {
		for _, kind := range []string{"host", "closure"} {
			t.Run(name+" in "+kind, func(t *testing.T) {
				each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
					x, broken := gputest.Zeros(t, d, 1), true
					fn := func(context.Context) error {
						if broken {
							return c.fail()
						}
						return nil
					}
					before, culprit, kernel, host := add(x, 1), graph.Host("culprit", fn), add(x, 10), do("last", func() {})
					if kind == "closure" {
						culprit = graph.GPU("culprit", func(ctx context.Context, _ *gpu.Stream) error { return fn(ctx) })
					}
					g := graph.New().Then(before).Then(culprit).Then(kernel).Then(host)
					r := s.Submit(t.Context(), g)
					early := r.Future(host)

					var failure *sched.TaskError
					require.ErrorAs(t, gputest.Await(t, r), &failure)
					require.EqualError(t, r.Err(), `task "culprit": `+c.message)
					assert.Equal(t, "culprit", failure.Task)
					assert.True(t, c.is == nil || errors.Is(r.Err(), c.is))
					assert.Equal(t, c.stack, len(failure.Stack) > 0)
					if c.stack {
						assert.Contains(t, string(failure.Stack), "future_test.go")
					}
					require.ErrorIs(t, early.Err(), sched.ErrSkipped)
					assert.Equal(t, []uint32{1}, gputest.Read(t, x))

					broken = false
					require.NoError(t, run(t, s, g), "each run fails alone")
					require.NoError(t, gputest.Await(t, r.Future(before)))
					assert.Equal(t, r.Err(), r.Future(culprit).Err())
					require.ErrorIs(t, r.Future(kernel).Err(), sched.ErrSkipped)
					assert.Same(t, early, r.Future(host))
				})
			})
		}
	}
}

func TestAWatchedTaskResolvesWhileItsSuccessorRuns(t *testing.T) {
	for _, replayed := range []bool{false, true} {
		t.Run(fmt.Sprint("replayed=", replayed), func(t *testing.T) {
			each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
				gate, first := gputest.NewGate(t, d), emptyKernel().Watch()
				g := graph.New().Then(first).Then(graph.Launch(gate.Launch()))
				if replayed {
					gate.Open()
					runUntilReplayed(t, s, g)
					gate.Shut()
				}
				r := s.Submit(t.Context(), g)
				require.NoError(t, gputest.Await(t, r.Future(first)))
				assert.False(t, r.Ready())
				gate.Open()
				require.NoError(t, gputest.Await(t, r))
				require.ErrorContains(t, r.Future(emptyKernel()).Err(), "not in the run's graph")
				require.ErrorContains(t, r.Future(nil).Err(), "nil")
			})
		})
	}
}

func TestAShortRunIsSeenWhileALongOneIsPending(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate := gputest.NewGate(t, d)
		long := s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())))
		gate.AwaitEntry(t)
		gputest.Pending(t, long) // long enough for the poller to fall asleep
		short := graph.New().Then(emptyKernel())
		for range 100 {
			require.NoError(t, run(t, s, short))
		}
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, gputest.Await(t, long))
	})
}

func TestADelayedEnqueueKeepsItsConsumerWaiting(t *testing.T) {
	release := make(chan struct{})
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuLaunchKernel" && c.Kernel == "add" {
			<-release
		}
		return nil
	}))
	d := p.Devices()[0]
	x, y := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
	producer, host := add(x, 1).Watch(), do("host", func() {})
	consumer := mix(y, x, 0).After(host).Watch()
	r := newScheduler(t, p).Submit(t.Context(), graph.New().Add(producer, host, consumer))
	gputest.Pending(t, r.Future(producer), r.Future(consumer))
	close(release)
	require.NoError(t, gputest.Await(t, r))
	assert.Equal(t, []uint32{7}, gputest.Read(t, y))
}

func TestARunWaitsForStartedWorkHoweverItIsStopped(t *testing.T) {
	errCause := errors.New("the user left")
	for name, want := range map[string][]error{
		"error": {errBoom}, "cancel": {context.Canceled, errCause}, "Close": {gpu.ErrClosed, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				gate, slow, fail, cause := gputest.NewGate(t, d), newBlocker(t), make(chan struct{}), make(chan error, 1)
				kernel, skipped := graph.Launch(gate.Launch()), never(t).Watch()
				listening := make(chan struct{})
				r := s.Submit(ctx, graph.New().Add(kernel, slow.Task, skipped.After(kernel),
					graph.Host("listener", func(ctx context.Context) error {
						close(listening)
						<-ctx.Done()
						cause <- context.Cause(ctx)
						return ctx.Err()
					}),
					graph.Host("failer", func(ctx context.Context) error {
						select {
						case <-fail:
							return errBoom
						case <-ctx.Done():
							return nil
						}
					})))
				gate.AwaitEntry(t)
				gputest.Receive(t, slow.entered)
				gputest.Receive(t, listening)

				closed := make(chan error, 1)
				switch name {
				case "error":
					close(fail)
				case "cancel":
					cancel(errCause)
				default:
					go func() { closed <- s.Close() }()
				}
				require.ErrorIs(t, gputest.Receive(t, cause), want[len(want)-1])
				require.ErrorIs(t, gputest.Await(t, r.Future(skipped)), sched.ErrSkipped)

				impatient, stop := context.WithTimeout(t.Context(), time.Millisecond)
				defer stop()
				require.ErrorIs(t, r.Wait(impatient), context.DeadlineExceeded)
				close(slow.release)
				gputest.Pending(t, r)
				assert.Empty(t, closed)
				gate.Open()
				for _, err := range want {
					require.ErrorIs(t, gputest.Await(t, r), err)
				}
				assert.True(t, gate.Left())
				require.NoError(t, r.Future(kernel).Err())
				if name == "Close" {
					require.NoError(t, gputest.Receive(t, closed))
				}
			})
		})
	}
}

func TestAFailedClosuresWorkIsWaitedFor(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate := gputest.NewGate(t, d)
		closure := graph.GPU("half done", func(_ context.Context, on *gpu.Stream) error {
			return errors.Join(on.Launch(gate.Launch()), errBoom)
		}).Uses(gate.Use()).Watch()
		r := s.Submit(t.Context(), graph.New().Then(closure))
		gate.AwaitEntry(t)
		gputest.Pending(t, r, r.Future(closure))
		gate.Open()
		require.ErrorIs(t, gputest.Await(t, r), errBoom)
	})
}

// A goroutine that would only wait may spin on a short watch itself, but not while it has more to enqueue.
func TestAShortWatchedTaskIsSeenWhateverItsSegmentDoesNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, short, next := newScheduler(t, p), spin("short", 10*time.Microsecond).Watch(), func() {}
		g := graph.New().Then(short).Then(graph.GPU("closure", func(context.Context, *gpu.Stream) error { next(); return nil }))
		for range 3 {
			require.NoError(t, run(t, s, g))
		}
		next = func() { time.Sleep(time.Second); panic(errBoom) }
		r, start := s.Submit(t.Context(), g), time.Now()
		require.NoError(t, gputest.Await(t, r.Future(short)))
		assert.Equal(t, 10*time.Microsecond, time.Since(start))
		require.ErrorIs(t, gputest.Await(t, r), errBoom)
	})
}

func TestATracedKernelIsWaitedForIfItsTimingFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var launched atomic.Bool
		p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
			if c.Name == "cuLaunchKernel" {
				launched.Store(true)
			} else if c.Name == "cuEventRecord" && launched.Swap(false) {
				return errBoom
			}
			return nil
		}))
		task, start := spin("spin", time.Second), time.Now()
		r := newScheduler(t, p).Submit(sched.WithTrace(t.Context(), new(sched.Trace)), graph.Group(task))
		require.ErrorIs(t, gputest.Await(t, r.Future(task)), errBoom)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestALateTaskThatHasRunIsNotReportedAsSkipped(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate := gputest.NewGate(t, d)
		task := late(func() *graph.Task { return graph.Launch(gate.Launch()) }, gate.Use(), gpu.Out(gpu.Mem(make([]byte, 1))))
		r := s.Submit(t.Context(), graph.Group(task))
		gate.AwaitEntry(t)
		r.Cancel(nil)
		gate.Open()
		require.ErrorIs(t, gputest.Await(t, r), context.Canceled)
		require.NoError(t, gputest.Await(t, r.Future(task)))
	})
}

func TestAFailedRunDoesNotWaitForAStreamThatItHasGivenBack(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate, short, fail := gputest.NewGate(t, d), emptyKernel().Watch(), make(chan struct{})
		r := s.Submit(t.Context(), graph.Group(short, graph.GPU("bad", func(context.Context, *gpu.Stream) error {
			<-fail
			return errBoom
		})))
		assert.NoError(t, gputest.Await(t, r.Future(short)))
		holdGate(t, s, gate) // on the stream of short, which is the first idle one
		close(fail)
		require.ErrorIs(t, gputest.Await(t, r), errBoom)
		assert.False(t, gate.Left())
		gate.Open()
	})
}
