package sched_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func late(fn func() *graph.Task, uses ...gpu.Access) *graph.Task {
	return graph.Late("late", func(context.Context) (*graph.Task, error) { return fn(), nil }).Uses(uses...)
}

func count(n int, first uint32) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = first + uint32(i)
	}
	return values
}

func TestLateChangesEverythingAndStaysReplayed(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const most = 200_000
		x, y := gputest.Zeros(t, d, most), gputest.Zeros(t, d, most)
		n, salt := 1, uint32(0)
		var in, out []uint32
		g := graph.New().Add(
			late(func() *graph.Task { return graph.Upload(x.Slice(0, n), in) }, gpu.Out(x)),
			late(func() *graph.Task { return graph.Fill(y.Slice(0, n), salt) }, gpu.Out(y)),
			late(func() *graph.Task {
				if salt%2 == 0 { // another kernel altogether
					return add(y.Slice(0, n), 5)
				}
				return mix(y.Slice(0, n), x, salt)
			}, gpu.In(x), y),
			late(func() *graph.Task { return graph.Copy(x.Slice(most-n, most), y.Slice(0, n)) }, gpu.Out(x), gpu.In(y)),
			late(func() *graph.Task { return graph.Download(out, x.Slice(most-n, most)) }, gpu.In(x)),
		)
		check := func(size int) {
			n, salt = size, salt+1
			in, out = count(n, salt), make([]uint32, n)
			want := slices.Repeat([]uint32{salt + 5}, n)
			if salt%2 == 1 {
				want = slices.Repeat([]uint32{salt}, n)
				gputest.MixOnHost(int32(n), salt, in, want)
			}
			require.NoError(t, run(t, s, g))
			require.True(t, slices.Equal(want, out), "%d elements", n)
		}
		gputest.Eventually(t, "the graph is built", func() bool {
			check(3)
			return replayed(t, s, g) > 0
		})
		for _, size := range []int{1, 1000, 0, 0, most, 7, 0, 65_537, 1} {
			before := s.Stats().Replays
			check(size)
			assert.Equal(t, before+1, s.Stats().Replays, "%d elements", size)
		}
	})
}

func TestLateMayChangeItsKindOfWork(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const big = 1 << 19 // more than is staged
		x, y, wide := gputest.Zeros(t, d, 1), gputest.Alloc[uint32](t, d, 40), gputest.Zeros(t, d, big)
		pinned, err := gpu.AllocHost[uint32](d, 1)
		require.NoError(t, err)
		pinned.Data()[0] = 50
		got, seen, far := []uint32{0}, []uint32{0}, make([]uint32, big)
		kinds := []struct {
			task func() *graph.Task
			want uint32
		}{
			{func() *graph.Task { return add(x, 9) }, 11},
			{func() *graph.Task { return graph.Fill(x, 30) }, 31},
			{func() *graph.Task { return graph.Copy(x, y) }, 41},
			{func() *graph.Task { return graph.Upload(x, pinned.Data()) }, 51},
			{func() *graph.Task { return graph.Upload(x, []uint32{60}) }, 61},
			{func() *graph.Task { return graph.Download(seen, x) }, 2},
			{func() *graph.Task { return graph.Upload(wide, count(big, 1)) }, 2},
			{func() *graph.Task { return graph.Download(far, wide) }, 2},
			{func() *graph.Task {
				return graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error { return gpu.Fill(on, x, 70) }).Uses(x)
			}, 71},
		}
		for first := range kinds {
			kind := first
			g := graph.New().Add(graph.Fill(x, 1), late(func() *graph.Task { return kinds[kind].task() }, x, gpu.In(y), wide), add(x, 1), graph.Download(got, x))
			for range 4 {
				require.NoError(t, run(t, s, g))
				s.AwaitBuilds()
			}
			for kind = range kinds {
				for _, kind = range []int{kind, first, first} {
					require.NoError(t, run(t, s, g))
					require.Equal(t, kinds[kind].want, got[0], "kind %d after %d", kind, first)
				}
			}
			assert.Equal(t, first <= 5, replaysIn(t, s, g) > 0, "kind %d comes back to replay", first)
		}
		assert.Equal(t, []uint32{1}, seen)
		assert.True(t, slices.Equal(count(big, 1), far))
	})
}

