package sched

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// briefLoad is the most work that may be outstanding on a device for a goroutine that must not block to add
// to it. It is counted by device, since streams share the hardware's queues.
const briefLoad = driver.QueueDepth * 3 / 4

// pool holds a scheduler's streams on one device.
type pool struct {
	device *core.Device
	size   int
	parts  *semaphore.Weighted // of large transfers

	openMu   sync.Mutex // held while the streams are made
	loss     loss
	promised sync.RWMutex // read-locked from tryBorrow to enqueued

	mu      sync.Mutex // guards the rest, and the streams' users
	streams []*pooledStream
	load    int
	turn    int
}

type pooledStream struct {
	*core.Stream
	users int
}

func newPool(d *core.Device, size int) *pool {
	return &pool{device: d, size: size, parts: semaphore.NewWeighted(partsPerDevice)}
}

// open makes the streams that are still missing.
func (p *pool) open() error {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	for i := len(p.streams); i < p.size; i++ {
		s, err := p.device.NewStream(core.StreamOptions{Name: fmt.Sprint("braid ", i), Lent: true})
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.streams = append(p.streams, &pooledStream{Stream: s})
		p.mu.Unlock()
	}
	return nil
}

// borrow appends a stream for each lane, for a goroutine that may block while it enqueues so much load.
func (p *pool) borrow(into []*pooledStream, lanes, load int) []*pooledStream {
	p.mu.Lock()
	into = p.take(into, lanes, load)
	mayFill := p.load > briefLoad
	p.mu.Unlock()
	if mayFill {
		// Those who were promised room go first. No more will be, until this load is given back.
		p.promised.Lock()
		p.promised.Unlock() //nolint:staticcheck // only to wait
	}
	return into
}

// tryBorrow is borrow for a goroutine that must not block. It refuses unless there is room, which is then
// the caller's until it calls enqueued.
func (p *pool) tryBorrow(into []*pooledStream, lanes, load int) ([]*pooledStream, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.load+load > briefLoad || p.device.Stalled() || !p.promised.TryRLock() {
		return into, false
	}
	return p.take(into, lanes, load), true
}

func (p *pool) enqueued() { p.promised.RUnlock() }

// take gives lanes idle streams, and would rather they share those with each other than queue behind another
// segment's work. The caller holds p.mu.
func (p *pool) take(into []*pooledStream, lanes, load int) []*pooledStream {
	p.load += load
	for _, s := range p.streams {
		if s.users == 0 {
			if into = append(into, s); len(into) == lanes {
				break
			}
		}
	}
	idle := len(into)
	for _, s := range into {
		s.users++
	}
	for lane := idle; lane < lanes; lane++ {
		var s *pooledStream
		if idle > 0 {
			s = into[lane%idle]
		} else {
			s = p.leastUsed()
		}
		s.users++
		into = append(into, s)
	}
	return into
}

// leastUsed takes equals in turn. A stream that is stuck behind a long kernel gathers users, and is avoided.
func (p *pool) leastUsed() *pooledStream {
	best := p.turn
	for i := range p.streams {
		if at := (p.turn + i) % len(p.streams); p.streams[at].users < p.streams[best].users {
			best = at
		}
	}
	p.turn = (best + 1) % len(p.streams)
	return p.streams[best]
}

// giveBack undoes a borrow, once the work has ended.
func (p *pool) giveBack(streams []*pooledStream, load int) {
	if len(streams) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load -= load
	for _, s := range streams {
		if s.users--; s.users == 0 {
			s.Drained()
		}
	}
}

// close releases the streams, which nobody uses any more.
func (p *pool) close() error {
	var err error
	for _, s := range p.streams {
		err = errors.Join(err, s.Close())
	}
	return err
}
