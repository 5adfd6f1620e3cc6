package sched_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// workspaces stands for a library that keeps memory with each stream.
type workspaces struct {
	local *gpu.StreamLocal[*gpu.Buffer[uint32]]
	made  atomic.Int32
}

func newWorkspaces() *workspaces {
	w := new(workspaces)
	w.local = gpu.NewStreamLocal(func(on *gpu.Stream) (*gpu.Buffer[uint32], error) {
		w.made.Add(1)
		return gpu.Alloc[uint32](on.Device(), 1)
	}, (*gpu.Buffer[uint32]).Free)
	return w
}

// store sets out to v+8, by way of the workspace.
func (w *workspaces) store(out *gpu.Buffer[uint32], v uint32) *graph.Task {
	return replayable(func(on *gpu.Stream) error {
		return w.local.With(on, func(space *gpu.Buffer[uint32]) error {
			err := gpu.Fill(on, space, v)
			for range 8 {
				err = errors.Join(err, addOn(on, space, 1))
			}
			return errors.Join(err, gpu.Copy(on, out, space))
		})
	}, gpu.Out(out))
}

func TestGraphsThatTakeTurnsShareOneWorkspace(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		w, out, all := newWorkspaces(), gputest.Zeros(t, d, 256), make([]*graph.Graph, 256)
		for i := range all {
			all[i] = graph.Group(w.store(out.Slice(i, i+1), uint32(i)))
			runUntilReplayed(t, s, all[i])
		}
		require.NoError(t, run(t, s, graph.Group(graph.Fill(out, 0))))
		for _, g := range all {
			require.Equal(t, 1, replaysIn(t, s, g))
		}
		assert.Equal(t, count(256, 8), gputest.Read(t, out))
		assert.EqualValues(t, 2, w.made.Load(), "one for the first runs, and one for the replays")
	})
}

func TestGraphsThatOverlapNeverShareAWorkspaceAtOnce(t *testing.T) {
	const streams = 6
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		w := newWorkspaces()
		var callers errgroup.Group
		graphs, got := make([]*graph.Graph, 4*streams), make([]uint32, 4*streams)
		for i := range graphs {
			out := gputest.Zeros(t, d, 1)
			graphs[i] = graph.New().Add(w.store(out, 100*uint32(i)), graph.Download(got[i:i+1], out))
			runUntilReplayed(t, s, graphs[i]) // all on the same private stream
		}
		before := s.Stats().Replays
		for i, g := range graphs {
			callers.Go(func() error {
				for range 40 {
					if err := s.Run(t.Context(), g); err != nil || got[i] != 100*uint32(i)+8 {
						return errors.Join(err, fmt.Errorf("graph %d stored %d", i, got[i]))
					}
				}
				return nil
			})
		}
		require.NoError(t, callers.Wait())
		assert.Greater(t, int(s.Stats().Replays-before), 30*len(graphs))
		assert.LessOrEqual(t, int(w.made.Load()), 2*streams)
	}, sched.Streams(streams))
}

func TestAReplayDoesNotWaitForAnotherGraphsWorkspace(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		w, gate, out := newWorkspaces(), gputest.NewGate(t, d), gputest.Zeros(t, d, 2)
		slow, quick := graph.New().Then(graph.Launch(gate.Launch())).Then(w.store(out.Slice(0, 1), 1)), graph.Group(w.store(out.Slice(1, 2), 2))
		gate.Open()
		runUntilReplayed(t, s, slow)
		runUntilReplayed(t, s, quick)
		gate.Shut()
		held := s.Submit(t.Context(), slow)
		gate.AwaitEntry(t)
		require.NoError(t, run(t, s, quick))
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, gputest.Await(t, held))
		assert.Equal(t, []uint32{9, 10}, gputest.Read(t, out))
	})
}

// keyed returns a graph whose closure adds *v to *to.
func keyed(x *gpu.Buffer[uint32], to **gpu.Buffer[uint32], v *uint32, calls *int) *graph.Graph {
	return graph.Group(late(func() *graph.Task {
		to, v := *to, *v
		return replayable(func(on *gpu.Stream) error {
			*calls++
			return addOn(on, to, v)
		}, to).ReplayableAs(fmt.Sprint(v))
	}, x))
}

