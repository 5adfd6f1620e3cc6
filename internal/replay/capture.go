package replay

import (
	"errors"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

const (
	// maxCaptureFailures is how often a closure is tried. Another thread can spoil a capture by chance.
	maxCaptureFailures = 2
	// maxCaptureStreams bounds what captures keep on a device, since each stream may have a library's workspace.
	maxCaptureStreams = 128
)

// captures holds a graph's Replayable closures as captured work. A run makes them, so that no closure is called outside a
// run or at the same time as itself.
//
// Each lane of a segment has a private stream, which lives as long as the device graph does. What a closure keeps with its
// stream, such as a workspace, is thus shared only along the lane, and the device graph keeps that order.
type captures struct {
	streams map[*core.Stream]*device
	ops     map[ir.OpID]*capture // the map does not change
	// abandoned is set once they have been released, because one closure could not be captured.
	abandoned bool
}

type capture struct {
	core.Captured
	stream  *core.Stream
	failure captureFailure
}

type captureFailure struct {
	count int
	err   error // the last
}

// prepareCaptures makes the private streams for the segments that can be replayed, as far as the bound allows. It returns
// nil if there is nothing to capture.
func (b *builder) prepareCaptures() (*captures, error) {
	all := &captures{streams: map[*core.Stream]*device{}, ops: map[ir.OpID]*capture{}}
	for i := range b.program.Segments {
		s := &b.program.Segments[i]
		if !s.CallsUser || b.learnt.segmentObstacle(b.program, s).exists() {
			continue
		}
		if err := b.addCaptures(all, s); err != nil {
			all.release()
			return nil, err
		}
	}
	if len(all.streams) == 0 {
		return nil, nil
	}
	return all, nil
}

// addCaptures first claims a stream for every lane, since other graphs are built at the same time.
func (b *builder) addCaptures(all *captures, s *ir.Segment) error {
	d, unused := b.manager.devices[s.Device], int32(s.Lanes)
	defer func() { d.captureStreams.Add(-unused) }()
	if d.captureStreams.Add(unused) > maxCaptureStreams {
		return nil
	}
	byLane := make([]*core.Stream, s.Lanes)
	for i, node := range s.Nodes {
		id := s.Op(int32(i))
		if id == ir.NoOp || b.program.Ops[id].Kind != ir.DeviceFunc {
			continue
		}
		if byLane[node.Lane] == nil {
			stream, err := d.NewStream(core.StreamOptions{Priority: d.pool.Priority(node.Urgent), RuntimeOwned: true, Private: true})
			if err != nil {
				return err
			}
			byLane[node.Lane], all.streams[stream] = stream, d
			unused--
		}
		all.ops[id] = &capture{stream: byLane[node.Lane], failure: b.learnt.captureFailures[b.program.Ops[id].Spec]}
	}
	return nil
}

// of returns an operation's capture, or nil. all may be nil.
func (all *captures) of(op ir.OpID) *capture {
	if all == nil {
		return nil
	}
	return all.ops[op]
}

// Capture captures a closure, if the version is waiting for that. enqueue calls the closure with the stream that it is
// given. A failure is no run's error, since the closure has already succeeded on its ordinary stream.
func (v *Version) Capture(c driver.Calls, id ir.OpID, enqueue func(*core.Stream) error) {
	state := v.captures.of(id)
	if state == nil || v.captures.abandoned || state.Handle != 0 || state.failure.count >= maxCaptureFailures {
		return
	}
	state.failure.count++ // first, since enqueue may never return
	var err error
	state.Captured, err = state.stream.Capture(c, func() error { return enqueue(state.stream) })
	if err == nil || errors.Is(err, core.ErrCaptureLater) {
		state.failure.count--
	} else {
		state.failure.err = errors.New(err.Error()) // only its text, since it may refer to the graph
	}
	// Each run holds the memory that is declared, so keeping that here would only delay its Free.
	declared := map[*core.Allocation]bool{}
	for _, u := range v.Program.Ops[id].Uses {
		declared[u.Allocation()] = true
	}
	state.Memory = slices.DeleteFunc(state.Memory, func(a *core.Allocation) bool {
		if declared[a] {
			a.Drop()
		}
		return declared[a]
	})
}

// WantsCaptures reports whether Capture may have anything to do.
func (v *Version) WantsCaptures() bool { return v.captures != nil }

// captureProgress says how far the runs of a version have got with its captures.
type captureProgress uint8

const (
	capturesPending captureProgress = iota
	capturesComplete
	capturesFailed // some closure will never be captured
)

// checkCaptures also copies the closures' failures to the cache's knowledge, for the next plan.
func (c *Cache) checkCaptures(v *Version) captureProgress {
	progress := capturesComplete
	for id, state := range v.captures.ops {
		if state.failure.count > 0 {
			if c.learnt.captureFailures == nil {
				c.learnt.captureFailures = map[*dag.Spec]captureFailure{}
			}
			c.learnt.captureFailures[v.Program.Ops[id].Spec] = state.failure
		}
		if state.failure.count >= maxCaptureFailures {
			progress = capturesFailed
		} else if state.Handle == 0 && progress == capturesComplete {
			progress = capturesPending
		}
	}
	return progress
}

// release leaves each stream counted until it is gone.
func (all *captures) release() {
	for _, state := range all.ops {
		if state.Handle != 0 {
			state.stream.Device().ReleaseWhenIdle(0, state.Release)
		}
	}
	for s, d := range all.streams {
		s.Discard(func() { d.captureStreams.Add(-1) })
	}
}
