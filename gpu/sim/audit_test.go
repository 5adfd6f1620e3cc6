package sim_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func bubble(t *testing.T, fn func(t *testing.T, s *sched.Scheduler, d *gpu.Device), opts ...sim.Option) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t, opts...)
		fn(t, must(sched.New(p)), p.Devices()[0])
	})
}

func add(use gpu.Access, v uint32) *graph.Task {
	return graph.Launch(gputest.Add, gputest.One, int32(1), v, use)
}

func requireBlame(t *testing.T, err error, task, text string) {
	t.Helper()
	failure, ok := errors.AsType[*sched.TaskError](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, task, failure.Task)
	require.ErrorContains(t, err, text)
}

func TestAKernelThatWritesAnInputIsReported(t *testing.T) {
	bubble(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, after, v := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1), uint32(0)
		for name, task := range map[string]*graph.Task{
			"late": graph.Late("", func(context.Context) (*graph.Task, error) { return add(gpu.In(x), v), nil }).Uses(x),
			"closure": graph.GPU("", func(_ context.Context, on *gpu.Stream) error {
				return on.Launch(gputest.Add, gputest.One, int32(1), v, x)
			}).Uses(gpu.In(x)),
			"launch": graph.Launch(&gpu.Kernel{Name: "add", Sim: func(_, _ int32, x []uint32) { x[0] += v }}, gputest.One, int32(0), int32(0), gpu.In(x)),
		} {
			g := graph.New().Then(graph.Fill(after, 0)).Then(task.Named(name)).Then(add(after, 1))
			for _, v = range []uint32{1, 0, 0, 0, 0, 0, 1, 0} { // on streams and replayed, and each time it recovers
				r := s.Submit(t.Context(), g)
				if gputest.Receive(t, r.Done()); v == 0 {
					require.NoError(t, r.Err())
				} else {
					requireBlame(t, r.Err(), name, `kernel "add" changed its argument 3, which is declared as In`)
					require.Error(t, r.Future(task).Err())
				}
				assert.Equal(t, []uint32{1 - v}, gputest.Read(t, after))
			}
		}
		require.NoError(t, s.Run(t.Context(), graph.Group(graph.Launch(gputest.Mix, gputest.One, int32(1), uint32(1), gpu.In(x), x))), "in place")

		stream := gputest.Stream(t, d)
		require.NoError(t, stream.Launch(gputest.Add, gputest.One, int32(1), uint32(1), gpu.In(x)))
		require.ErrorContains(t, stream.Synchronize(t.Context()), "declared as In")
	})
}

func TestAClosureIsHeldToItsUses(t *testing.T) {
	bubble(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y := gputest.Zeros(t, d, 2), gputest.Zeros(t, d, 2)
		try := func(fn func(*gpu.Stream) error) error {
			return s.Run(t.Context(), graph.Group(graph.GPU("sloppy", func(_ context.Context, on *gpu.Stream) error { return fn(on) }).Uses(x.Slice(0, 1), gpu.In(y))))
		}
		requireBlame(t, try(func(on *gpu.Stream) error { return gpu.Fill(on, x, 1) }), "sloppy", "does not declare")
		requireBlame(t, try(func(on *gpu.Stream) error { return gpu.Download(on, make([]uint32, 2), x) }), "sloppy", "does not declare")
		requireBlame(t, try(func(on *gpu.Stream) error { _ = gpu.Fill(on, y, 1); return nil }), "sloppy", "declares only as In")
		assert.Equal(t, []uint32{0, 0, 0, 0}, slices.Concat(gputest.Read(t, x), gputest.Read(t, y)))

		own := sync.OnceValue(func() *gpu.Buffer[uint32] { return must(gpu.Alloc[uint32](d, 2)) })
		g := graph.Group(graph.GPU("tidy", func(_ context.Context, on *gpu.Stream) error {
			return errors.Join(gpu.Copy(on, own(), y), on.Launch(gputest.Add, gputest.One, int32(1), uint32(1), x))
		}).Uses(gpu.In(x), x.Slice(0, 1), gpu.In(y)))
		require.NoError(t, errors.Join(s.Run(t.Context(), g), s.Run(t.Context(), g)), "a buffer of its own, and one that it partly writes")
	})
}

var slowly = &gpu.Kernel{Name: "slowly", Sim: func([]uint32) { time.Sleep(time.Second) }}

