package sched

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/plan"
)

func (s *Scheduler) programOf(g *graph.Graph) *program {
	frozen, err := (*dag.Graph)(g).Freeze()
	if err != nil {
		panic(err)
	}
	b, err := s.bind(frozen)
	if err != nil {
		panic(err)
	}
	return b.program.Load()
}

// Lowered returns how many segments of g's next run are CUDA Graphs.
func (s *Scheduler) Lowered(g *graph.Graph) int {
	if r := s.programOf(g).replay; r != nil {
		return len(r.segments)
	}
	return 0
}

// PlanOf returns the plan of g's next run.
func (s *Scheduler) PlanOf(g *graph.Graph) *plan.Plan { return s.programOf(g).Plan }

// AwaitLowering waits for the graphs that are being lowered. No run may be ending meanwhile.
func (s *Scheduler) AwaitLowering() { s.background.Wait() }

// Platform returns the scheduler's platform.
func (s *Scheduler) Platform() *gpu.Platform { return (*gpu.Platform)(s.platform) }
