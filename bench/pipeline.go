//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

type none = struct{}

// callers has so many goroutines share items, and returns the time for each.
func callers(ctx context.Context, p *sched.Pipeline[none, none], goroutines, items int) (time.Duration, error) {
	var group errgroup.Group
	start := time.Now()
	for range goroutines {
		group.Go(func() (err error) {
			for i := 0; i < items/goroutines && err == nil; i++ {
				_, err = p.Do(ctx, none{})
			}
			return err
		})
	}
	err := group.Wait()
	return time.Since(start) / time.Duration(items), err
}

// takeTurns times items on both sides, and drops the first turn as a warm-up.
func (s *session) takeTurns(command string, items int, braid func() (time.Duration, error)) (theirs, ours time.Duration, err error) {
	var cpp, own sample
	for range s.rounds + 1 {
		total, err1 := s.baseline.durations(command, int64(items))
		each, err2 := braid()
		if err := errors.Join(err1, err2); err != nil {
			return 0, 0, err
		}
		cpp, own = append(cpp, total[0]/time.Duration(items)), append(own, each)
	}
	slices.Sort(cpp[1:])
	slices.Sort(own[1:])
	return cpp[1:].median(), own[1:].median(), nil
}

// measureStreaming's target is 90% of the rate of the bus, when it copies both ways.
func measureStreaming(ctx context.Context, s *session, name string) (lines []string, err error) {
	const slots, items, words = 4, 400, 4 << 20
	scheduler, err := sched.New(s.platform)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	var results [][]uint32
	p, err := sched.NewPipeline(scheduler, slots, func(slot *sched.Slot[none, none]) (*graph.Graph, error) {
		host, err1 := gpu.AllocHost[uint32](s.device, words)
		device, err2 := gpu.Alloc[uint32](s.device, words)
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		slot.Cleanup(func() error { return errors.Join(host.Free(), device.Free()) })
		clear(host.Data())
		results = append(results, host.Data())
		return graph.New().Add(graph.Copy(device, host), graph.Launch(s.bump, gpu.Cover(words), device), graph.Copy(host, device)), nil
	})
	if err != nil {
		return nil, err
	}
	theirs, ours, err := s.takeTurns("duplex", items, func() (time.Duration, error) { return callers(ctx, p, slots, items) })
	if err != nil {
		return nil, err
	}
	total := 0
	for _, r := range results {
		if total += int(r[0]); slices.Min(r) != slices.Max(r) {
			return nil, errors.New("the words of a slot differ")
		}
	}
	if want := items * (s.rounds + 1); total != want {
		return nil, fmt.Errorf("%d items left their mark, of %d", total, want)
	}
	return []string{compare(name, "copies both ways at once, no kernel", theirs, ours, 1.11)}, nil
}

const servingCallers = 64

// serving calls measure with a function that passes items through a pipeline of five-kernel graphs.
func (s *session) serving(ctx context.Context, measure func(serve func(items int) (time.Duration, error)) error) (err error) {
	scheduler, err := sched.New(s.platform)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scheduler.Close()) }()
	var slots []*workload
	p, err := sched.NewPipeline(scheduler, servingCallers, func(*sched.Slot[none, none]) (*graph.Graph, error) {
		w, err := s.newWorkload(ctx, scheduler, chains(5, 1), s.task)
		if err != nil {
			return nil, err
		}
		slots = append(slots, w)
		return w.graph, nil
	})
	if err != nil {
		return err
	}
	served := 0
	err = measure(func(items int) (time.Duration, error) {
		served += items
		return callers(ctx, p, servingCallers, items)
	})
	for _, w := range slots {
		runs, countErr := w.countRuns(ctx)
		served, err = served-int(runs), errors.Join(err, countErr)
	}
	if err == nil && served != 0 {
		return fmt.Errorf("%d items did not run", served)
	}
	return err
}

func measureServing(ctx context.Context, s *session, name string) (lines []string, err error) {
	const items = 500 * servingCallers
	if err := s.baseline.load(chains(5, 1)); err != nil {
		return nil, err
	}
	err = s.serving(ctx, func(serve func(int) (time.Duration, error)) error {
		theirs, ours, err := s.takeTurns("replay", items, func() (time.Duration, error) { return serve(items) })
		if err == nil {
			lines = []string{compare(name, "a loop of graph launches on 64 streams", theirs, ours, 1.7)}
		}
		return err
	})
	return lines, err
}

func measureGrowth(ctx context.Context, s *session, name string) (lines []string, err error) {
	err = s.serving(ctx, func(serve func(int) (time.Duration, error)) error {
		var heap [2]runtime.MemStats
		for i, items := range []int{1000 * servingCallers, 1_000_000} {
			if _, err := serve(items); err != nil {
				return err
			}
			runtime.GC()
			runtime.ReadMemStats(&heap[i])
		}
		lines = []string{fmt.Sprintf("%s | | | %+d KiB | | flat", name, (int64(heap[1].HeapAlloc)-int64(heap[0].HeapAlloc))/1024)}
		return nil
	})
	return lines, err
}