func TestAClosureThatLateChoosesIsReplayedByItsKeyAndItsMemory(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, v, calls, want := gputest.Zeros(t, d, 2), uint32(0), 0, []uint32{0, 0}
		to := x
		g := keyed(x, &to, &v, &calls)
		round := func(values ...uint32) (replays int) {
			for _, v = range values {
				for i := range 2 {
					to, want[i] = x.Slice(i, i+1), want[i]+v<<i
					for range 1 + i {
						replays += replaysIn(t, s, g)
						s.AwaitBuilds()
					}
				}
			}
			require.Equal(t, want, gputest.Read(t, x))
			return replays
		}
		round(1, 10, 1, 10, 1, 10)
		before := calls
		assert.Equal(t, 6, round(10, 1))
		assert.Equal(t, before, calls)

		for v = 100; v < 130; v++ { // these never recur
			want[1] += v
			require.Zero(t, replaysIn(t, s, g))
		}
		assert.Equal(t, before+30, calls, "and are not captured")
		assert.Equal(t, 5, round(1, 10), "the first goes on streams, and shows that old keys are back")
	})
}

func TestAKeyedClosureDoesNotStandInForOneOfAnotherLengthOrForNothing(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, n := gputest.Zeros(t, d, 2), 2
		g := graph.New().Add(graph.Fill(x, 0), late(func() *graph.Task {
			to := x.Slice(0, n)
			if n == 0 {
				return add(to, 1)
			}
			return replayable(func(on *gpu.Stream) error { return addOn(on, to, 1) }, to).ReplayableAs("add")
		}, x))
		runUntilReplayed(t, s, g)
		for n = range 3 {
			require.NoError(t, run(t, s, g))
			require.Equal(t, []uint32{1, 1, 0, 0}[2-n:][:2], gputest.Read(t, x))
		}
	})
}

func TestKeyedClosuresOfOneLaneNeverShareItsWorkspaceAtOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		w, out, g := newWorkspaces(), gputest.Zeros(t, d, 8), graph.New()
		for i := range out.Len() {
			mine := out.Slice(i, i+1)
			g.Add(late(func() *graph.Task { return w.store(mine, uint32(i)).ReplayableAs("store") }, mine))
		}
		runUntilReplayed(t, s, g)
		for range 20 {
			require.Equal(t, 1, replaysIn(t, s, g))
			require.Equal(t, count(8, 8), gputest.Read(t, out))
		}
	}, sched.Streams(2))
}

func TestASegmentKeepsItsLatestVariants(t *testing.T) {
	p, backend := gputest.Sim(t)
	s, x, v, calls := newScheduler(t, p), gputest.Zeros(t, p.Devices()[0], 1), uint32(0), 0
	g, want := keyed(x, &x, &v, &calls), uint32(0)
	for v = range 1100 {
		for range 4 {
			want += v
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
		}
	}
	assert.Equal(t, []uint32{want}, gputest.Read(t, x))
	gputest.Eventually(t, "the oldest are released", func() bool { return backend.Live().Graphs == 2*1024 }) // with their captures
	assert.Equal(t, 1, replaysIn(t, s, g))
	v = 1
	assert.Zero(t, replaysIn(t, s, g))
}

func TestKindsOfWorkThatRecurAreAllReplayed(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y, kind := gputest.Zeros(t, d, 1), gputest.Alloc[uint32](t, d, 7), 0
		g := graph.New().Add(graph.Fill(x, 1), late(func() *graph.Task {
			return []*graph.Task{graph.Fill(x.Slice(0, 0), 0), add(x, 2), graph.Fill(x, 5), graph.Copy(x, y)}[kind]
		}, x, gpu.In(y)))
		runUntilReplayed(t, s, g) // with nothing to do
		for round := range 4 {
			for kind = range 4 {
				replays := replaysIn(t, s, g)
				require.Equal(t, []uint32{uint32(1 + 2*kind)}, gputest.Read(t, x))
				require.True(t, round < 2 || replays == 1, "kind %d in round %d", kind, round)
				s.AwaitBuilds()
			}
		}
	})
}