func TestUnorderedRunsThatConflictAreReported(t *testing.T) {
	bubble(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, slice := gputest.Zeros(t, d, 2), make([]uint32, 2)
		slow := func(use gpu.Access) *graph.Task { return graph.Launch(slowly, gputest.One, use).Named("first") }
		host := func(use gpu.Access, takes time.Duration) *graph.Task {
			return graph.Host("first", func(context.Context) error { time.Sleep(takes); return nil }).Uses(use)
		}
		one := graph.Group
		for i, c := range []struct {
			first    *graph.Graph
			second   *graph.Task
			conflict bool
		}{
			{one(slow(x)), add(x, 1), true},
			{one(slow(gpu.In(x))), graph.Fill(x.Slice(1, 2), 1), true},
			{one(slow(gpu.Atomic(x))), graph.Download(slice, x), true},
			{one(graph.Launch(gputest.Spin, gputest.One, time.Second)).Then(add(x, 1).Named("first")), add(x, 1), true},
			{one(host(gpu.Mem(slice), time.Second)), graph.Upload(x, slice), true},
			{one(slow(x)), host(x, 0), true},
			{one(host(x, time.Second)), host(x, time.Minute), true},
			{one(slow(gpu.In(x))), graph.Download(slice, x), false},
			{one(slow(gpu.Atomic(x))), add(gpu.Atomic(x), 1), false},
			{one(slow(x.Slice(0, 1))), add(x.Slice(1, 2), 1), false},
			{one(add(x, 1)).Then(graph.Launch(gputest.Spin, gputest.One, time.Second)), add(x, 1), false},
		} {
			second := one(c.second.Named("second"))
			for range 5 {
				first := s.Submit(t.Context(), c.first)
				synctest.Wait()
				if err := s.Run(t.Context(), second); i == 4 { // a host task is judged when it ends
					requireBlame(t, first.Wait(t.Context()), "first", `it conflicts with task "second" of another run`)
					first = s.Submit(t.Context(), c.first)
				} else if c.conflict {
					requireBlame(t, err, "second", `it conflicts with task "first" of another run`)
				} else {
					require.NoError(t, err, "case %d", i)
				}
				require.NoError(t, s.Run(t.Context(), second, sched.After(first)), "case %d", i)
			}
		}
	})
}

func TestRunsThatTheUserOrdersAreNotReported(t *testing.T) {
	bubble(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, e := gputest.Zeros(t, d, 1), must(event.New(d))
		require.NoError(t, s.Run(t.Context(), graph.Group(graph.Host("outer", func(ctx context.Context) error {
			return s.Run(ctx, graph.Group(add(x, 1)))
		}).Uses(x))))

		first := s.Submit(t.Context(), graph.New().Then(graph.Launch(slowly, gputest.One, x)).Then(add(x, 1)).
			Then(graph.GPU("record", func(_ context.Context, on *gpu.Stream) error { return e.Record(on) })))
		synctest.Wait()
		second := s.Submit(t.Context(), graph.New().
			Then(graph.GPU("wait", func(_ context.Context, on *gpu.Stream) error { return e.StreamWait(on) })).Then(add(x, 1)))
		third := s.Submit(t.Context(), graph.New().Add(graph.Wait("second", second).Uses(x), add(x, 1)))
		require.NoError(t, event.WaitAll(t.Context(), first, second, third))
		assert.Equal(t, []uint32{4}, gputest.Read(t, x))

		inner := graph.New().Then(graph.Host("inner", func(context.Context) error { return nil }).Uses(x)).Then(add(x, 1))
		batcher := sched.NewBatcher(func(ctx context.Context, in []int) ([]int, error) { return in, s.Run(ctx, inner) }, sched.BatchConfig{})
		defer batcher.Close()
		require.NoError(t, s.Run(t.Context(), graph.Group(graph.Host("caller", func(ctx context.Context) error {
			_, err := batcher.Do(ctx, 0)
			return err
		}).Uses(x))))
	})
}

func TestTheAuditCanBeSwitchedOff(t *testing.T) {
	bubble(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		require.NoError(t, s.Run(t.Context(), graph.New().Then(add(gpu.In(x), 1)).
			Then(graph.GPU("sloppy", func(_ context.Context, on *gpu.Stream) error { return gpu.Fill(on, x, 5) }))))
		assert.Equal(t, []uint32{5}, gputest.Read(t, x))
	}, sim.Audit(false))
}

func TestInABubbleASeedFixesTheOrder(t *testing.T) {
	orderOf := func(seed uint64) (order []int32) {
		var mu sync.Mutex
		note := &gpu.Kernel{Name: "note", Sim: func(i int32) {
			mu.Lock()
			defer mu.Unlock()
			order = append(order, i)
		}}
		bubble(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
			g := graph.New()
			for i := range int32(6) {
				g.Add(graph.New().Then(graph.Launch(note, gputest.One, i)).Then(graph.Launch(note, gputest.One, 10+i)))
			}
			start := time.Now()
			for range 6 { // on streams and replayed
				require.NoError(t, s.Run(t.Context(), g))
			}
			assert.Zero(t, time.Since(start))
		}, sim.Seed(seed))
		return order
	}
	for seed := range uint64(5) {
		first := orderOf(seed)
		assert.Equal(t, first, orderOf(seed), "seed %d", seed)
		assert.NotEqual(t, first, orderOf(seed+1), "seed %d", seed)
	}
}
