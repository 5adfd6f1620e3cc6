package sched_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

var chain, emptyKernel = gputest.Chain, gputest.Empty

func newScheduler(t testing.TB, p *gpu.Platform, opts ...sched.Option) *sched.Scheduler {
	t.Helper()
	s, err := sched.New(p, opts...)
	require.NoError(t, err)
	return s
}

// each runs fn on each back end, with a scheduler and the first device.
func each(t *testing.T, fn func(t *testing.T, s *sched.Scheduler, d *gpu.Device), opts ...sched.Option) {
	t.Helper()
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) { fn(t, newScheduler(t, p, opts...), p.Devices()[0]) })
}

// eachCounted is each on devices whose capabilities change has altered, and whose calls are counted.
func eachCounted(t *testing.T, change func(*driver.Caps), fn func(*testing.T, *sched.Scheduler, *gpu.Device, *gputest.Counts), opts ...sched.Option) {
	t.Helper()
	gputest.EachCounted(t, change, func(t *testing.T, p *gpu.Platform, counts *gputest.Counts) {
		fn(t, newScheduler(t, p, opts...), p.Devices()[0], counts)
	})
}

// replayed returns how many segments of g's next run are replayed, with those of its bodies.
func replayed(t testing.TB, s *sched.Scheduler, g *graph.Graph) (n int) {
	t.Helper()
	plan, err := s.Plan(g)
	require.NoError(t, err)
	for _, segment := range plan.Segments() {
		if segment.Replayed {
			n++
		}
	}
	return n
}

// replaysIn runs g, and returns how many segments that run has replayed.
func replaysIn(t testing.TB, s *sched.Scheduler, g *graph.Graph) int {
	t.Helper()
	before := s.Stats().Replays
	require.NoError(t, run(t, s, g))
	return int(s.Stats().Replays - before)
}

// run runs g, and fails the test if it hangs.
func run(t testing.TB, s *sched.Scheduler, g *graph.Graph) error {
	t.Helper()
	return gputest.Await(t, s.Submit(t.Context(), g))
}

// runUntilReplayed runs g until its next run will be a replay.
func runUntilReplayed(t testing.TB, s *sched.Scheduler, g *graph.Graph) (runs int) {
	t.Helper()
	gputest.Eventually(t, "the graph is built", func() bool {
		require.NoError(t, run(t, s, g))
		runs++
		s.AwaitBuilds()
		return replayed(t, s, g) > 0
	})
	return runs
}

func add(y *gpu.Buffer[uint32], v uint32) *graph.Task {
	return graph.Launch(gputest.Add, gpu.Cover(y.Len()), int32(y.Len()), v, y)
}

func addAtomically(y *gpu.Buffer[uint32], v uint32) *graph.Task {
	return graph.Launch(gputest.Add, gpu.Cover(y.Len()), int32(y.Len()), v, gpu.Atomic(y))
}

func mix(y, x *gpu.Buffer[uint32], salt uint32) *graph.Task {
	return graph.Launch(gputest.Mix, gpu.Cover(y.Len()), int32(y.Len()), salt, gpu.In(x), y)
}

// do returns a host task that calls fn.
func do(name string, fn func()) *graph.Task {
	return graph.Host(name, func(context.Context) error {
		fn()
		return nil
	})
}

// never returns a host task that fails the test if it runs.
func never(t testing.TB) *graph.Task {
	return do("never", func() { t.Error("a task ran that should have been skipped") })
}

// blocker is a host task that waits until it is released, or the test ends.
type blocker struct {
	*graph.Task
	entered, release chan struct{}
}

func newBlocker(t testing.TB) blocker {
	b := blocker{entered: make(chan struct{}, 100), release: make(chan struct{})}
	b.Task = do("blocker", func() {
		b.entered <- struct{}{}
		select {
		case <-b.release:
		case <-t.Context().Done():
		}
	})
	return b
}

// inBackground calls fn on another goroutine.
func inBackground(fn func() error) gputest.Result {
	result := core.NewFuture(nil)
	go func() { result.Resolve(fn()) }()
	return result
}