func TestAKeyedClosureThatCannotBeCapturedStillRuns(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		g := graph.Group(late(func() *graph.Task {
			return graph.GPU("waits", func(ctx context.Context, on *gpu.Stream) error {
				return errors.Join(addOn(on, x, 1), on.Synchronize(ctx))
			}).Uses(x).ReplayableAs("waits")
		}, x))
		for range 20 {
			require.Zero(t, replaysIn(t, s, g))
			s.AwaitBuilds()
		}
		assert.Equal(t, []uint32{20}, gputest.Read(t, x))
		assert.Contains(t, must(s.Plan(g)).Segments()[0].Reason, "could not be captured")
	})
}

func TestAKeyedClosureIsNeverReplayedOnAnotherRunsScratch(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := graph.NewScratch[uint32](d)
		given := func(b *gpu.Buffer[uint32]) *graph.Task {
			return replayable(func(on *gpu.Stream) error { return addOn(on, b, 1) })
		}
		asking := func() *graph.Task {
			return graph.GPU("asks", func(ctx context.Context, on *gpu.Stream) error {
				b, err := x.Buffer(ctx)
				if err != nil {
					return err
				}
				return addOn(on, b, 1)
			})
		}
		var in, out []uint32
		build := func(choose func(*gpu.Buffer[uint32]) *graph.Task) *graph.Graph {
			chooser := reading(x, func(b *gpu.Buffer[uint32]) *graph.Task { return choose(b).ReplayableAs("add") }).Uses(x)
			return graph.New().Add(graph.UploadVar(x, &in), chooser, graph.DownloadVar(&out, x))
		}
		for name, choose := range map[string]func(*gpu.Buffer[uint32]) *graph.Task{
			"it declares the buffer":  func(b *gpu.Buffer[uint32]) *graph.Task { return given(b).Uses(b) },
			"it declares the Scratch": func(*gpu.Buffer[uint32]) *graph.Task { return asking().Uses(x) },
			"it declares nothing":     given,
		} {
			g := build(choose)
			for i := range uint32(20) {
				in = count(1+int(i/10), i)
				require.NoError(t, run(t, s, g), name)
				require.Equal(t, count(len(in), i+1), out, name)
				s.AwaitBuilds()
			}
		}
		require.ErrorContains(t, run(t, s, build(func(*gpu.Buffer[uint32]) *graph.Task { return asking() })), "declares it with Uses")
	})
}

func TestCapturesThatFailByChanceDoNotAddUp(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, v, calls, spoil := gputest.Zeros(t, d, 2), uint32(0), 0, false
		to, callsInRun := x.Slice(0, 1), 0
		g := graph.New().Add(keyed(to, &to, &v, &calls), replayable(func(on *gpu.Stream) error {
			if callsInRun++; callsInRun == 2 && spoil {
				spoil = false
				return errBoom
			}
			return addOn(on, x.Slice(1, 2), 1)
		}, x.Slice(1, 2)))
		for v = range 4 { // each variant captures both closures
			spoil = true
			replays := 0
			for range 8 {
				callsInRun = 0
				replays = replaysIn(t, s, g)
				s.AwaitBuilds()
			}
			require.Equal(t, 1, replays, v)
			require.Zero(t, callsInRun, v)
		}
	})
}

func TestATraceCanKeepReplay(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		g := graph.New().Then(spin("first", 2*time.Millisecond)).Then(add(x, 1)).Then(late(emptyKernel)).Then(do("host", func() {})).Then(graph.Fill(x, 0))
		runUntilReplayed(t, s, g)
		trace := sched.Trace{KeepReplay: true}
		before := s.Stats().Replays
		require.NoError(t, s.Run(sched.WithTrace(t.Context(), &trace), g))
		assert.Equal(t, before+1, s.Stats().Replays)
		run := trace.Runs()[0]
		var got []string
		for _, span := range run.Tasks {
			got = append(got, fmt.Sprint(span.Task, " ", span.ReplayedTasks))
		}
		require.Equal(t, []string{"first 3", "host 0", "fill 0"}, got)
		assert.Equal(t, []int{0, 1, 2}, run.CriticalPath)
		assert.GreaterOrEqual(t, run.Tasks[0].End-run.Tasks[0].Start, 2*time.Millisecond)
		assert.LessOrEqual(t, run.Tasks[0].End, run.Tasks[1].Start)
		var file strings.Builder
		require.NoError(t, trace.WriteJSON(&file))
		assert.Contains(t, file.String(), "replay of 3 tasks, from first")
	})
}
