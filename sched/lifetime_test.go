package sched_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// Guarantees 6 to 9: memory outlives its users, graphs are reusable, any goroutine may call anything, and
// nothing is left.

func TestFreeWaitsForSubmittedRuns(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const n = 1 << 12
		want, got := slices.Repeat([]uint32{7}, n), make([]uint32, n)
		x, blocked := gputest.Alloc(t, d, want...), newBlocker(t)
		g := graph.New().Then(blocked.Task).Then(graph.Download(got, x).Named("reader"))
		active, queued := s.Submit(t.Context(), g), s.Submit(t.Context(), g)
		require.NoError(t, x.Free())
		gputest.Zeros(t, d, n) // it would get the same memory

		err := run(t, s, g)
		require.ErrorIs(t, err, gpu.ErrClosed)
		require.EqualError(t, err, `task "reader": the buffer has been freed`)
		close(blocked.release)
		require.NoError(t, errors.Join(gputest.Await(t, active), gputest.Await(t, queued)))
		assert.Equal(t, want, got)
	})
}

func TestFreeTakesEffectWhenTheRunEnds(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Memory(1<<20))
	d, blocked := p.Devices()[0], newBlocker(t)
	x, err := gpu.Alloc[byte](d, 1<<20)
	require.NoError(t, err)
	r := newScheduler(t, p).Submit(t.Context(), graph.New().Then(blocked.Uses(x)))
	require.NoError(t, x.Free())
	_, err = gpu.Alloc[byte](d, 1)
	require.ErrorIs(t, err, gpu.ErrOutOfMemory)
	close(blocked.release)
	require.NoError(t, gputest.Await(t, r))
	_, err = gpu.Alloc[byte](d, 1<<20)
	require.NoError(t, err)
}

func TestASliceOfAPinnedBufferKeepsTheBuffer(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		pinned, err := gpu.AllocHost[uint32](d, 1)
		require.NoError(t, err)
		x, data, blocked := gputest.Zeros(t, d, 1), pinned.Data(), newBlocker(t)
		data[0] = 5
		g := graph.New().Then(blocked.Task).Then(graph.Upload(x, data))
		r := s.Submit(t.Context(), g)
		require.NoError(t, pinned.Free())
		close(blocked.release)
		require.NoError(t, gputest.Await(t, r))
		assert.Equal(t, []uint32{5}, gputest.Read(t, x))
		require.ErrorIs(t, run(t, s, g), gpu.ErrClosed)
	})
}

func TestRunsOfAGraphGoInOrderAcrossSchedulers(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		type key struct{}
		schedulers := []*sched.Scheduler{newScheduler(t, p), newScheduler(t, p)}
		var order, want []int
		g := graph.New().Then(emptyKernel()).Then(graph.Host("note", func(ctx context.Context) error {
			i := ctx.Value(key{}).(int)
			if order = append(order, i); i%7 == 3 {
				return errBoom
			}
			return nil
		}))
		var runs []*sched.Run
		for i := range 200 {
			runs, want = append(runs, schedulers[i%2].Submit(context.WithValue(t.Context(), key{}, i), g)), append(want, i)
		}
		for i, r := range runs {
			assert.Equal(t, i%7 == 3, gputest.Await(t, r) != nil, "run %d", i)
		}
		assert.Equal(t, want, order)
	})
}

func TestARunCancelledWhileQueuedResolvesAtOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		blocked := newBlocker(t)
		g := graph.New().Then(blocked.Task)
		ctx, cancel := context.WithCancel(t.Context())
		first, second, third := s.Submit(t.Context(), g), s.Submit(ctx, g), s.Submit(t.Context(), g)
		cancel()
		require.ErrorIs(t, gputest.Await(t, second), context.Canceled)
		gputest.Receive(t, blocked.entered)
		gputest.Pending(t, first, third)
		assert.Empty(t, blocked.entered, "the third run waits for the first")
		close(blocked.release)
		require.NoError(t, errors.Join(gputest.Await(t, first), gputest.Await(t, third)))
	})
}

