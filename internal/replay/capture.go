package replay

import (
	"errors"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

// maxCaptureFailures is how often in a row a closure is tried. Another thread can spoil a capture by chance.
const maxCaptureFailures = 2

var errScratchNotInKey = errors.New("it uses the buffer of a Scratch, which differs from run to run, and does not declare that buffer with Uses")

// captures holds a segment's Replayable closures as captured work. One run makes them all, so that no closure is called outside a
// run or at the same time as itself.
//
// Each lane has a private stream. What a closure keeps with its stream is thus shared only along the lane, and the device graph
// keeps that order.
type captures struct {
	streams *privateStreams
	lanes   []uint8 // of the segment, in the order of their first closures
	ops     map[ir.OpID]core.Captured
	// failures has only the text of errors, since they may refer to the graph.
	failures map[ir.OpID]error
}

type captureFailure struct {
	count int
	err   error // the last
}

func newCaptures(streams *privateStreams) *captures {
	return &captures{streams: streams, ops: map[ir.OpID]core.Captured{}, failures: map[ir.OpID]error{}}
}

// add is Variants.Capture.
func (all *captures) add(c driver.Calls, p *ir.Program, s *ir.Segment, id ir.OpID, keyed []core.Use, enqueue func(*core.Stream) error) {
	node := s.Nodes[p.Plan.Places[id].Node]
	if !slices.Contains(all.lanes, node.Lane) {
		all.lanes = append(all.lanes, node.Lane)
	}
	var captured core.Captured
	stream, err := all.streams.stream(privateLane{slices.Index(all.lanes, node.Lane), node.Urgent})
	if err == nil {
		captured, err = stream.Capture(c, func() error { return enqueue(stream) })
	}
	if slices.ContainsFunc(captured.Memory, func(a *core.Allocation) bool {
		return a.IsScratch() && !slices.ContainsFunc(keyed, func(u core.Use) bool { return u.Allocation() == a })
	}) {
		err = errors.Join(errScratchNotInKey, captured.Release(c))
	}
	if err != nil {
		if !errors.Is(err, core.ErrCaptureLater) {
			all.failures[id] = errors.New(err.Error())
		}
		return
	}
	// Each run holds the memory that is declared, so keeping that here would only delay its Free.
	declared := map[*core.Allocation]bool{}
	for _, u := range p.Ops[id].Uses {
		declared[u.Allocation()] = true
	}
	captured.Memory = slices.DeleteFunc(captured.Memory, func(a *core.Allocation) bool {
		heldByRuns := declared[a] || a.IsScratch()
		if heldByRuns {
			a.Drop()
		}
		return heldByRuns
	})
	all.ops[id] = captured
}

func (all *captures) release() {
	for _, captured := range all.ops {
		all.streams.device.ReleaseWhenIdle(0, captured.Release)
	}
	all.streams.drop()
}
