package sched

import (
	"context"
	"errors"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/plan"
)

const (
	// maxCaptureFailures is how often a closure is tried. Another thread can spoil a capture, by chance.
	maxCaptureFailures = 2
	// maxPrivateStreams bounds what captures keep on a device, since each stream may have a library's workspace.
	maxPrivateStreams = 128
)

// captures holds a graph's Replayable closures as captured work. A run makes them, so that no closure is called
// outside a run or beside itself.
//
// Each lane of a segment has a private stream, which lives as long as the replay does. What a closure keeps with
// its stream, such as a workspace, is thus shared only along the lane, and the replay keeps that order.
type captures struct {
	streams map[*core.Stream]*pool
	tasks   map[int32]*captured // the map does not change
}

type captured struct {
	core.Captured
	stream *core.Stream
}

// prepareCaptures makes the private streams for the segments that are worth lowering, as far as the bound allows.
// It returns nil if there is nothing to capture.
func (b *binding) prepareCaptures(prog *program) (*captures, error) {
	all := &captures{streams: map[*core.Stream]*pool{}, tasks: map[int32]*captured{}}
	for i := range prog.segments {
		s := &prog.segments[i]
		if !s.callsUser || !b.worthLowering(s.Segment) {
			continue
		}
		if err := all.addSegment(b, s); err != nil {
			all.release()
			return nil, err
		}
	}
	if len(all.streams) == 0 {
		return nil, nil
	}
	return all, nil
}

// addSegment first claims a stream for every lane, since other graphs are lowered at the same time.
func (all *captures) addSegment(b *binding, s *segment) error {
	unused := int32(s.Lanes)
	defer func() { s.pool.private.Add(-unused) }()
	if s.pool.private.Add(unused) > maxPrivateStreams {
		return nil
	}
	byLane := make([]*core.Stream, s.Lanes)
	for _, node := range s.Nodes {
		if node.Task == plan.None || b.tasks[node.Task].role != deviceFunc {
			continue
		}
		if byLane[node.Lane] == nil {
			stream, err := s.pool.device.NewStream(core.StreamOptions{Priority: s.priorityOf(&node), RuntimeOwned: true, Private: true})
			if err != nil {
				return err
			}
			byLane[node.Lane], all.streams[stream] = stream, s.pool
			unused--
		}
		all.tasks[node.Task] = &captured{stream: byLane[node.Lane]}
	}
	return nil
}

func (s *segment) priorityOf(node *plan.Node) int {
	if !node.Urgent {
		return 0
	}
	return s.pool.urgentPriority()
}

// of returns a task's capture, or nil. all may be nil.
func (all *captures) of(task int32) *captured {
	if all == nil {
		return nil
	}
	return all.tasks[task]
}

// capture calls a closure a second time, on its private stream, if the program is waiting for that. A failure is
// nobody's error, since the first call has succeeded.
func (e *enqueuer) capture(task int32) {
	c, t := e.run.program.captures.of(task), &e.run.binding.tasks[task]
	if c == nil || c.Handle != 0 || !t.replayable() || e.run.stopped() {
		return
	}
	t.captureFailures++ // unless it returns, and is not to blame
	var err error
	c.Captured, err = c.stream.Capture(e.calls, func() (err error) {
		defer func() {
			if v := recover(); v != nil { // it may have panicked at an error that only a capture gives
				e.call.active, err = false, abnormalExit(t.Name, v)
			}
		}()
		if err = e.callUser(task, c.stream, func(ctx context.Context) error { return t.GPU(ctx, c.stream) }); e.run.stopped() {
			return core.ErrCaptureLater // it may have left some of its work out
		}
		return err
	})
	if err == nil || errors.Is(err, core.ErrCaptureLater) {
		t.captureFailures--
	}
	// Each run holds what is declared, so keeping that would only put off its Free.
	c.Memory = slices.DeleteFunc(c.Memory, func(a *core.Allocation) bool {
		declared := slices.ContainsFunc(t.Uses, func(u core.Use) bool { return u.Allocation() == a })
		if declared {
			a.Drop()
		}
		return declared
	})
}

// state reports whether all closures have been captured, and whether one never will be.
func (all *captures) state(b *binding) (complete, hopeless bool) {
	complete = true
	for task, c := range all.tasks {
		complete, hopeless = complete && c.Handle != 0, hopeless || !b.tasks[task].replayable()
	}
	return complete, hopeless
}

// release leaves each stream counted until it is gone.
func (all *captures) release() {
	for _, c := range all.tasks {
		if c.Handle != 0 {
			c.stream.Device().ReleaseWhenIdle(0, c.Release)
		}
	}
	for s, p := range all.streams {
		s.Discard(func() { p.private.Add(-1) })
	}
}
