//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// row is a measurement, which gives one or more lines of the table.
type row struct {
	name    string
	measure func(ctx context.Context, s *session, name string) (lines []string, err error)
}

func rows() []row {
	return []row{
		{"chain of 1,000, programmatic launch", measureProgrammatic},
		{"chain of 1,000, `Replay(false)`", onStreams(chains(1000, 1), 20)},
		{"stencil of 1,000, 8 wide, `Replay(false)`", onStreams(stencil(1000, 8), 20)},
		{"one kernel, `Replay(false)`", onStreams(chains(1, 1), 2000)},
		{"one kernel", measureRoundTrip},
		{"GPU, host, GPU hop", measureHop},
		{"chain of 10,000 host tasks", measureHostChain},
		{"pipeline of 16 MiB items, for each", measureStreaming},
		{"pipeline of five kernels from 64 goroutines, for each", measureServing},
		{"pipeline, growth of the heap over a million items", measureGrowth},
		{"a short run beside", measureNeighbours},
		{"32 new graphs with cuBLAS, from 32 goroutines", measureLibraryCalls},
		{"a backlog of 40,000 kernels of 1 ms", measureBacklog},
		{"waiting for 2 ms kernels", measureShortWaits},
		{"CPU while waiting for a 1 s kernel", measureWaiting},
		{"CPU while idle", measureIdle},
	}
}

const spinning = "streams and events, spinning"

// warmRace is race after a warm-up, with Braid's runs as the first side.
func (s *session) warmRace(ctx context.Context, w *workload, runs int, others ...side) ([]sample, error) {
	if _, err := w.warmUp(ctx); err != nil {
		return nil, err
	}
	return s.race(ctx, runs, append([]side{timed(w.run)}, others...)...)
}

func onStreams(nodes shape, runs int) func(context.Context, *session, string) ([]string, error) {
	return func(ctx context.Context, s *session, name string) (lines []string, err error) {
		err = s.withShape(ctx, nodes, s.task, func(w *workload) error {
			times, err := s.warmRace(ctx, w, runs, s.cpp("streams"))
			if err == nil {
				lines = []string{compare(name, spinning, times[1].median(), times[0].median(), 1.25)}
			}
			return err
		}, sched.Replay(false))
		return lines, err
	}
}

func measureProgrammatic(ctx context.Context, s *session, name string) (lines []string, err error) {
	err = s.withShape(ctx, chains(1000, 1), s.early, func(w *workload) error {
		times, err := s.warmRace(ctx, w, 50, s.cpp("graph"))
		if err == nil {
			lines = []string{compare(name, "CUDA Graph", times[1].median(), times[0].median(), 1/1.4)}
		}
		return err
	})
	return lines, err
}

func measureRoundTrip(ctx context.Context, s *session, name string) (lines []string, err error) {
	err = s.withShape(ctx, chains(1, 1), s.task, func(w *workload) error {
		blocking := timed(func(ctx context.Context) error {
			w.runs++
			return w.scheduler.Run(ctx, w.graph)
		})
		times, err := s.warmRace(ctx, w, 4000, s.cpp("streams"), s.cpp("graph"), blocking)
		if err != nil {
			return err
		}
		stop := keepCoresBusy()
		busy, err := s.race(ctx, 10, timed(w.run), s.cpp("streams"), blocking)
		if stop(); err != nil {
			return err
		}
		submit := name + ", `Submit` to `Done`"
		lines = []string{
			compare(submit, spinning, times[1].median(), times[0].median(), 1.15),
			compare(submit+", p99", spinning, times[1].percentile(99), times[0].percentile(99), 2),
			compare(submit, "CUDA Graph, spinning", times[2].median(), times[0].median(), 0),
			compare(name+", `Run`", "CUDA Graph, spinning", times[2].median(), times[3].median(), 0),
			compare(submit+", every core busy", spinning, busy[1].median(), busy[0].median(), 0),
			compare(name+", `Run`, every core busy", spinning, busy[1].median(), busy[2].median(), 0),
		}
		return nil
	})
	return lines, err
}

// keepCoresBusy gives each processor a goroutine that computes and never blocks.
func keepCoresBusy() (stop func()) {
	var stopped atomic.Bool
	var hogs sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		hogs.Go(func() {
			for !stopped.Load() {
			}
		})
	}
	return func() {
		stopped.Store(true)
		hogs.Wait()
	}
}