func TestLateReadsTheSlicesThatItDeclares(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
		pinned, err := gpu.AllocHost[uint32](d, 1)
		require.NoError(t, err)
		size := pinned.Data()
		g := graph.New().Then(graph.Launch(gputest.Spin, gputest.One, time.Millisecond)).Then(add(x, 1)).Then(graph.Download(size, x)).
			Add(late(func() *graph.Task { return add(y, size[0]) }, gpu.In(gpu.Mem(size)), y))
		for range 8 {
			require.NoError(t, run(t, s, g))
		}
		assert.Equal(t, []uint32{36}, gputest.Read(t, y))
	})
}

func TestBadChoices(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y, other := gputest.Zeros(t, d, 8), gputest.Zeros(t, d, 8), gputest.Zeros(t, d, 8)
		slice := make([]uint32, 8)
		just := func(t *graph.Task) func() (*graph.Task, error) { return func() (*graph.Task, error) { return t, nil } }
		good := just(mix(x.Slice(1, 6), y, 0))
		choose, before, after := good, add(x, 1), add(x, 1)
		task := graph.Late("chooser", func(context.Context) (*graph.Task, error) { return choose() }).Uses(x.Slice(0, 4), x.Slice(4, 6), gpu.In(y), gpu.In(gpu.Mem(slice)))
		g := graph.New().Then(before).Then(task).Then(after)
		bad := []struct {
			choose func() (*graph.Task, error)
			want   string
		}{
			{just(add(other, 1)), "does not declare"},
			{just(add(x.Slice(2, 7), 1)), "does not declare"},
			{just(add(y, 1)), "declares only as In"},
			{just(graph.GPU("closure", func(context.Context, *gpu.Stream) error { return nil }).Uses(other)), "does not declare"},
			{just(graph.Download(slice, y)), "declares only as In"},
			{just(nil), "nil task"},
			{just(new(graph.Task)), "zero value"},
			{just(never(t)), `returned task "never"`},
			{just(emptyKernel().After(before)), "with After or Limit"},
			{just(graph.Launch(gputest.Add, gputest.One, 1)), "whose size is not fixed"},
			{just(graph.Copy(x.Slice(0, 1), y)), "mismatched lengths"},
			{func() (*graph.Task, error) { return nil, errBoom }, "boom"},
			{func() (*graph.Task, error) { panic("oh no") }, "panic: oh no"},
		}
		for _, replayed := range []bool{false, true} {
			for _, c := range bad {
				if choose = good; replayed {
					runUntilReplayed(t, s, g)
					require.NoError(t, run(t, s, g))
				}
				choose = c.choose
				r := s.Submit(t.Context(), g)
				var failure *sched.TaskError
				require.ErrorAs(t, gputest.Await(t, r), &failure)
				assert.Equal(t, "chooser", failure.Task)
				require.ErrorContains(t, r.Future(task).Err(), c.want)
				require.ErrorIs(t, r.Future(after).Err(), sched.ErrSkipped)
			}
		}
		assert.Equal(t, make([]uint32, 8), gputest.Read(t, other))
	})
}

func TestAChoiceMayUseABufferThatWasFreedAfterSubmit(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, got, b := gputest.Alloc[uint32](t, d, 7), []uint32{0}, newBlocker(t)
		r := s.Submit(t.Context(), graph.New().Then(b).Then(late(func() *graph.Task { return graph.Download(got, x) }, gpu.In(x))))
		require.NoError(t, x.Free())
		close(b.release)
		require.NoError(t, gputest.Await(t, r))
		assert.Equal(t, []uint32{7}, got)
	})
}

