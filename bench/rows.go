//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// row is one line of the table.
type row struct {
	name    string
	measure func(context.Context, *session) (cells string, err error)
}

func rows() []row {
	one, chain, wide := stencil(1, 1), stencil(1000, 1), stencil(1000, 8)
	return []row{
		{"one kernel, `Submit` to `Done`", race{one, 2000, true, onStreams, 1.25}.measure},
		{"one kernel, `Replay(false)`", race{one, 2000, false, onStreams, 1.25}.measure},
		{"one kernel, against a CUDA Graph", race{one, 2000, true, asGraph, 0}.measure},
		{"chain of 1,000, `Replay(false)`", race{chain, 20, false, onStreams, 1.25}.measure},
		{"stencil of 1,000, 8 wide, `Replay(false)`", race{wide, 20, false, onStreams, 1.25}.measure},
		{"chain of 1,000, replayed", race{chain, 50, true, asGraph, 1.1}.measure},
		{"stencil of 1,000, 8 wide, replayed", race{wide, 100, true, asGraph, 1.1}.measure},
		{"pipeline of 16 MiB items, for each", measureStreaming},
		{"pipeline of five kernels from 64 goroutines, for each", measureServing},
		{"pipeline, growth of the heap over a million items", measureGrowth},
		{"CPU while waiting for a 1 s kernel", measureWaiting},
		{"CPU while idle", measureIdle},
	}
}

// method is a way in which the baseline runs a shape.
type method struct{ command, description string }

var (
	onStreams = method{"streams", "streams and events, spinning"}
	asGraph   = method{"graph", "CUDA Graph, spinning"}
)

// race times a shape on both sides. They take turns, so that a drift of the machine's speed affects both.
type race struct {
	shape    shape
	runs     int // in each turn
	replay   bool
	baseline method
	target   float64 // the highest ratio that meets it, or zero
}

const warmUpTime = 200 * time.Millisecond

func (r race) measure(ctx context.Context, s *session) (cells string, err error) {
	scheduler, err := sched.New(s.platform, sched.Replay(r.replay))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	w, err := s.newWorkload(ctx, scheduler, r.shape)
	for start := time.Now(); err == nil && time.Since(start) < warmUpTime; {
		err = w.run(ctx)
	}
	if err := errors.Join(err, s.baseline.load(r.shape)); err != nil {
		return "", err
	}

	// The first runs of a turn pay for the GPU's switch between the processes, and are dropped.
	dropped := r.runs/10 + 1
	var theirs, ours []time.Duration
	for range s.rounds {
		times, err := s.baseline.durations(r.baseline.command, int64(dropped+r.runs))
		if err != nil {
			return "", err
		}
		theirs = append(theirs, times[dropped:]...)
		for i := range times {
			start := time.Now()
			if err := w.run(ctx); err != nil {
				return "", err
			}
			times[i] = time.Since(start)
		}
		ours = append(ours, times[dropped:]...)
	}
	if err := errors.Join(w.check(ctx), s.baseline.expectOK("check")); err != nil {
		return "", err
	}
	return compare(r.baseline.description, theirs, ours, r.target), nil
}

func compare(baseline string, theirs, ours []time.Duration, target float64) (cells string) {
	cpp, braid := median(theirs), median(ours)
	ratio := float64(braid) / float64(cpp)
	return fmt.Sprintf("%s | %s | %s | %.2f | %s", baseline, micros(cpp), micros(braid), ratio, verdict(ratio, target, ""))
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func micros(d time.Duration) string {
	return fmt.Sprintf("%.1f µs", float64(d)/float64(time.Microsecond))
}

func verdict(value, target float64, unit string) string {
	switch {
	case target == 0:
		return "none"
	case value <= target:
		return fmt.Sprintf("%g%s: met", target, unit)
	default:
		return fmt.Sprintf("%g%s: MISSED", target, unit)
	}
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
func measureWaiting(ctx context.Context, s *session) (cells string, err error) {
	const kernels = 3
	scheduler, err := sched.New(s.platform)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	spin := func(d time.Duration) error {
		return scheduler.Run(ctx, graph.New().Then(graph.Launch(s.spin, oneThread, d)))
	}
	if err := spin(time.Millisecond); err != nil {
		return "", err
	}
	var cpp, braid float64
	for range kernels {
		cost, err1 := s.baseline.durations("wait", int64(time.Second))
		share, err2 := cpuShare(func() error { return spin(time.Second) })
		if err := errors.Join(err1, err2); err != nil {
			return "", err
		}
		cpp, braid = cpp+100*cost[0].Seconds()/kernels, braid+share/kernels
	}
	return fmt.Sprintf("blocking event | %.2f%% | %.2f%% | | %s", cpp, braid, verdict(braid, 2, "%")), nil
}

// measureIdle includes the driver's own threads and Go's runtime, as the baseline's figure includes the former.
func measureIdle(_ context.Context, s *session) (string, error) {
	const idle = 2 * time.Second
	cost, err := s.baseline.durations("idle", int64(idle))
	if err != nil {
		return "", err
	}
	braid, err := cpuShare(func() error {
		time.Sleep(idle)
		return nil
	})
	return fmt.Sprintf("a sleeping process | %.2f%% | %.2f%% | | none beyond the driver's", 100*float64(cost[0])/float64(idle), braid), err
}
