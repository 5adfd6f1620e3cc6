package sched_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/replay"
	"github.com/braid/braid/sched"
)

// Work that waits for a device is data in a queue, and holds up no other work.

// shallowQueues makes a small backlog behave like a large one.
func shallowQueues(c *driver.Caps) { c.QueueDepth = 64 }

// holdGate submits a gate, and returns once it runs.
func holdGate(t *testing.T, s *sched.Scheduler, gate *gputest.Gate) *sched.Run {
	t.Helper()
	r := s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	return r
}

func awaitAll(t *testing.T, runs []*sched.Run) {
	t.Helper()
	for _, r := range runs {
		require.NoError(t, gputest.Await(t, r))
	}
}

func TestABacklogTakesFewThreadsAndGoroutines(t *testing.T) {
	const runs, few = 600, 60
	for name, build := range map[string]func(x *gpu.Buffer[uint32]) *graph.Graph{
		"kernels": func(x *gpu.Buffer[uint32]) *graph.Graph { return graph.Group(add(x, 1)) },
		"after host tasks": func(x *gpu.Buffer[uint32]) *graph.Graph {
			return graph.New().Then(do("host", func() {})).Then(add(x, 1))
		},
		"closures": func(x *gpu.Buffer[uint32]) *graph.Graph {
			return graph.Group(graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error { return addOn(on, x, 1) }).Uses(x))
		},
		"Late tasks": func(x *gpu.Buffer[uint32]) *graph.Graph {
			return graph.Group(late(func() *graph.Task { return add(x, 1) }, x))
		},
		"transfers": func(x *gpu.Buffer[uint32]) *graph.Graph {
			return graph.New().Add(graph.Upload(x, []uint32{0}), add(x, 1), graph.Download([]uint32{0}, x))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachCounted(t, shallowQueues, func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
				gate, cells := gputest.NewGate(t, d), gputest.Zeros(t, d, runs)
				goroutines, all := runtime.NumGoroutine(), []*sched.Run{holdGate(t, s, gate)}
				for i := range runs {
					all = append(all, s.Submit(t.Context(), build(cells.Slice(i, i+1))))
				}
				gputest.Eventually(t, "the backlog has no goroutines", func() bool { return runtime.NumGoroutine() < goroutines+few })
				assert.Less(t, s.Stats().Devices[0].PinnedBytes, int64(few*4096), "waiting runs hold no staging memory")
				assert.False(t, gate.Left())
				gate.Open()
				awaitAll(t, all)
				assert.Less(t, counts.Threads.Load(), int64(few))
				assert.NotContains(t, gputest.Read(t, cells), uint32(0))
			}, sched.Streams(1))
		})
	}
}

func TestARunThatWaitsForRoomIsCancelledAtOnce(t *testing.T) {
	eachCounted(t, shallowQueues, func(t *testing.T, s *sched.Scheduler, d *gpu.Device, _ *gputest.Counts) {
		gate, x := gputest.NewGate(t, d), gputest.Zeros(t, d, 1)
		require.NoError(t, run(t, s, graph.Group(addAtomically(x, 0)))) // later runs then need no goroutine to load it
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		others := []*sched.Run{holdGate(t, s, gate)}
		for range 100 {
			g := graph.Group(addAtomically(x, 1))
			require.NoError(t, s.Prepare(t.Context(), g))
			others = append(others, s.Submit(t.Context(), g))
		}
		byContext, byCancel := s.Submit(ctx, graph.Group(addAtomically(x, 1000))), s.Submit(t.Context(), graph.Group(addAtomically(x, 1000)))
		gputest.Pending(t, byContext, byCancel)
		cancel()
		byCancel.Cancel(nil)
		require.ErrorIs(t, gputest.Await(t, byContext), context.Canceled)
		require.ErrorIs(t, gputest.Await(t, byCancel), context.Canceled)
		assert.False(t, gate.Left())
		gate.Open()
		awaitAll(t, others)
		assert.Equal(t, []uint32{100}, gputest.Read(t, x))
	}, sched.Streams(1), sched.Replay(false))
}