func measureHop(ctx context.Context, s *session, name string) (lines []string, err error) {
	const hops = 200
	err = s.withShape(ctx, chains(hops, 1), s.task, func(w *workload) error {
		calls := 0
		w.graph = w.build(func(context.Context) error { calls++; return nil })
		times, err := s.warmRace(ctx, w, 20, s.cpp("taskflow-hops"), s.cpp("graph-hops"))
		if err != nil {
			return err
		}
		if calls != hops*int(w.runs) {
			return fmt.Errorf("%d host tasks ran in %d runs", calls, w.runs)
		}
		lines = []string{
			compare(name, "Taskflow", times[1].median()/hops, times[0].median()/hops, 1),
			compare(name, "CUDA host nodes", times[2].median()/hops, times[0].median()/hops, 1/2.5),
		}
		return nil
	})
	return lines, err
}

func measureHostChain(ctx context.Context, s *session, name string) (_ []string, err error) {
	const tasks = 10_000
	scheduler, err := sched.New(s.platform)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	count, g := 0, graph.New()
	step := func(ctx context.Context) error { count++; return ctx.Err() }
	for range tasks {
		g.Then(graph.Host("step", step))
	}
	braid := func(ctx context.Context) error {
		count = 0
		if err := scheduler.Run(ctx, g); err != nil || count == tasks {
			return err
		}
		return fmt.Errorf("%d tasks ran", count)
	}
	// Each goroutine is started when the last has ended, which is quicker than starting all at once.
	goroutines := func(ctx context.Context) (err error) {
		for i := 0; i < tasks && err == nil; i++ {
			done := make(chan error, 1)
			go func() { done <- step(ctx) }()
			err = <-done
		}
		return err
	}
	times, err := s.race(ctx, 20, timed(braid), timed(goroutines))
	if err != nil {
		return nil, err
	}
	allocations := testing.AllocsPerRun(10, func() { err = errors.Join(err, braid(ctx)) })
	return []string{
		compare(name, "a goroutine and a channel for each", times[1].median(), times[0].median(), 1.0/3),
		fmt.Sprintf("%s, allocations in a run | | | %.0f | | none for each task", name, allocations),
	}, err
}

// measureShortWaits takes the time by which a run is longer than the baseline's, which spins, for how late it is seen.
func measureShortWaits(ctx context.Context, s *session, name string) (lines []string, err error) {
	err = s.withShape(ctx, chains(1, 1).lasting(2*time.Millisecond, 2*time.Millisecond), s.task, func(w *workload) error {
		times, err := s.warmRace(ctx, w, 50, s.cpp("graph"))
		if err != nil {
			return err
		}
		share, err := cpuShare(func() error {
			_, err := timed(w.run)(ctx, 500)
			return err
		})
		late := times[0].median() - times[1].median()
		lines = []string{
			fmt.Sprintf("%s, seen late by | CUDA Graph, spinning | | %s | | %s", name, micros(late), verdict(ratio(late, time.Microsecond), 40, " µs")),
			fmt.Sprintf("%s, CPU | CUDA Graph, spinning | | %.1f%% | | %s", name, share, verdict(share, 15, "%")),
		}
		return err
	})
	return lines, err
}

// cpuShare returns the percentage of a core that the whole process used while fn ran.
func cpuShare(fn func() error) (float64, error) {
	used := func() time.Duration {
		var u unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_SELF, &u); err != nil {
			panic(err) // only bad arguments make it fail
		}
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	before, start := used(), time.Now()
	err := fn()
	return 100 * float64(used()-before) / float64(time.Since(start)), err
}

// measureWaiting uses a new graph for each kernel, so the poller cannot know how long it will take.
func measureWaiting(ctx context.Context, s *session, name string) (_ []string, err error) {
	const kernels = 3
	scheduler, err := sched.New(s.platform)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	spin := func(d time.Duration) error {
		return scheduler.Run(ctx, graph.New().Then(graph.Launch(s.spin, oneThread, d)))
	}
	if err := spin(time.Millisecond); err != nil {
		return nil, err
	}
	var cpp, braid float64
	for range kernels {
		cost, err1 := s.baseline.durations("wait", int64(time.Second))
		share, err2 := cpuShare(func() error { return spin(time.Second) })
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		cpp, braid = cpp+100*cost[0].Seconds()/kernels, braid+share/kernels
	}
	return []string{fmt.Sprintf("%s | blocking event | %.2f%% | %.2f%% | | %s", name, cpp, braid, verdict(braid, 2, "%"))}, nil
}

// measureIdle includes the driver's own threads and Go's runtime, as the baseline's figure includes the former.
func measureIdle(_ context.Context, s *session, name string) ([]string, error) {
	const idle = 2 * time.Second
	cost, err := s.baseline.durations("idle", int64(idle))
	if err != nil {
		return nil, err
	}
	braid, err := cpuShare(func() error {
		time.Sleep(idle)
		return nil
	})
	return []string{fmt.Sprintf("%s | a sleeping process | %.2f%% | %.2f%% | | none beyond the driver's", name, 100*ratio(cost[0], idle), braid)}, err
}