// allocating returns a task that gives scratch n elements, and does something with them.
func allocating(scratch *graph.Scratch[uint32], n *int, fn func(*gpu.Buffer[uint32]) *graph.Task) *graph.Task {
	return graph.Late("alloc", func(ctx context.Context) (*graph.Task, error) {
		b, err := scratch.Alloc(ctx, *n)
		return fn(b), err
	}).Uses(gpu.Out(scratch))
}

// reading returns a task that does something with what scratch holds.
func reading(scratch *graph.Scratch[uint32], fn func(*gpu.Buffer[uint32]) *graph.Task) *graph.Task {
	return graph.Late("read", func(ctx context.Context) (*graph.Task, error) {
		b, err := scratch.Buffer(ctx)
		if err != nil {
			return nil, err
		}
		return fn(b), nil
	}).Uses(gpu.In(scratch))
}

func fillWith(v *uint32) func(*gpu.Buffer[uint32]) *graph.Task {
	return func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Fill(b, *v) }
}

func addLastTo(sum *gpu.Buffer[uint32]) func(*gpu.Buffer[uint32]) *graph.Task {
	return func(b *gpu.Buffer[uint32]) *graph.Task {
		return graph.Launch(gputest.Mix, gpu.Cover(min(b.Len(), 1)), int32(1), uint32(0), gpu.In(b.Slice(max(b.Len()-1, 0), b.Len())), sum)
	}
}

func TestScratchIsSizedByEachRunAndOrdersItsUsers(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		a, b, scratch := gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1), graph.NewScratch[uint32](d)
		n, v, want := 0, uint32(0), uint32(0)
		g := graph.New().Add(
			allocating(scratch, &n, fillWith(&v)),
			reading(scratch, addLastTo(a)).Uses(a), reading(scratch, addLastTo(b)).Uses(b),
			allocating(scratch, &n, fillWith(new(uint32(1)))), // it must wait for both
			reading(scratch, addLastTo(a)).Uses(a),
		)
		for i := range 40 {
			if n, v = []int{5, 1 << 20, 0, 300}[i%4], uint32(i); n > 0 {
				want = want*31 + v*7
			}
			replays := replaysIn(t, s, g)
			require.Equal(t, []uint32{want}, gputest.Read(t, b))
			if s.AwaitBuilds(); i > 3 {
				require.Equal(t, 1, replays)
			}
		}
	})
}

func TestScratchIsFreedOnItsStreamSoStagesShareItsRoom(t *testing.T) {
	p, backend := gputest.Sim(t, sim.Memory(1<<20))
	s, d := newScheduler(t, p), p.Devices()[0]
	sum, gate, n := gputest.Zeros(t, d, 1), gputest.NewGate(t, d), 200_000 // most of the device
	last, enqueued := uint32(0), make(chan struct{}, 1)
	g := graph.New().Then(graph.Launch(gate.Launch()), graph.Fill(sum, 0))
	for stage := range uint32(5) {
		scratch := graph.NewScratch[uint32](d)
		g.Then(allocating(scratch, &n, fillWith(&stage))).Then(reading(scratch, addLastTo(sum)).Uses(sum))
		last = last*31 + stage*7
	}
	g.Then(late(func() *graph.Task {
		enqueued <- struct{}{}
		return emptyKernel()
	}))
	for i, size := range []int{n, n, n, n, n, 10, 10, n, n} {
		n = size
		gate.Shut()
		before := s.Stats().Replays
		r := s.Submit(t.Context(), g)
		gputest.Receive(t, enqueued) // while nothing has run
		gate.Open()
		require.NoError(t, gputest.Await(t, r))
		s.AwaitBuilds()
		assert.Less(t, backend.Live().Bytes, int64(100_000))
		assert.Equal(t, []uint32{last}, gputest.Read(t, sum))
		assert.Equal(t, i == 6, s.Stats().Replays == before+1, "run %d is replayed only if that keeps little memory", i)
	}
}

