package sched_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func replayable(fn func(*gpu.Stream) error, uses ...gpu.Access) *graph.Task {
	return graph.GPU("replayable", func(_ context.Context, on *gpu.Stream) error { return fn(on) }).Uses(uses...).Replayable()
}

func addOn(on *gpu.Stream, x *gpu.Buffer[uint32], v uint32) error {
	return on.Launch(gputest.Add, gpu.Cover(x.Len()), int32(x.Len()), v, x)
}

func TestAReplayableClosureRunsOncePerRunAndIsThenNotCalled(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, calls := gputest.Zeros(t, d, 1), 0
		g := graph.New().Then(add(x, 1)).Then(replayable(func(on *gpu.Stream) error {
			calls++
			return errors.Join(addOn(on, x, 10), addOn(on, x, 100))
		}, x)).Then(replayable(func(*gpu.Stream) error { return nil })).Then(add(x, 1000))
		runs := runUntilReplayed(t, s, g)
		assert.Equal(t, runs+1, calls)
		for range 5 {
			require.NoError(t, run(t, s, g))
		}
		assert.Equal(t, runs+1, calls)
		assert.Equal(t, []uint32{1111 * uint32(runs+5)}, gputest.Read(t, x))
	})
}

func TestWhatCannotBeCapturedStaysOnStreams(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
		e, err := event.New(d)
		require.NoError(t, err)
		initial := gpu.NewStreamLocal(func(on *gpu.Stream) (int, error) { return 0, gpu.Fill(on, y, 0) }, nil)
		for name, fn := range map[string]func(*gpu.Stream) error{
			"upload":           func(on *gpu.Stream) error { return gpu.Upload(on, y, []uint32{1}) },
			"wait":             func(on *gpu.Stream) error { return on.Synchronize(t.Context()) },
			"event":            e.Record,
			"an ignored error": func(on *gpu.Stream) error { _ = e.Record(on); return d.Err() },
			"work on opening":  func(on *gpu.Stream) error { return initial.With(on, func(int) error { return nil }) },
		} {
			calls := 0
			adds := func() *graph.Graph {
				return chain(20, func() *graph.Task { return replayable(func(on *gpu.Stream) error { return addOn(on, x, 1) }, x) })
			}
			g := graph.New().Then(graph.Fill(x, 0)).Then(adds()).Then(replayable(func(on *gpu.Stream) error {
				calls++
				return errors.Join(addOn(on, x, 100), fn(on))
			}, x, y)).Then(adds())
			runUntilReplayed(t, s, g)
			before := calls
			require.NoError(t, run(t, s, g), name)
			assert.Equal(t, before+1, calls, name)
			assert.Equal(t, 2, replayed(t, s, g), name)
			assert.Equal(t, []uint32{140}, gputest.Read(t, x), name)
		}
	})
}

func TestCapturedWorkSharesAWorkspaceOnlyInOrder(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		workspace := gpu.NewStreamLocal(func(on *gpu.Stream) (*gpu.Buffer[uint32], error) { return gpu.Alloc[uint32](on.Device(), 64) },
			(*gpu.Buffer[uint32]).Free)
		const graphs, tasks = 3, 24
		out, all := gputest.Zeros(t, d, graphs*tasks), []*graph.Graph{}
		for i := range graphs * tasks {
			if i%tasks == 0 {
				all = append(all, graph.New())
			}
			mine := out.Slice(i, i+1)
			all[i/tasks].Add(replayable(func(on *gpu.Stream) error {
				return workspace.With(on, func(w *gpu.Buffer[uint32]) error {
					return errors.Join(gpu.Fill(on, w, uint32(i)), addOn(on, w, 1), gpu.Copy(on, mine, w.Slice(w.Len()-1, w.Len())))
				})
			}, gpu.Out(mine)))
		}
		for _, g := range all {
			runUntilReplayed(t, s, g)
		}
		for range 10 {
			require.NoError(t, event.WaitAll(t.Context(), s.Submit(t.Context(), all[0]), s.Submit(t.Context(), all[1]), s.Submit(t.Context(), all[2])))
			require.Equal(t, count(graphs*tasks, 1), gputest.Read(t, out))
		}
	}, sched.Streams(4))
}

func TestAReplayKeepsWhatItsClosureFreedButNotWhatItDeclares(t *testing.T) {
	p, backend := gputest.Sim(t)
	s, d := newScheduler(t, p), p.Devices()[0]
	x, err := gpu.Alloc[uint32](d, 1<<18)
	require.NoError(t, err)
	g := graph.Group(replayable(func(on *gpu.Stream) error {
		temporary, err := gpu.Alloc[uint32](d, 1)
		return errors.Join(err, gpu.Fill(on, temporary, 4), gpu.Copy(on, x.Slice(0, 1), temporary), temporary.Free())
	}, x))
	runUntilReplayed(t, s, g)
	require.NoError(t, run(t, s, g))
	assert.EqualValues(t, 4, gputest.Read(t, x.Slice(0, 1))[0])
	require.NoError(t, x.Free())
	gputest.Eventually(t, "the declared buffer is freed", func() bool { return backend.Live().Bytes < 1<<20 })
	runtime.KeepAlive(g)
	gputest.Eventually(t, "the captures go with their graph", func() bool {
		runtime.GC()
		_, _, err := d.MemInfo()
		return err == nil && backend.Live().Graphs == 0 && backend.Live().Streams == 16
	})
}

func TestACaptureDisturbsNothingAndNothingDisturbsIt(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
		var pooled *gpu.Stream
		g := graph.Group(replayable(func(on *gpu.Stream) error {
			if pooled == nil {
				pooled = on
			}
			if on != pooled { // in the middle of the capture
				var others sync.WaitGroup
				others.Go(func() { assert.NoError(t, run(t, s, graph.Group(add(y, 1)))) })
				others.Go(func() { assert.NoError(t, gputest.Zeros(t, d, 100).Free()) })
				others.Go(func() { assert.NoError(t, d.Synchronize(t.Context())) })
				others.Go(runtime.GC)
				others.Wait()
			}
			return addOn(on, x, 1)
		}, x))
		runs := runUntilReplayed(t, s, g)
		require.NoError(t, run(t, s, g))
		assert.Equal(t, []uint32{uint32(runs + 1)}, gputest.Read(t, x))
		assert.Equal(t, []uint32{1}, gputest.Read(t, y))
	}, sched.Streams(1))
}

func TestAClosureThatPanicsOnlyWhenCapturedStaysOnStreams(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		g := graph.Group(replayable(func(on *gpu.Stream) error {
			must(0, on.Synchronize(t.Context()))
			return addOn(on, x, 1)
		}, x))
		for range 8 {
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
		}
		assert.Equal(t, []uint32{8}, gputest.Read(t, x))
	})
}

func TestACaptureInACancelledRunIsNotKept(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, calls := gputest.Zeros(t, d, 1), 0
		ctx, cancel := context.WithCancel(t.Context())
		g := graph.New().Then(graph.Fill(x, 0)).Then(graph.GPU("closure", func(ctx context.Context, on *gpu.Stream) (err error) {
			if calls++; calls == 5 {
				cancel()
			}
			for i := 0; i < 10 && ctx.Err() == nil && err == nil; i++ {
				err = addOn(on, x, 1)
			}
			return err
		}).Uses(x).Replayable())
		for i := range 4 {
			assert.Equal(t, i == 3, s.Run(ctx, g) != nil)
			s.AwaitBuilds()
		}
		runUntilReplayed(t, s, g)
		require.NoError(t, run(t, s, g))
		assert.Equal(t, []uint32{10}, gputest.Read(t, x))
	})
}
