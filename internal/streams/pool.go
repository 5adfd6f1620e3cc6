// Package streams lends a scheduler's streams on one device to the work that is launched there.
//
// A launch blocks its thread in the driver when the hardware queue behind its stream is full. So the pool counts load,
// which is entries in those queues, and gives out no more than they hold. A request that finds no room waits in a list,
// with no goroutine.
package streams

import (
	"container/list"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// Pool holds a scheduler's streams on one device.
type Pool struct {
	device *core.Device
	size   int
	// streamLimit is the most load on one stream. Two streams may share a hardware queue, so it is just under half of one.
	streamLimit int
	// safeLoad is the most load on the whole device under which no launch blocks, whichever streams share a queue.
	safeLoad int64

	load         atomic.Int64 // of all leases; changed under mu
	backlog      atomic.Int64 // how many leases wait; changed under mu
	reservations sync.RWMutex // read-locked from TryReserve to EndReservation

	openMu   sync.Mutex // held while streams are made; guards all and priority
	all      []*Stream
	priority int // of the urgent streams

	mu             sync.Mutex // guards the rest, the streams' counts, and the leases' places in the lists
	normal, urgent set        // their lists of streams change under both locks
	// Leases that wait for room, oldest first. Those with only urgent lanes have their own list, so that they overtake.
	waiting, waitingUrgent list.List
}

// Stream is a stream of a pool.
type Stream struct {
	*core.Stream
	// Number tells the pool's streams apart, from zero.
	Number int

	users    int    // lanes that hold it
	load     int    // their room
	activeAt uint64 // its set's clock when it last ended a lane, or stopped being idle
	unserved int    // zero, except within grantLocked: how many lanes have yet to get their share of its room
}

// NewPool returns a pool of at most size streams. It has none until Open.
func NewPool(d *core.Device, size int) *Pool {
	depth := d.Caps().QueueDepth
	return &Pool{device: d, size: size, streamLimit: depth * 15 / 32, safeLoad: int64(depth * 2 / 3)}
}

// Device returns the pool's device.
func (p *Pool) Device() *core.Device { return p.device }

// Size returns the most streams that get work.
func (p *Pool) Size() int { return p.size }

// StreamLimit returns the most room that one stream has.
func (p *Pool) StreamLimit() int { return p.streamLimit }

// Open makes the streams that are still missing. It must succeed before the first Acquire.
func (p *Pool) Open() error {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	return p.grow(&p.normal, p.size-len(p.urgent.streams), 0)
}

// OpenUrgent gives a share of the pool to urgent lanes. It must succeed before the first lease that has one. A stream's
// priority is fixed, so new streams take the place of normal ones, which get no more work.
func (p *Pool) OpenUrgent() error {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	share := plan.UrgentShare(p.size)
	if len(p.urgent.streams) == share {
		return nil
	}
	err := p.device.Call(func(c driver.Calls) (err error) {
		_, p.priority, err = c.PriorityRange()
		return err
	})
	if err != nil {
		return err
	}
	if err := p.grow(&p.urgent, share, p.priority); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.normal.streams = slices.Clip(p.normal.streams[:min(len(p.normal.streams), p.size-share)])
	return nil
}

// grow adds streams to a set. The caller holds p.openMu.
func (p *Pool) grow(set *set, size, priority int) error {
	for len(set.streams) < size {
		made, err := p.device.NewStream(core.StreamOptions{Name: fmt.Sprint("braid ", len(p.all)), Priority: priority, RuntimeOwned: true})
		if err != nil {
			return err
		}
		s := &Stream{Stream: made, Number: len(p.all)}
		p.all = append(p.all, s)
		p.mu.Lock()
		set.streams = append(set.streams, s)
		p.mu.Unlock()
	}
	return nil
}

// Priority returns the priority of the urgent streams, or that of the normal ones.
func (p *Pool) Priority(urgent bool) int {
	if !urgent {
		return 0
	}
	p.openMu.Lock()
	defer p.openMu.Unlock()
	return p.priority
}

// Count returns how many streams get work, and how many of those have some.
func (p *Pool) Count() (streams, busy int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slices.Concat(p.normal.streams, p.urgent.streams) {
		streams, busy = streams+1, busy+min(s.users, 1)
	}
	return streams, busy
}

// First returns the n streams of each priority that an idle pool gives out first.
func (p *Pool) First(n int) []*Stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := func(all []*Stream) []*Stream { return all[:min(len(all), n)] }
	return slices.Concat(first(p.normal.streams), first(p.urgent.streams))
}

// Backlogged reports whether any lease waits for room.
func (p *Pool) Backlogged() bool { return p.backlog.Load() > 0 }

// TryReserve reports whether the caller can launch what its lease has room for without blocking. If so, that holds until
// it calls EndReservation, since launches that might fill a hardware queue wait in AwaitReservations until then.
func (p *Pool) TryReserve() bool {
	if !p.reservations.TryRLock() {
		return false
	}
	if p.load.Load() > p.safeLoad || p.device.InBlockingCall() {
		p.reservations.RUnlock()
		return false
	}
	return true
}

// EndReservation undoes TryReserve.
func (p *Pool) EndReservation() { p.reservations.RUnlock() }

// AwaitReservations must be called before launching without a reservation. If l took the device's load past what is safe,
// those launches may fill a hardware queue. Goroutines that reserved room with TryReserve must never block, so it waits
// until they have launched. TryReserve fails from then on, until the load falls again.
func (p *Pool) AwaitReservations(l *Lease) {
	if l.mayFillQueue {
		p.reservations.Lock()
		p.reservations.Unlock() //nolint:staticcheck // only to wait
	}
}

// Close releases the streams, which nobody uses any more. With drain, it first waits for the work that is still on them.
func (p *Pool) Close(drain bool) (err error) {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	for _, s := range p.all {
		if drain {
			_ = s.Call(func(c driver.Calls) error { return c.SyncStream(s.Handle()) }) // it has waited even if it fails
		}
		err = errors.Join(err, s.Close())
	}
	return err
}
