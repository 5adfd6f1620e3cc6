package sched

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/plan"
)

// maxListed is how many tasks in flight a fault's error names.
const maxListed = 16

// loss is a device's fault, with the tasks that were in flight when a scheduler first heard of it.
type loss struct {
	mu         sync.Mutex // guards both, and is held while the list is made
	cause, err error
}

// lossOf returns nil if the pool's device has not been seen to fault. The caller holds no run's lock.
func (s *Scheduler) lossOf(p *pool) error {
	cause := p.device.Lost()
	if cause == nil {
		return nil
	}
	l := &p.loss
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == cause { //nolint:errorlint // identity is what is asked
		return l.err
	}
	var names []string
	for _, r := range slices.Backward(s.liveRuns()) {
		names = r.appendInFlight(names, p)
	}
	l.cause, l.err = cause, cause
	if len(names) > maxListed {
		names = append(names[:maxListed], fmt.Sprintf("and %d more", len(names)-maxListed))
	}
	if len(names) > 0 {
		l.err = fmt.Errorf("tasks in flight: %s: %w", strings.Join(names, ", "), cause)
	}
	return l.err
}

func (r *Run) appendInFlight(names []string, p *pool) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase != active {
		return names
	}
	for i := range r.program.segments {
		s := &r.program.segments[i]
		if s.pool != p || r.progress.waits[s.Unit] != released {
			continue
		}
		for _, node := range s.Nodes {
			if node.Task != plan.None && (node.Port == plan.None || !r.progress.ports[node.Port].ended) {
				names = append(names, strconv.Quote(r.binding.tasks[node.Task].Name))
			}
		}
	}
	return names
}

// lost returns the fault of the first of the graph's devices that has one.
func (b *binding) lost() error {
	for _, p := range b.pools {
		if err := b.scheduler.lossOf(p); err != nil {
			return err
		}
	}
	return nil
}

// failRunsOn fails the runs that use a lost device, which also cancels their host tasks.
func (s *Scheduler) failRunsOn(d *core.Device) {
	p := s.pools[d.ID()]
	err := s.lossOf(p)
	for _, r := range s.liveRuns() {
		if err != nil && slices.Contains(r.binding.pools, p) {
			r.cancel(err)
		}
	}
}

// blame turns an error into the one that the run reports. The caller does not hold r.mu.
func (r *Run) blame(task int32, err error) error {
	if err == nil {
		return nil
	}
	if _, named := err.(*TaskError); named { //nolint:errorlint // only the outermost name is this task's
		return err
	}
	if errors.Is(err, gpu.ErrDeviceLost) {
		// The call that met the fault is seldom the one that caused it, so the list takes the place of a name.
		if lost := r.binding.lost(); lost != nil {
			return lost
		}
	}
	if task == plan.None {
		return err
	}
	return &TaskError{Task: r.binding.tasks[task].Name, Err: err}
}

// vouch checks that work which ended without an error did not follow work that a fault dropped. A stream's
// wait for an event of another device carries no error.
func (s *segment) vouch(err error) error {
	for _, p := range s.upstream {
		if err == nil && p != s.pool {
			err = p.device.Err()
		}
	}
	return err
}