func TestAShortRunTakesAStreamThatALongRunIsDoneWith(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		gate := gputest.NewGate(t, d)
		long := s.Submit(t.Context(), graph.Group(graph.Launch(gate.Launch()), emptyKernel(), emptyKernel(), emptyKernel()))
		gate.AwaitEntry(t)
		gputest.Eventually(t, "only the long kernel's stream is busy", func() bool { return s.Stats().Devices[0].BusyStreams == 1 })
		for range 10 {
			require.NoError(t, run(t, s, graph.Group(emptyKernel())))
		}
		assert.False(t, gate.Left())
		gate.Open()
		require.NoError(t, gputest.Await(t, long))
	}, sched.Streams(4))
}

func TestALongChainBehindALongKernelHoldsUpNoOtherRun(t *testing.T) {
	for name, task := range map[string]func() *graph.Task{
		"launches":        emptyKernel,
		"watched tasks":   func() *graph.Task { return emptyKernel().Watch() },
		"traced launches": emptyKernel,
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
				gate, replayed, ctx := gputest.NewGate(t, d), graph.Group(emptyKernel()), t.Context()
				require.NoError(t, s.Prepare(ctx, replayed))
				if name == "traced launches" {
					ctx = sched.WithTrace(ctx, new(sched.Trace))
				}
				long := s.Submit(ctx, graph.New().Then(graph.Launch(gate.Launch())).Then(chain(1500, task)))
				gate.AwaitEntry(t)
				gputest.Pending(t, long)
				for range 20 {
					require.NoError(t, run(t, s, replayed))
					require.NoError(t, run(t, s, chain(3, func() *graph.Task { return emptyKernel().Watch() }))) // it makes events
				}
				assert.False(t, gate.Left())
				gate.Open()
				require.NoError(t, gputest.Await(t, long))
			})
		})
	}
}

func TestClosuresThatWaitForEachOtherAllGetALauncher(t *testing.T) {
	for _, replayable := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const closures = 40
			p, _ := gputest.Sim(t)
			s, all, arrived, runs := newScheduler(t, p), make(chan struct{}), atomic.Int32{}, []*sched.Run(nil)
			for range closures {
				task := graph.GPU("meet", func(context.Context, *gpu.Stream) error {
					if arrived.Add(1) == closures {
						close(all)
					}
					<-all
					return nil
				})
				if replayable {
					task.Replayable()
				}
				runs = append(runs, s.Submit(t.Context(), graph.Group(task)))
			}
			awaitAll(t, runs)
		})
	}
}

func TestAWideGraphIsBuiltInNarrowPieces(t *testing.T) {
	const tasks = 3500
	eachCounted(t, gputest.Batches(0), func(t *testing.T, s *sched.Scheduler, d *gpu.Device, counts *gputest.Counts) {
		x, g := gputest.Zeros(t, d, 1), graph.New()
		for range tasks {
			g.Add(addAtomically(x, 1))
		}
		require.NoError(t, s.Prepare(t.Context(), g))
		assert.EqualValues(t, 4, counts.GraphsBuilt.Load())
		assert.Contains(t, must(s.Plan(g)).DOT(), "256 lanes")
		assert.Equal(t, 1, replaysIn(t, s, g))
		assert.EqualValues(t, 4, counts.GraphLaunches.Load())
		assert.Equal(t, []uint32{tasks}, gputest.Read(t, x))
	}, sched.Tuned(func(c *replay.Config) { c.PieceNodes = 1000 }))
}

func TestALargeBuildWaitsForALongKernelAndHoldsUpNoLaunch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t, sim.Stalls(true))
		s, large, start := newScheduler(t, p), chain(1000, emptyKernel), time.Now()
		s.Submit(t.Context(), graph.Group(spin("long", time.Second)))
		time.Sleep(100 * time.Millisecond)
		prepared := inBackground(func() error { return s.Prepare(t.Context(), large) })
		synctest.Wait()
		require.NoError(t, run(t, s, graph.Group(emptyKernel())))
		assert.Less(t, time.Since(start), 200*time.Millisecond)
		require.NoError(t, gputest.Await(t, prepared))
		assert.Equal(t, 1, replayed(t, s, large))
	})
}

