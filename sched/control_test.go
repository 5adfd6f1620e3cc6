package sched_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// times is a condition that holds n times, then fails once, and so on.
func times(n int) func(context.Context) (bool, error) {
	asked := 0
	return func(context.Context) (bool, error) {
		asked++
		return asked%(n+1) != 0, nil
	}
}

func when(holds *bool) func(context.Context) (bool, error) {
	return func(context.Context) (bool, error) { return *holds, nil }
}

func TestIfRunsOneBodyAndInheritsTheUsesOfBoth(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y, got, holds := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1), make([]uint32, 2), false
		yes, no := add(x, 1), add(y, 2)
		g := graph.New().Add(graph.Fill(x, 10), graph.Fill(y, 20),
			graph.If("if", when(&holds), graph.Group(yes), graph.Group(no)), graph.If("empty", when(&holds), nil, nil),
			graph.Download(got[:1], x), graph.Download(got[1:], y))
		for i := range 12 {
			holds = i%3 == 0
			r := s.Submit(t.Context(), g)
			taken, other, want := r.Future(yes), r.Future(no), []uint32{11, 20}
			if !holds {
				taken, other, want = other, taken, []uint32{10, 22}
			}
			require.NoError(t, gputest.Await(t, r))
			assert.Equal(t, want, got)
			require.True(t, taken.Ready())
			require.NoError(t, taken.Err())
			require.ErrorIs(t, other.Err(), sched.ErrSkipped)
		}
		require.ErrorContains(t, run(t, s, graph.New().Then(graph.If("if", when(&holds), nil, graph.Group(add(x, 1))), graph.Fill(x, 0))), "conflict")
	})
}

func TestWhileAsksAfterEachRoundAndItsBodyIsReplayed(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, got := gputest.Zeros(t, d, 1), []uint32{0}
		step := add(x, 3)
		below := func(context.Context) (bool, error) {
			s.AwaitBuilds()
			return got[0] < 300, nil
		}
		g := graph.New().Then(graph.While("loop", below, graph.New().Add(step, graph.Download(got, x))))
		r := s.Submit(t.Context(), g)
		require.NoError(t, x.Free(), "the run holds its bodies' memory")
		require.NoError(t, gputest.Await(t, r))
		require.NoError(t, r.Future(step).Err())
		assert.Equal(t, []uint32{300}, got)
		assert.Equal(t, 1, replayed(t, s, g))
		require.ErrorIs(t, run(t, s, g), gpu.ErrClosed)

		unused := never(t)
		r = s.Submit(t.Context(), graph.New().Then(graph.While("never", times(0), graph.Group(unused))))
		require.NoError(t, gputest.Await(t, r))
		require.ErrorIs(t, r.Future(unused).Err(), sched.ErrSkipped)
	})
}

func TestAFailureInABodyIsFeltAtOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate, cancelled := gputest.NewGate(t, d), make(chan struct{})
		failing := do("failing", func() {
			gate.AwaitEntry(t)
			panic(errBoom)
		})
		sibling := graph.Host("sibling", func(ctx context.Context) error {
			<-ctx.Done()
			close(cancelled)
			return nil
		})
		held, after := graph.Launch(gate.Launch()), never(t)
		loop := graph.While("loop", times(9), graph.Group(graph.If("if", times(1), graph.New().Then(held, failing).Then(after), nil)))
		r := s.Submit(t.Context(), graph.New().Then(loop, sibling))
		skipped, finished := r.Future(after), r.Future(held)
		gputest.Receive(t, cancelled)
		gputest.Pending(t, r, finished)
		gate.Open()

		var failure *sched.TaskError
		require.ErrorAs(t, gputest.Await(t, r), &failure)
		require.EqualError(t, r.Err(), `in "if": task "failing": panic: boom`)
		assert.NotEmpty(t, failure.Stack)
		require.ErrorIs(t, r.Future(loop).Err(), errBoom)
		require.ErrorIs(t, r.Future(failing).Err(), errBoom)
		require.ErrorIs(t, skipped.Err(), sched.ErrSkipped)
		assert.True(t, finished.Ready() && finished.Err() == nil)
	})
}

