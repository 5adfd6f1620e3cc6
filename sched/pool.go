package sched

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// briefLoad is the most work that may be outstanding on a device for a goroutine that must not block to add
// to it. It is counted by device, since streams share the hardware's queues.
func (p *pool) briefLoad() int { return p.device.Caps().QueueDepth * 3 / 4 }

// pool holds a scheduler's streams on one device.
type pool struct {
	device  *core.Device
	size    int
	parts   *semaphore.Weighted // of large transfers
	private atomic.Int32        // how many streams captures have

	openMu   sync.Mutex // held while streams are made; guards all, priority and spare
	all      []*pooledStream
	priority int // of the urgent streams
	spare    spareMemory
	loss     loss
	line     line
	depot    depot
	promised sync.RWMutex // read-locked from tryBorrow to enqueued

	mu               sync.Mutex // guards the rest, and the streams' users; their lists change under both locks
	ordinary, urgent streamSet
	load             int
}

// streamSet is streams of one priority.
type streamSet struct {
	streams []*pooledStream
	turn    int
}

type pooledStream struct {
	*core.Stream
	number int
	users  int
	train  atomic.Pointer[train] // set once, by the depot
}

// demand is how many lanes of each kind a segment has.
type demand struct{ ordinary, urgent int }

func newPool(d *core.Device, size int) *pool {
	return &pool{device: d, size: size, parts: semaphore.NewWeighted(partsPerDevice)}
}

// open makes the streams that are still missing.
func (p *pool) open() error {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	return p.grow(&p.ordinary, p.size-len(p.urgent.streams), 0)
}

// setAside gives a share of the pool to urgent tasks, once there are any. A stream's priority is fixed, so new
// streams take the place of ordinary ones, which get no more work.
func (p *pool) setAside() error {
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
	p.mu.Lock()
	p.ordinary = streamSet{streams: p.ordinary.streams[:min(len(p.ordinary.streams), p.size-share)]}
	p.mu.Unlock()
	return p.grow(&p.urgent, share, p.priority)
}

func (p *pool) urgentPriority() int {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	return p.priority
}

func (p *pool) grow(set *streamSet, size, priority int) error {
	for len(set.streams) < size {
		s, err := p.device.NewStream(core.StreamOptions{Name: fmt.Sprint("braid ", len(p.all)), Priority: priority, RuntimeOwned: true})
		if err != nil {
			return err
		}
		pooled := &pooledStream{Stream: s, number: len(p.all)}
		p.mu.Lock()
		set.streams, p.all = append(set.streams, pooled), append(p.all, pooled)
		p.mu.Unlock()
	}
	return nil
}

// spareMemory returns the memory for placeholders, which it allocates on first use.
func (p *pool) spareMemory() (_ *spareMemory, err error) {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	for kind := range p.spare {
		if p.spare[kind] == nil && err == nil {
			p.spare[kind], err = core.Alloc[byte](p.device, driver.MemoryKind(kind), spareBytes)
		}
	}
	return &p.spare, err
}

// borrow appends a stream for each lane, for a goroutine that may block while it enqueues so much load.
func (p *pool) borrow(into []*pooledStream, lanes demand, load int) []*pooledStream {
	p.mu.Lock()
	into = p.take(into, lanes, load)
	mayFill := p.load > p.briefLoad()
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
func (p *pool) tryBorrow(into []*pooledStream, lanes demand, load int) ([]*pooledStream, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.load+load > p.briefLoad() || p.device.InBlockingCall() || !p.promised.TryRLock() {
		return into, false
	}
	return p.take(into, lanes, load), true
}

// count returns how many streams there are, and how many have users.
func (p *pool) count() (streams, busy int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slices.Concat(p.ordinary.streams, p.urgent.streams) {
		streams, busy = streams+1, busy+min(s.users, 1)
	}
	return streams, busy
}

// foremost returns the streams that are taken first, of each kind.
func (p *pool) foremost() []*pooledStream {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := func(set streamSet) []*pooledStream { return set.streams[:min(len(set.streams), defaultStreams)] }
	return slices.Concat(first(p.ordinary), first(p.urgent))
}

// alone reports whether the device has no other work of this scheduler than so much load.
func (p *pool) alone(load int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load == load
}

func (p *pool) enqueued() { p.promised.RUnlock() }

// take appends the ordinary lanes' streams, and then the urgent ones'. The caller holds p.mu.
func (p *pool) take(into []*pooledStream, lanes demand, load int) []*pooledStream {
	p.load += load
	into = p.ordinary.take(into, lanes.ordinary)
	if lanes.urgent > 0 {
		into = append(into, p.urgent.take(into[len(into):], lanes.urgent)...)
	}
	return into
}

// take gives lanes idle streams, and would rather they share those with each other than queue behind another
// segment's work. into is empty.
func (set *streamSet) take(into []*pooledStream, lanes int) []*pooledStream {
	for _, s := range set.streams {
		if len(into) == lanes {
			break
		}
		if s.users == 0 {
			into = append(into, s)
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
			s = set.leastUsed()
		}
		s.users++
		into = append(into, s)
	}
	return into
}

// leastUsed takes equals in turn. A stream that is stuck behind a long kernel gathers users, and is avoided.
func (set *streamSet) leastUsed() *pooledStream {
	best := set.turn
	for i := range set.streams {
		if at := (set.turn + i) % len(set.streams); set.streams[at].users < set.streams[best].users {
			best = at
		}
	}
	set.turn = (best + 1) % len(set.streams)
	return set.streams[best]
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
	p.settle()
	var err error
	for _, s := range p.all {
		err = errors.Join(err, s.Close())
		s.scrapTrain()
	}
	for _, b := range p.spare {
		if b != nil {
			err = errors.Join(err, b.Free())
		}
	}
	return err
}
