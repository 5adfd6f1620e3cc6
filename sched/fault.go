package sched

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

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

// lossOf returns nil if the device has not been seen to fault. The caller holds no run's lock.
func (s *Scheduler) lossOf(d *core.Device) error {
	cause := d.Lost()
	if cause == nil {
		return nil
	}
	l := &s.devices[d.ID()].loss
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == cause { //nolint:errorlint // identity is what is asked
		return l.err
	}
	var names []string
	for _, r := range slices.Backward(s.runs.all()) {
		names = appendInFlight(names, r, d)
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

// appendInFlight appends the quoted names of r's tasks that may be running on d.
func appendInFlight(names []string, r *Run, d *core.Device) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase != active || r.state == nil {
		return names
	}
	for i := range r.state.segments {
		s := &r.state.segments[i]
		if s.device.Core() != d || r.state.waits[s.segment.Unit] != unitReleased {
			continue
		}
		for _, node := range s.segment.Nodes {
			if node.Task != plan.None && (node.Port == plan.None || !r.state.portEnded[node.Port]) {
				names = append(names, strconv.Quote(r.state.program.Ops[node.Task].Name))
			}
		}
	}
	return names
}

// lostDevice returns the fault of the first of the graph's devices that has one.
func (c *compiledGraph) lostDevice() error {
	for _, d := range c.graph.Devices {
		if err := c.scheduler.lossOf(d); err != nil {
			return err
		}
	}
	return nil
}

// failRunsOn fails the runs that use a lost device, which also cancels their host tasks.
func (s *Scheduler) failRunsOn(d *core.Device) {
	err := s.lossOf(d)
	for _, r := range s.runs.all() {
		if err != nil && slices.Contains(r.compiled.graph.Devices, d) {
			r.cancel(err)
		}
	}
}
