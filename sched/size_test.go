package sched_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// largeShapes make graphs of n tasks. task returns one that uses the given elements of a buffer of n.
var largeShapes = []struct {
	name  string
	build func(n int, task func(lo, hi int, write bool) *graph.Task) *graph.Graph
}{
	{"chain", func(n int, task func(int, int, bool) *graph.Task) *graph.Graph {
		return chain(n, func() *graph.Task { return task(0, 1, true) })
	}},
	{"two stages", func(n int, task func(int, int, bool) *graph.Task) *graph.Graph {
		tasks := make([]*graph.Task, n)
		for i := range tasks {
			tasks[i] = task(i, i+1, true)
		}
		return graph.New().Then(graph.Group(tasks[:n/2]...)).Then(graph.Group(tasks[n/2:]...))
	}},
	{"writers, readers", func(n int, task func(int, int, bool) *graph.Task) *graph.Graph {
		g := graph.New()
		for i := range n / 2 {
			g.Add(task(i, i+1, true))
		}
		for range n / 2 {
			g.Add(task(0, n/2, false))
		}
		return g
	}},
}

func readMetric(name string) float64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

// BenchmarkSize builds, plans and runs large graphs once. peak-B/task is the most heap and stack that the collector
// found live, and kept-B/task what stays with the graph.
func BenchmarkSize(b *testing.B) {
	live := func() float64 {
		return readMetric("/gc/heap/live:bytes") + readMetric("/memory/classes/heap/stacks:bytes")
	}
	for _, shape := range largeShapes {
		for _, kind := range []string{"kernels", "host"} {
			for _, n := range []int{100_000, 1_000_000} {
				b.Run(fmt.Sprintf("%s/%s/%d", shape.name, kind, n), func(b *testing.B) {
					p := gputest.Open(b, gpu.Auto())
					s, x := newScheduler(b, p), gputest.Zeros(b, p.Devices()[0], n)
					task := func(lo, hi int, write bool) *graph.Task {
						use := gpu.In(x.Slice(lo, hi))
						if write {
							use = gpu.InOut(use)
						}
						if kind == "host" {
							return graph.Host("task", func(context.Context) error { return nil }).Uses(use)
						}
						return graph.Launch(gputest.Add, gputest.One, int32(0), uint32(0), use)
					}
					runtime.GC()
					before, peak, kept := live(), 0.0, 0.0
					for b.Loop() {
						g := shape.build(n, task)
						done := make(chan error)
						go func() { done <- s.Run(b.Context(), g) }()
						for running := true; running; peak = max(peak, live()) {
							select {
							case err := <-done:
								require.NoError(b, err)
								running = false
							case <-time.After(2 * time.Millisecond):
							}
						}
						b.StopTimer()
						runtime.GC()
						kept = live()
						runtime.KeepAlive(g)
						b.StartTimer()
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/task")
					b.ReportMetric((max(peak, kept)-before)/float64(n), "peak-B/task")
					b.ReportMetric((kept-before)/float64(n), "kept-B/task")
				})
			}
		}
	}
}

func TestLargeGraphsRun(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const n = 10_000
		for i, want := range []uint32{n, 1, 1} {
			x := gputest.Zeros(t, d, n)
			require.NoError(t, run(t, s, largeShapes[i].build(n, func(lo, hi int, write bool) *graph.Task {
				if write {
					return add(x.Slice(lo, hi), 1)
				}
				return emptyKernel().Uses(gpu.In(x.Slice(lo, hi)))
			})))
			assert.Equal(t, want, gputest.Read(t, x)[0])
		}
	})
}

func TestDeepNesting(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		nest := func(depth int, wrap func(*graph.Graph) graph.Step) *graph.Graph {
			g := graph.Group(add(x, 1))
			for range depth {
				g = graph.New().Then(wrap(g))
			}
			return g
		}
		inIf := func(g *graph.Graph) graph.Step { return graph.If("if", when(new(true)), g, nil) }
		require.NoError(t, run(t, s, nest(100_000, func(g *graph.Graph) graph.Step { return g })))
		require.NoError(t, run(t, s, nest(2000, inIf)))
		require.NoError(t, run(t, s, nest(2000, func(g *graph.Graph) graph.Step {
			return graph.Host("nested", func(ctx context.Context) error { return s.Run(ctx, g) })
		})))
		assert.Equal(t, []uint32{3}, gputest.Read(t, x))
		require.ErrorContains(t, run(t, s, nest(1<<16+1, inIf)), "within 65536 others")
	})
}