func TestWhatIsKeptForAGraphGoesWithIt(t *testing.T) {
	p, backend := gputest.Sim(t)
	s, d := newScheduler(t, p), p.Devices()[0]
	func() {
		x, g := gputest.Zeros(t, d, 1), graph.New()
		g.Then(add(x, 1)).Then(do("reaches its graph", func() { runtime.KeepAlive(g) }))
		runUntilReplayed(t, s, g)
		require.Equal(t, 1, backend.Live().Graphs)
	}()
	gputest.Eventually(t, "the graph and its buffer are released", func() bool {
		runtime.GC()
		free, total, err := d.MemInfo()
		require.NoError(t, err)
		return backend.Live().Graphs == 0 && free == total
	})
}

func TestManyGoroutinesDoEverythingAtOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		total := gputest.Zeros(t, d, 1)
		shared := graph.New().Then(add(total, 1))
		var group errgroup.Group
		for id := range uint32(64) {
			group.Go(func() error {
				for range 10 {
					x, err := gpu.Alloc[uint32](d, 1)
					if err != nil {
						return err
					}
					runtime.Gosched()
					got := []uint32{0}
					r := s.Submit(t.Context(), graph.New().Add(graph.Upload(x, []uint32{id}), add(x, 1), graph.Download(got, x)))
					runtime.Gosched()
					if err := errors.Join(x.Free(), s.Run(t.Context(), shared), r.Wait(t.Context())); err != nil {
						return err
					}
					assert.Equal(t, id+1, got[0])
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		assert.Equal(t, []uint32{640}, gputest.Read(t, total))
	})
}

func TestClosingThePlatformUnderLoadLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for range 5 {
		each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
			var group sync.WaitGroup
			running := make(chan struct{}, 8)
			for range cap(running) {
				x := gputest.Zeros(t, d, 1)
				g := graph.New().Add(add(x, 1), graph.Download([]uint32{0}, x), do("host", func() {}).Uses(x), add(x, 1))
				group.Go(func() {
					var err error
					for i := 0; err == nil; i++ {
						if err = s.Run(context.Background(), g); i == 5 {
							running <- struct{}{}
						}
					}
					assert.ErrorIs(t, err, gpu.ErrClosed)
				})
			}
			t.Cleanup(group.Wait)
			gputest.Receive(t, running)
			require.NoError(t, s.Platform().Close())
			require.NoError(t, s.Close())
			_, err := sched.New(s.Platform())
			require.ErrorIs(t, err, gpu.ErrClosed)
		})
	}
}

func TestAnIdleSchedulerMakesNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, backend := gputest.Sim(t, sim.KeepLog())
		s, g := newScheduler(t, p), graph.New().Then(graph.Launch(gputest.Spin, gputest.One, time.Second))
		for range 10 {
			require.NoError(t, s.Run(t.Context(), g))
		}
		synctest.Wait()
		calls := len(backend.Log())
		time.Sleep(time.Hour)
		assert.Len(t, backend.Log(), calls)
	})
}

func TestUnrelatedTasksOverlapOnAsManyStreamsAsThereAre(t *testing.T) {
	for streams, want := range map[int]time.Duration{1: 6 * time.Second, 3: 2 * time.Second, 16: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			p, backend := gputest.Sim(t)
			s, g := newScheduler(t, p, sched.Streams(streams)), graph.New()
			for range 6 {
				g.Add(graph.Launch(gputest.Spin, gputest.One, time.Second))
			}
			start := time.Now()
			require.NoError(t, s.Run(t.Context(), g))
			assert.Equal(t, want, time.Since(start))
			assert.Equal(t, streams, backend.Live().Streams)
		})
	}
}