func TestScratchInALoopAndAfterAFailureLeavesNothing(t *testing.T) {
	p, backend := gputest.Sim(t, sim.Memory(1<<20))
	s, d := newScheduler(t, p), p.Devices()[0]
	sum, outer, inner, n, v := gputest.Zeros(t, d, 1), graph.NewScratch[uint32](d), graph.NewScratch[uint32](d), 60_000, uint32(1)
	fail := false
	g := graph.New().Add(
		allocating(outer, &n, fillWith(&v)),
		graph.While("loop", times(20), graph.New().Add(
			allocating(inner, &n, fillWith(&v)), reading(inner, addLastTo(sum)).Uses(sum), reading(outer, addLastTo(sum)).Uses(sum))),
	).Then(graph.Host("end", func(context.Context) error {
		if fail {
			return errBoom
		}
		return nil
	}))
	want := uint32(0)
	for _, fail = range []bool{false, true, false} {
		assert.Equal(t, fail, errors.Is(run(t, s, g), errBoom))
		for range 40 {
			want = want*31 + 7
		}
		gputest.Eventually(t, "the scratch memory is freed", func() bool { return backend.Live().Bytes < 50_000 })
	}
	assert.Equal(t, []uint32{want}, gputest.Read(t, sum))
}

func TestMisuseOfScratch(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		scratch, one, huge, v := graph.NewScratch[uint32](d), 1, 1<<40, uint32(0)
		var stale *gpu.Buffer[uint32]
		var staleCtx context.Context
		using := func(fn func(context.Context) error, uses ...gpu.Access) *graph.Task {
			return graph.GPU("user", func(ctx context.Context, _ *gpu.Stream) error { return fn(ctx) }).Uses(uses...)
		}
		alloc := func(ctx context.Context) (err error) {
			stale, err = scratch.Alloc(ctx, 1)
			staleCtx = ctx
			return err
		}
		require.NoError(t, run(t, s, graph.New().Then(using(alloc, scratch))))
		old, oldCtx := stale, staleCtx
		require.ErrorContains(t, old.Free(), "which its run frees")
		require.ErrorIs(t, gpu.Fill(gputest.Stream(t, d), old, 1), gpu.ErrClosed)
		require.ErrorContains(t, alloc(oldCtx), "while its function runs")
		require.ErrorIs(t, run(t, s, graph.New().Then(allocating(scratch, &huge, fillWith(&v)))), gpu.ErrOutOfMemory)

		for want, tasks := range map[string][]*graph.Task{
			"that declares it with Uses":   {using(alloc)},
			"only for a Late or GPU task":  {graph.Host("host", alloc).Uses(scratch)},
			"declare it as Out or InOut":   {using(alloc, gpu.In(scratch))},
			"has called Alloc":             {reading(scratch, fillWith(&v))},
			"declares only as In":          {allocating(scratch, &one, fillWith(&v)), reading(scratch, fillWith(&v))},
			"has been freed":               {late(func() *graph.Task { return graph.Fill(old, 1) }, scratch)},
			"a buffer of scratch memory":   {graph.Fill(old, 1)},
			"argument 3: no earlier task":  {graph.Launch(gputest.Add, gputest.One, int32(1), v, scratch)},
			"scratch memory has a nil dev": {using(alloc, graph.NewScratch[byte](nil))},
			"the buffer is nil":            {using(alloc, new(graph.Scratch[byte]))},
		} {
			g := graph.New()
			for _, task := range tasks {
				g.Add(task)
			}
			require.ErrorContains(t, run(t, s, g), want)
		}
		require.ErrorContains(t, run(t, s, graph.New().Then(using(alloc, scratch), using(alloc, scratch))), "conflict")
	})
}