func TestConditionsFailAndLoopsAreCancelled(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		for want, fail := range map[string]func() error{
			`task "loop": boom`:                     func() error { return errBoom },
			`task "loop": panic: oh no`:             func() error { panic("oh no") },
			`task "loop": it called runtime.Goexit`: func() error { runtime.Goexit(); return nil },
		} {
			rounds := 0
			step := do("step", func() { rounds++ })
			r := s.Submit(t.Context(), graph.New().Then(graph.While("loop", func(context.Context) (bool, error) {
				if rounds < 2 {
					return true, nil
				}
				return true, fail()
			}, graph.Group(step))))
			last := r.Future(step)
			require.EqualError(t, gputest.Await(t, r), want)
			assert.True(t, last.Ready() && last.Err() == nil && rounds == 2)
		}

		rounds := 0
		third := graph.Host("third", func(context.Context) error {
			if rounds++; rounds == 3 {
				return errBoom
			}
			return nil
		})
		require.EqualError(t, run(t, s, graph.New().Then(graph.While("loop", times(9), graph.Group(third)))), `in round 3 of "loop": task "third": boom`)

		forever := func() *graph.Graph { return graph.New().Then(graph.While("forever", when(new(true)), graph.New())) }
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, closed := s.Submit(ctx, forever()), s.Submit(t.Context(), forever())
		gputest.Pending(t, cancelled, closed)
		cancel()
		require.ErrorIs(t, gputest.Await(t, cancelled), context.Canceled)
		require.NoError(t, s.Close())
		require.ErrorIs(t, closed.Err(), gpu.ErrClosed)
		require.ErrorIs(t, closed.Err(), context.Canceled)
	})
}

func TestAWatchedTaskInAnIfResolvesBeforeItsBodyEnds(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		first, second, watched := newBlocker(t), newBlocker(t), emptyKernel().Watch()
		r := s.Submit(t.Context(), graph.New().Then(first).Then(graph.If("if", times(1), graph.New().Then(watched).Then(second), nil)))
		f := r.Future(watched)
		gputest.Pending(t, f)
		close(first.release)
		require.NoError(t, gputest.Await(t, f))
		assert.Same(t, f, r.Future(watched))
		assert.False(t, r.Ready())
		close(second.release)
	})
}

func TestBadBodiesFailBeforeAnythingRuns(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		a, b, outside, shared, freed := never(t), never(t), never(t), graph.New(), gputest.Zeros(t, d, 1)
		require.NoError(t, freed.Free())
		broken := &gpu.Kernel{Name: "broken", Source: "not C++"}
		for want, task := range map[string]*graph.Task{
			"its condition is nil":                  graph.If("if", nil, nil, nil),
			"its body is nil":                       graph.While("loop", times(1), nil),
			"a sub-graph is repeated":               graph.If("if", times(1), shared, shared),
			`"if": its body: the graph has a cycle`: graph.If("if", times(1), nil, graph.Group(a.After(b), b.After(a))),
			"no edge crosses":                       graph.While("loop", times(1), graph.Group(never(t).After(outside))),
			`task "copy": mismatched`:               graph.While("loop", times(0), graph.Group(graph.Copy(freed, freed.Slice(0, 0)))),
			"has been freed":                        graph.While("loop", times(0), graph.Group(add(freed, 1))),
			`task "broken": kernel "broken"`:        graph.If("if", times(0), graph.Group(graph.If("inner", times(0), graph.Group(graph.Launch(broken, gputest.One)), nil)), nil),
		} {
			require.ErrorContains(t, run(t, s, graph.New().Then(never(t)).Then(task)), want)
		}
		require.ErrorContains(t, run(t, s, shared), "is a sub-graph of another")
	})
}

