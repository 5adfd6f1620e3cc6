//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid/braid/bench/internal/gokernels"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/poisson"
	"github.com/braid/braid/sched"
)

// rewriteRow is work in Go kernels, which Braid can rewrite, and its twin in C++.
type rewriteRow struct {
	name    string
	command string // makes the baseline load the twin
	build   func(context.Context, *session, *sched.Scheduler) (*program, error)
	rivals  []rival
	fused   []string // the baseline's methods that are fused by hand. The quickest is shown
	parts   int      // the repeats or rounds in a run. Times are given for one
	isShape bool
}

// rival is a method of the baseline, and how many times as fast Braid should be. Zero is no target.
type rival struct {
	name, method string
	target       float64
}

// program is Braid's side of a row.
type program struct {
	graph *graph.Graph
	// result runs the graph once from a known state, and checks what it can. It returns a number that the baseline must match.
	result func(context.Context) (float64, error)
	run    func(context.Context) error
	close  func() error
}

func rewriteRows() (rows []rewriteRow) {
	for _, s := range nineShapes() {
		rows = append(rows, shapeRow(s))
	}
	for _, inPlace := range []bool{false, true} {
		for _, power := range []int{14, 20, 25} {
			rows = append(rows, elementwiseRow(power, inPlace))
		}
	}
	return append(rows, solverRow(256, 200, 2.3, 1.3), solverRow(1024, 200, 1.7, 1.2))
}

// warmUpTime is shorter where the scheduler has nothing to choose by timing.
func (r rewriteRow) warmUpTime(rewrite bool) time.Duration {
	if rewrite || r.isShape {
		return warmUpTime
	}
	return warmUpTime / 4
}

// methods returns those of the rivals, and then the fused ones.
func (r rewriteRow) methods() (methods []string) {
	for _, rival := range r.rivals {
		methods = append(methods, rival.method)
	}
	return slices.Concat(methods, r.fused)
}

// submitter returns a function that calls submit.
func submitter(scheduler *sched.Scheduler, g *graph.Graph) func(context.Context) error {
	return func(ctx context.Context) error { return submit(ctx, scheduler, g) }
}

func shapeRow(nodes namedShape) rewriteRow {
	return rewriteRow{
		name: "Go, one-block kernels, " + nodes.name, command: nodes.command(gokernels.BlockThreads),
		rivals: []rival{{"CUDA Graph", "graph", 0.95}}, parts: 1, isShape: true,
		build: func(ctx context.Context, s *session, scheduler *sched.Scheduler) (*program, error) {
			w, err := s.newWorkload(ctx, scheduler, nodes.shape, nil)
			if err != nil {
				return nil, err
			}
			return &program{
				graph: w.graph, run: w.run,
				result: func(ctx context.Context) (float64, error) { return 0, errors.Join(w.run(ctx), w.check(ctx)) },
				close:  func() error { return errors.Join(w.counts.Free(), w.preds.Free()) },
			}, nil
		},
	}
}

// solverRow has a tolerance of zero, so that the solver runs all its rounds. Its result is the sum of the solution.
func solverRow(side, rounds int, hostTarget, conditionalTarget float64) rewriteRow {
	return rewriteRow{
		name: fmt.Sprintf("Go, a round of the solver, %d²", side), command: fmt.Sprint("solver ", side, " ", rounds),
		rivals: []rival{{"CUDA Graph, the host deciding", "host", hostTarget}, {"conditional node", "conditional", conditionalTarget}},
		fused:  []string{"fused"}, parts: rounds,
		build: func(ctx context.Context, s *session, scheduler *sched.Scheduler) (*program, error) {
			solver, err := poisson.New(ctx, scheduler, s.device, poisson.Uniform[float32](side, 1), poisson.Stop{MaxRounds: rounds})
			if err != nil {
				return nil, err
			}
			run := submitter(scheduler, solver.Graph)
			return &program{graph: solver.Graph, run: run, close: solver.Close, result: func(ctx context.Context) (sum float64, err error) {
				if err := run(ctx); err != nil {
					return 0, err
				}
				x, status, err := solver.Result(ctx)
				if !errors.Is(err, poisson.ErrRoundLimit) || status.Rounds != rounds {
					return 0, errors.Join(fmt.Errorf("the solver ran %d rounds of %d", status.Rounds, rounds), err)
				}
				for _, v := range x {
					sum += float64(v)
				}
				return sum, nil
			}}, nil
		},
	}
}
