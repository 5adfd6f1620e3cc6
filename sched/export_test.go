package sched

import (
	"testing"
	"time"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/plan"
)

func (s *Scheduler) programOf(g *graph.Graph) *program { return s.bindingOf(g).program.Load() }

func (s *Scheduler) bindingOf(g *graph.Graph) *binding {
	frozen, err := (*dag.Graph)(g).Freeze()
	if err != nil {
		panic(err)
	}
	b, err := s.bind(frozen)
	if err != nil {
		panic(err)
	}
	return b
}

// LoweredBodies returns how many bodies of g's own tasks have been lowered.
func (s *Scheduler) LoweredBodies(g *graph.Graph) (n int) {
	for _, bodies := range s.bindingOf(g).bodies {
		for _, body := range bodies {
			if body != nil && body.program.Load().replay != nil {
				n++
			}
		}
	}
	return n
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

// Replays returns how many of g's segments have been launched as CUDA Graphs since it was last asked, at most once each.
func (s *Scheduler) Replays(g *graph.Graph) (n int) {
	for i := range s.programOf(g).segments {
		if state := s.programOf(g).spare; state != nil && state.segments[i].end.Event != 0 {
			state.segments[i].end.Event = 0
			n++
		}
	}
	return n
}

// Beacons returns how many segments of g's next run have a beacon.
func (s *Scheduler) Beacons(g *graph.Graph) (n int) {
	for _, l := range s.programOf(g).replay.segments {
		if l.beacon != 0 {
			n++
		}
	}
	return n
}

// TuneWhateverItTakes makes slow segments try all layouts too, until the test ends.
func TuneWhateverItTakes(t *testing.T) {
	before := tunableTask
	tunableTask = time.Second
	t.Cleanup(func() { tunableTask = before })
}

// Trains returns how many streams of the first device have a train, and how many trips those have made. No run may be active.
func (s *Scheduler) Trains() (trains, trips int) {
	for _, stream := range s.pools[0].all {
		if t := stream.train.Load(); t != nil {
			trains, trips = trains+1, trips+t.trips
		}
	}
	return trains, trips
}