func TestAClosureMayUseABufferThatWasFreedAfterSubmit(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y, blocked := gputest.Alloc[uint32](t, d, 4), gputest.Zeros(t, d, 1), newBlocker(t)
		r := s.Submit(t.Context(), graph.New().Then(blocked.Task).Then(graph.GPU("copy", func(_ context.Context, on *gpu.Stream) error {
			return gpu.Copy(on, y, x)
		}).Uses(y, gpu.In(x))))
		require.NoError(t, x.Free())
		close(blocked.release)
		require.NoError(t, gputest.Await(t, r))
		assert.Equal(t, []uint32{4}, gputest.Read(t, y))
	})
}

func TestFreeWaitsNeitherForABuildNorForUnrelatedWork(t *testing.T) {
	building := make(chan struct{}, 1)
	p, _ := gputest.Sim(t, sim.Memory(1<<20), sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuGraphInstantiateWithFlags" {
			building <- struct{}{}
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	}))
	s, d := newScheduler(t, p, sched.Streams(1)), p.Devices()[0]
	gate := gputest.NewGate(t, d)
	x, err := gpu.Alloc[uint32](d, 1<<18)
	require.NoError(t, err)
	require.NoError(t, run(t, s, graph.New().Then(graph.GPU("fill", func(_ context.Context, on *gpu.Stream) error {
		return gpu.Fill(on, x, 1)
	}).Uses(x))))
	for g := graph.New().Then(add(x.Slice(0, 1), 1)); len(building) == 0; {
		require.NoError(t, run(t, s, g))
	}
	s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	require.NoError(t, x.Free())
	_, err = gpu.Alloc[byte](d, 1<<20)
	require.NoError(t, err)
}

func TestReleasesThatStallWaitForAnIdleDevice(t *testing.T) {
	p, backend := gputest.Sim(t)
	s, d := newScheduler(t, p), p.Devices()[0]
	gate := gputest.NewGate(t, d)
	managed, err := gpu.AllocManaged[byte](d, 1)
	require.NoError(t, err)
	before := backend.Live().Allocations
	s.Submit(t.Context(), graph.New().Then(graph.Launch(gate.Launch())))
	gate.AwaitEntry(t)
	require.NoError(t, managed.Free())
	time.Sleep(2 * time.Millisecond)
	assert.Equal(t, before, backend.Live().Allocations)
	gate.Open()
	gputest.Eventually(t, "it is freed", func() bool { return backend.Live().Allocations < before })
}

func TestAGraphDoesNotKeepTheOneThatWasQueuedBehindIt(t *testing.T) {
	var hold atomic.Bool
	entered, release := make(chan struct{}), make(chan struct{})
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuLaunchKernel" && hold.Swap(false) {
			close(entered)
			<-release
		}
		return nil
	}))
	s, data := newScheduler(t, p, sched.Replay(false)), new([1024]byte)
	graphs := []*graph.Graph{graph.Group(emptyKernel()), graph.Group(emptyKernel()), graph.New().Then(emptyKernel()).Then(graph.Host("use", holding(data)))}
	dropped := weak.Make(data)
	for _, g := range graphs {
		require.NoError(t, run(t, s, g))
	}
	hold.Store(true)
	first := inBackground(func() error { return s.Run(t.Context(), graphs[0]) })
	gputest.Receive(t, entered)
	queued := []*sched.Run{s.Submit(t.Context(), graphs[1]), s.Submit(t.Context(), graphs[2])}
	close(release)
	awaitAll(t, queued)
	require.NoError(t, gputest.Await(t, first))
	graphs[2] = nil
	clear(queued)
	gputest.Eventually(t, "the last graph is collected", func() bool { runtime.GC(); return dropped.Value() == nil })
	runtime.KeepAlive(graphs)
}

// holding returns a host function that keeps data reachable.
func holding(data *[1024]byte) func(context.Context) error {
	return func(context.Context) error {
		data[0]++
		return nil
	}
}