func TestATaskInABodyCannotWaitForItsOwnGraph(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		g := graph.New()
		g.Then(graph.If("if", times(1), graph.Group(graph.Host("again", func(ctx context.Context) error { return s.Run(ctx, g) })), nil))
		require.ErrorIs(t, run(t, s, g), sched.ErrDeadlock)
	})
}

func TestStepsWaitForEventsAndChannels(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, gate, stream := gputest.Zeros(t, d, 1), gputest.NewGate(t, d), gputest.Stream(t, d)
		require.NoError(t, stream.Launch(gate.Launch()))
		require.NoError(t, gpu.Fill(stream, x, 5))
		filled, err := event.Record(stream)
		require.NoError(t, err)
		var ready event.Host
		values, signal, value := make(chan uint32), make(chan struct{}), []uint32{0}
		y := gputest.Zeros(t, d, 1)
		g := graph.New().Then(graph.Wait("device", filled), graph.Wait("host", &ready), graph.Receive("signal", signal, nil)).
			Then(graph.New().Add(graph.Receive("value", values, &value[0]), graph.Upload(y, value), mix(x, y, 0)))
		r := s.Submit(t.Context(), g)
		for _, release := range []func(){ready.Record, func() { close(signal) }, gate.Open, func() { values <- 2 }} {
			gputest.Pending(t, r)
			release()
		}
		require.NoError(t, gputest.Await(t, r))
		assert.Equal(t, []uint32{5*31 + 2*7}, gputest.Read(t, x))

		ctx, cancel := context.WithCancel(t.Context())
		r = s.Submit(ctx, g)
		gputest.Pending(t, r)
		cancel()
		require.ErrorIs(t, gputest.Await(t, r), context.Canceled)
		close(values)
		require.EqualError(t, run(t, s, g), `task "value": its channel is closed`)
		require.ErrorIs(t, run(t, s, graph.Group(graph.Wait("run", r))), context.Canceled)
		require.ErrorContains(t, run(t, s, graph.Group(graph.Wait("nil", (*sched.Run)(nil)))), "what it waits for is nil")
		require.ErrorContains(t, run(t, s, graph.Group(graph.Receive[int]("nil", nil, nil))), "its channel is nil")
	})
}

func TestWaitingForAnyOrAllResults(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		slow, quick := newBlocker(t), newBlocker(t)
		runs := []*sched.Run{
			s.Submit(t.Context(), graph.Group(slow.Task)),
			s.Submit(t.Context(), graph.New().Then(quick).Then(graph.Host("fail", func(context.Context) error { return errBoom }))),
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		i, err := event.WaitAny(ended, runs...)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, -1, i)

		go close(quick.release)
		i, err = event.WaitAny(t.Context(), runs...)
		require.ErrorIs(t, err, errBoom)
		assert.Equal(t, 1, i)
		require.ErrorIs(t, event.WaitAll(ended, runs[1], runs[0]), context.Canceled, "a failure does not end the wait")

		go close(slow.release)
		require.ErrorIs(t, event.WaitAll(t.Context(), runs[1], runs[0]), errBoom)
		assert.True(t, runs[0].Ready())
		require.NoError(t, event.WaitAll[event.Completion](ended, runs[0], runs[1].Future(quick.Task)))
		require.NoError(t, event.WaitAll[*sched.Run](ended))
		require.ErrorContains(t, event.WaitAll(ended, runs[0], nil), "is nil")
		_, err = event.WaitAny[*sched.Run](t.Context())
		require.ErrorContains(t, err, "from 1 to 65535")
	})
}

func TestWaitingForAnyRunThatCannotEndIsADeadlock(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		g, first := graph.New(), true
		g.Then(graph.Host("again", func(ctx context.Context) error {
			if !first {
				return nil
			}
			first = false
			later := s.Submit(t.Context(), g)
			i, err := event.WaitAny(ctx, later, s.Submit(ctx, graph.Group(emptyKernel())))
			assert.True(t, i == 1 && err == nil)
			_, err = event.WaitAny(ctx, later)
			return err
		}))
		require.ErrorIs(t, run(t, s, g), sched.ErrDeadlock)
	})
}
