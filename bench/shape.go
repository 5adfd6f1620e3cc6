//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// shape is a graph of kernels, in an order in which they can run.
type shape []node

type node struct {
	preds []int32
	lane  int // the stream that an expert would put it on. Only the baseline is told.
}

// stencil returns rows of tasks, of which each follows the one above it and that one's neighbours. With a width
// of one it is a chain.
func stencil(tasks, width int) shape {
	s := make(shape, tasks)
	for i := range s {
		column := i % width
		s[i].lane = column
		for c := max(column-1, 0); i >= width && c <= min(column+1, width-1); c++ {
			s[i].preds = append(s[i].preds, int32(i-width-column+c))
		}
	}
	return s
}

var oneThread = gpu.Dims{Grid: [3]int{1}, Block: [3]int{1}}

// workload is a shape as a Braid graph.
type workload struct {
	scheduler *sched.Scheduler
	graph     *graph.Graph
	counts    *gpu.Buffer[uint32]
	runs      uint32
}

func (s *session) newWorkload(ctx context.Context, scheduler *sched.Scheduler, nodes shape) (*workload, error) {
	var all []int32
	for _, n := range nodes {
		all = append(all, n.preds...)
	}
	counts, err1 := gpu.Alloc[uint32](s.device, len(nodes)+1)
	preds, err2 := gpu.Alloc[int32](s.device, len(all))
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	g, tasks, lo := graph.New(), make([]*graph.Task, len(nodes)), int32(0)
	for i, n := range nodes {
		hi := lo + int32(len(n.preds))
		// Each task has a counter of its own, so the shared buffer orders nothing.
		tasks[i] = graph.Launch(s.task, oneThread, gpu.Atomic(counts), gpu.In(preds), int32(i), lo, hi)
		for _, p := range n.preds {
			tasks[i].After(tasks[p])
		}
		g.Add(tasks[i])
		lo = hi
	}
	err := scheduler.Run(ctx, graph.New().Then(graph.Fill(counts, 0), graph.Upload(preds, all)))
	return &workload{scheduler: scheduler, graph: g, counts: counts}, err
}

// run goes from Submit to Done received.
func (w *workload) run(ctx context.Context) error {
	run := w.scheduler.Submit(ctx, w.graph)
	<-run.Done()
	w.runs++
	return run.Err()
}

// countRuns checks that the tasks ran in order and equally often, and returns how often.
func (w *workload) countRuns(ctx context.Context) (uint32, error) {
	counts := make([]uint32, w.counts.Len())
	if err := w.scheduler.Run(ctx, graph.New().Then(graph.Download(counts, w.counts))); err != nil {
		return 0, err
	}
	if counts[0] != 0 {
		return 0, fmt.Errorf("%d times, a task ran before its predecessor", counts[0])
	}
	if least, most := slices.Min(counts[1:]), slices.Max(counts[1:]); least != most {
		return 0, fmt.Errorf("one task ran %d times, and another %d", least, most)
	}
	return counts[1], nil
}

func (w *workload) check(ctx context.Context) error {
	runs, err := w.countRuns(ctx)
	if err == nil && runs != w.runs {
		return fmt.Errorf("the tasks ran %d times in %d runs", runs, w.runs)
	}
	return err
}
