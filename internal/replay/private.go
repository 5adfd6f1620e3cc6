package replay

import (
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/launch"
)

// privateStreams is a set of streams on which closures are captured.
//
// What a closure keeps with its stream, such as a library's workspace, becomes part of the captured work. All device graphs that
// were captured on one set share that, so its Serial keeps them from overlapping. A device gets another set only when those that it
// has are in use, so their number follows the work that overlaps, and not the number of graphs.
type privateStreams struct {
	launch.Serial
	device *device
	// byLane belongs to whoever has set capturing.
	byLane map[privateLane]*core.Stream

	// These two are under the device's privateMu.
	capturing bool
	holders   int // the captures that were made on it
}

// privateLane numbers the lanes of a segment that have closures. A stream's priority is fixed.
type privateLane struct {
	number int
	urgent bool
}

// beginCapturing returns the set with the fewest users, held and with the caller as one more. With onlyIdle, or if others are
// capturing on every set, there may be none.
func (d *device) beginCapturing(onlyIdle bool) *privateStreams {
	d.privateMu.Lock()
	defer d.privateMu.Unlock()
	var best *privateStreams
	for _, p := range d.private {
		if !p.capturing && (best == nil || p.Users.Load() < best.Users.Load()) {
			best = p
		}
	}
	switch idle := best != nil && best.Users.Load() == 0; {
	case idle:
	case len(d.private) < d.pool.Size(): // no more graphs than that can overlap
		best = &privateStreams{device: d, byLane: map[privateLane]*core.Stream{}}
		d.private = append(d.private, best)
	case best == nil || onlyIdle:
		return nil
	}
	best.capturing, best.holders = true, best.holders+1
	best.Users.Add(1)
	return best
}

func (p *privateStreams) endCapturing() {
	p.device.privateMu.Lock()
	defer p.device.privateMu.Unlock()
	p.capturing = false
}

// stream returns a lane's stream, and makes it on first use.
func (p *privateStreams) stream(lane privateLane) (_ *core.Stream, err error) {
	if p.byLane[lane] == nil {
		s, err := p.device.NewStream(core.StreamOptions{Priority: p.device.pool.Priority(lane.urgent), RuntimeOwned: true, Private: true})
		if err != nil {
			return nil, err
		}
		p.byLane[lane] = s
	}
	return p.byLane[lane], nil
}

// drop undoes the hold of beginCapturing. The streams go with the last.
func (p *privateStreams) drop() {
	d := p.device
	d.privateMu.Lock()
	p.holders--
	last := p.holders == 0
	if last {
		d.private = slices.DeleteFunc(d.private, func(other *privateStreams) bool { return other == p })
	}
	d.privateMu.Unlock()
	if !last {
		return
	}
	p.Close(d.Device)
	for _, s := range p.byLane {
		s.Discard()
	}
}
