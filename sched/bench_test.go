package sched_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// These benchmarks are for profiling the scheduler. The comparison with C++ is the command in bench/.

func benchmarkRuns(b *testing.B, g func() *graph.Graph, opts ...sched.Option) {
	s := newScheduler(b, gputest.Open(b, gpu.Auto()), opts...)
	b.ReportAllocs()
	for b.Loop() {
		r := s.Submit(context.Background(), g())
		if <-r.Done(); r.Err() != nil {
			require.NoError(b, r.Err())
		}
	}
}

func BenchmarkKernelChain(b *testing.B) {
	for _, n := range []int{1, 1000} {
		for _, replay := range []bool{false, true} {
			b.Run(fmt.Sprintf("tasks=%d,replay=%v", n, replay), func(b *testing.B) {
				g := chain(n, emptyKernel)
				benchmarkRuns(b, func() *graph.Graph { return g }, sched.Replay(replay))
			})
		}
	}
}

func BenchmarkFirstRun(b *testing.B) {
	benchmarkRuns(b, func() *graph.Graph { return chain(1000, emptyKernel) })
}

// BenchmarkBuildAndPlan is what Braid's own code costs in a first run of 1,000 kernels, on a back end that does nothing.
func BenchmarkBuildAndPlan(b *testing.B) {
	const width = 8
	p := gputest.Open(b, gputest.Null())
	s, d := newScheduler(b, p), p.Devices()[0]
	kernel, counts, input := &gpu.Kernel{Name: "task", Source: "none"}, gpu.Atomic(gputest.Zeros(b, d, 1)), gpu.In(gputest.Zeros(b, d, 1))
	for name, reach := range map[string]int{"chains": 0, "stencil": 1} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				g, tasks := graph.New(), make([]graph.Step, 1000)
				for i := range tasks {
					task := graph.Launch(kernel, gputest.One, counts, input, int32(i), int32(i), int32(i), int32(0))
					if above := i - width; above >= 0 {
						task.After(tasks[above-min(i%width, reach) : above+min(width-i%width, reach+1)]...)
					}
					tasks[i] = task
					g.Add(task)
				}
				require.NoError(b, s.Run(context.Background(), g))
			}
		})
	}
}

func BenchmarkHostChain(b *testing.B) {
	g := chain(10_000, func() *graph.Task { return do("nothing", func() {}) })
	benchmarkRuns(b, func() *graph.Graph { return g })
}
