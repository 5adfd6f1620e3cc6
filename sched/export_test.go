package sched

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/replay"
)

// AwaitBuilds waits for the device graphs that are being built. No run may be ending meanwhile.
func (s *Scheduler) AwaitBuilds() { s.replays.Wait() }

// Platform returns the scheduler's platform.
func (s *Scheduler) Platform() *gpu.Platform { return (*gpu.Platform)(s.platform) }

// ProgramOf returns the program of g's next run.
func (s *Scheduler) ProgramOf(g *graph.Graph) (*ir.Program, error) {
	frozen, err := freeze(g)
	if err != nil {
		return nil, err
	}
	c, err := s.compile(frozen)
	if err != nil {
		return nil, err
	}
	return c.cache.Next().Program, nil
}

// Tuned changes the settings of replay that users cannot.
func Tuned(change func(*replay.Config)) Option { return func(c *config) { change(&c.replay) } }