func TestThePinnedMemoryOfDroppedGraphsIsCountedAndBounded(t *testing.T) {
	const elements, bytes, bound = 16 << 10, 64 << 10, 2 << 20
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, host := gputest.Zeros(t, d, elements), make([]uint32, elements)
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // as in a program whose heap is so large that collections are rare
		for i := range 200 {
			g := graph.New().Add(graph.Upload(x, host), emptyKernel().Uses(x))
			require.NoError(t, s.Prepare(t.Context(), g))
			require.NoError(t, run(t, s, g))
			assert.GreaterOrEqual(t, s.Stats().Devices[0].PinnedBytes, int64(bytes), "graph %d", i)
			runtime.KeepAlive(g)
		}
		gputest.Eventually(t, "the dropped graphs' memory is back", func() bool {
			require.NoError(t, must(gpu.Alloc[byte](d, 1)).Free()) // the simulator reaps only when it is used
			return s.Stats().Devices[0].PinnedBytes <= 3*bound
		})
	}, sched.Tuned(func(c *replay.Config) { c.CollectFrom = bound }))
}

// countingContext counts the questions that reach it from the contexts that were derived from it.
type countingContext struct {
	context.Context
	asked atomic.Int64
}

func (c *countingContext) Value(key any) any {
	c.asked.Add(1)
	return c.Context.Value(key)
}

func TestAGraphThatQueuesItselfKeepsNoOldRun(t *testing.T) {
	const rounds = 2000
	p, _ := gputest.Sim(t)
	s, root, last := newScheduler(t, p), &countingContext{Context: t.Context()}, newBlocker(t)
	var g *graph.Graph
	var early weak.Pointer[sched.Run]
	round, deepest := 0, 0
	g = graph.Group(graph.Host("again", func(ctx context.Context) error {
		deepest = max(deepest, len(fmt.Sprint(ctx))) // which names each context that it is derived from
		if round++; round == rounds {
			last.entered <- struct{}{}
			<-last.release
		} else if next := s.Submit(context.WithoutCancel(ctx), g); round == 5 {
			early = weak.Make(next)
		}
		return nil
	}))
	s.Submit(root, g)
	gputest.Receive(t, last.entered)
	defer close(last.release)
	gputest.Eventually(t, "an early run is collected", func() bool { runtime.GC(); return early.Value() == nil })
	assert.Less(t, deepest, 500)
	assert.Less(t, root.asked.Load(), int64(20), "the runs answer their own questions")
}

// bytesAllocated returns how much memory the process allocates during fn. That shows the size of a search without timing it.
func bytesAllocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAChainOfAfterFromATaskCostsTheSameForEachRun(t *testing.T) {
	p, _ := gputest.Sim(t)
	s := newScheduler(t, p)
	cost := func(n int) uint64 {
		first := newBlocker(t)
		last := s.Submit(t.Context(), graph.Group(first.Task))
		g := graph.Group(graph.Host("submit", func(ctx context.Context) error {
			for range n {
				last = s.Submit(ctx, graph.New(), sched.After(last))
			}
			close(first.release)
			return last.Wait(ctx)
		}))
		return bytesAllocated(func() { require.NoError(t, run(t, s, g)) })
	}
	assert.Less(t, cost(2000), 15*cost(200))
}

func TestAPanicAfterACancelIsInTheError(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		for _, inBody := range []bool{false, true} {
			started := make(chan struct{})
			g := graph.Group(graph.Host("buggy", func(ctx context.Context) error {
				close(started)
				<-ctx.Done()
				panic(errBoom)
			}))
			if inBody {
				g = graph.Group(graph.If("if", when(new(true)), g, nil))
			}
			r := s.Submit(t.Context(), g)
			gputest.Receive(t, started)
			r.Cancel(nil)
			require.ErrorIs(t, gputest.Await(t, r), context.Canceled)
			var failure *sched.TaskError
			require.ErrorAs(t, r.Err(), &failure)
			assert.Equal(t, "buggy", failure.Task)
			assert.ErrorIs(t, failure, errBoom)
			assert.NotEmpty(t, failure.Stack)
		}
	})
}

func TestAFunctionOfAJobThatHasAllTheRoomCanRunAnotherGraph(t *testing.T) {
	eachCounted(t, shallowQueues, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device, _ *gputest.Counts) {
		nested := graph.New().Then(do("host", func() {})).Then(emptyKernel())
		for _, first := range []*graph.Task{
			graph.GPU("closure", func(ctx context.Context, _ *gpu.Stream) error { return s.Run(ctx, nested) }),
			graph.Late("late", func(ctx context.Context) (*graph.Task, error) { return emptyKernel(), s.Run(ctx, nested) }),
		} {
			require.NoError(t, run(t, s, graph.New().Then(first).Then(chain(100, emptyKernel))))
		}
	}, sched.Streams(1))
}
