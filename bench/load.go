//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// These rows are about Braid under load. Their baseline is Braid without that load.

// withScheduler calls fn with a new scheduler.
func (s *session) withScheduler(fn func(*sched.Scheduler) error, opts ...sched.Option) (err error) {
	scheduler, err := sched.New(s.platform, opts...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	return fn(scheduler)
}

func (s *session) sleeper(d time.Duration) *graph.Task { return graph.Launch(s.spin, oneThread, d) }

// neighbour is work that a short run must not have to wait for.
type neighbour struct {
	name string
	run  func(context.Context) error
}

func (s *session) neighbours(scheduler *sched.Scheduler) []neighbour {
	const long = 500 * time.Millisecond
	sideBySide := func(g *graph.Graph, n int) *graph.Graph {
		for range n {
			g.Add(s.sleeper(0))
		}
		return g
	}
	all := []neighbour{
		{"a long kernel", func(ctx context.Context) error {
			return scheduler.Run(ctx, sideBySide(graph.Group(s.sleeper(long)), 15))
		}},
		{"a full queue", func(ctx context.Context) error {
			g := graph.Group(s.sleeper(long))
			for range 3000 {
				g.Then(s.sleeper(0))
			}
			return scheduler.Run(ctx, g)
		}},
		{"a wide graph being built", func(ctx context.Context) error {
			g := sideBySide(graph.New(), 30_000)
			return errors.Join(scheduler.Prepare(ctx, g), scheduler.Run(ctx, g))
		}},
	}
	return append(slices.Clone(all), neighbour{"all three", func(ctx context.Context) error {
		var group errgroup.Group
		for _, n := range all {
			group.Go(func() error { return n.run(ctx) })
		}
		return group.Wait()
	}})
}

// timesDuring runs w over and over while fn runs, and returns the times.
func timesDuring(ctx context.Context, w *workload, fn func(context.Context) error) (times sample, err error) {
	var done atomic.Bool
	var group errgroup.Group
	group.Go(func() error {
		defer done.Store(true)
		return fn(ctx)
	})
	for err == nil && !done.Load() {
		start := time.Now()
		err = w.run(ctx)
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times, errors.Join(err, group.Wait())
}

// measureNeighbours also reports the worst time, since a run that is held up for long counts only once in the p99.
func measureNeighbours(ctx context.Context, s *session, name string) (lines []string, err error) {
	err = s.withShape(ctx, chains(1, 1), s.task, func(w *workload) error {
		if _, err := w.warmUp(ctx); err != nil {
			return err
		}
		if err := s.device.Preload(s.spin); err != nil {
			return err
		}
		alone, err := timesDuring(ctx, w, func(context.Context) error { time.Sleep(300 * time.Millisecond); return nil })
		if err != nil {
			return err
		}
		for _, n := range s.neighbours(w.scheduler) {
			times, err := timesDuring(ctx, w, n.run)
			if err != nil {
				return err
			}
			worst := times[len(times)-1]
			lines = append(lines, compare(name+" "+n.name+", p99", "the run alone", alone.percentile(99), times.percentile(99), 0),
				fmt.Sprintf("%s %s, the worst | | | %.1f ms | | %s", name, n.name, ratio(worst, time.Millisecond), verdict(ratio(worst, time.Millisecond), 50, " ms")))
		}
		return nil
	})
	return lines, err
}

// measureLibraryCalls builds and runs graphs of 78 tasks, of which every other is a product of small matrices.
func measureLibraryCalls(ctx context.Context, s *session, name string) (lines []string, err error) {
	const graphs, tasks, n = 32, 78, 128
	memory, err := gpu.Alloc[float32](s.device, graphs*2*n*n)
	if err != nil {
		return nil, err
	}
	defer memory.Free()
	matrix := func(i int) cublas.Matrix[float32] {
		return cublas.NewMatrix(memory.Slice(i*n*n, (i+1)*n*n), n, n)
	}
	err = s.withScheduler(func(scheduler *sched.Scheduler) error {
		from := func(goroutines int) side {
			return timed(func(ctx context.Context) error {
				var group errgroup.Group
				group.SetLimit(goroutines)
				for i := range graphs {
					group.Go(func() error {
						g := graph.New()
						for range tasks / 2 {
							g.Then(cublas.Gemm(1, matrix(2*i), matrix(2*i), 0, matrix(2*i+1))).Then(s.sleeper(0))
						}
						return scheduler.Run(ctx, g)
					})
				}
				return group.Wait()
			})
		}
		times, err := s.race(ctx, 2, from(1), from(graphs))
		if err == nil {
			lines = []string{compare(name, "one after another", times[0].median(), times[1].median(), 1)}
		}
		return err
	})
	return lines, err
}

// measureBacklog submits each kernel as a graph of its own. The ideal is that all of the scheduler's streams stay busy.
func measureBacklog(ctx context.Context, s *session, name string) (lines []string, err error) {
	const kernels = 40_000
	err = s.withScheduler(func(scheduler *sched.Scheduler) error {
		threads := pprof.Lookup("threadcreate")
		runs, before, start := make([]*sched.Run, kernels), threads.Count(), time.Now()
		for i := range runs {
			runs[i] = scheduler.Submit(ctx, graph.Group(s.sleeper(time.Millisecond)))
		}
		if err := event.WaitAll(ctx, runs...); err != nil {
			return err
		}
		lines = []string{fmt.Sprintf("%s | | | %.1f s, %d more threads | | a few threads", name, time.Since(start).Seconds(), threads.Count()-before)}
		return nil
	})
	return lines, err
}
