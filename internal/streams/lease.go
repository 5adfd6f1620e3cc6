package streams

import (
	"container/list"
	"slices"

	"github.com/braid/braid/internal/driver"
)

// minRoom is the least room that a lane gets if it asks for that much, even if that takes its stream over the limit.
const minRoom = 16

// Lease is a request for a stream for each of some lanes, and then the streams. Its owner reuses it from run to run, so
// borrowing allocates nothing.
type Lease struct {
	Lanes []Lane
	// Unbounded is set if the user's code will enqueue on the streams, since that may fill a hardware queue.
	Unbounded bool
	// Waiter is told when a lease that had to wait has its streams.
	Waiter Waiter

	load         int64         // that it adds to the pool's
	mayFillQueue bool          // the pool's load was past what is safe once it had been granted
	place        *list.Element // while it waits
}

// MayFillQueue reports whether the lease took the device's load past what is safe. If not, AwaitReservations does nothing.
func (l *Lease) MayFillQueue() bool { return l.mayFillQueue }

// Waiter is the owner of a lease that may have to wait.
type Waiter interface {
	// Granted must not block. It may use the pool.
	Granted()
}

// Lane is one lane of a lease. Several lanes may get the same stream.
type Lane struct {
	// Load and Urgent are the request.
	Load   int
	Urgent bool

	// Stream and Room are the answer. The lane must never have more than Room of its load on the device at once.
	Stream *Stream
	Room   int
	// Handle is the stream's. With this copy, a launcher need not read memory that other cores keep writing.
	Handle driver.Stream
	held   bool
}

// Acquire gives each lane a stream and reports true, if there is room and no earlier lease waits. Otherwise the lease
// waits, until its Waiter is called or it is withdrawn.
func (p *Pool) Acquire(l *Lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.queueFor(l)
	if queue.Len() == 0 && p.hasRoomLocked(l) {
		p.grantLocked(l)
		return true
	}
	l.place = queue.PushBack(l)
	p.backlog.Add(1)
	return false
}

// AcquireNow is Acquire for a small load that does not wait for room. Its callers must be few.
func (p *Pool) AcquireNow(l *Lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grantLocked(l)
}

// Withdraw ends a lease's wait, and reports whether it was waiting. It may be called at any time.
func (p *Pool) Withdraw(l *Lease) bool {
	p.mu.Lock()
	waited := l.place != nil
	if waited {
		p.dequeueLocked(l)
	}
	granted := p.grantWaitingLocked()
	p.mu.Unlock()
	notify(granted)
	return waited
}

// GrantNow ends a lease's wait by granting it, even if there is no room. It may be called at any time.
func (p *Pool) GrantNow(l *Lease) {
	var granted []*Lease
	p.mu.Lock()
	if l.place != nil {
		p.dequeueLocked(l)
		p.grantLocked(l)
		granted = append(p.grantWaitingLocked(), l)
	}
	p.mu.Unlock()
	notify(granted)
}

// ReleaseLane gives back one lane's stream, once the lane's work has ended.
func (p *Pool) ReleaseLane(l *Lease, lane int) {
	p.mu.Lock()
	p.releaseLaneLocked(l, &l.Lanes[lane])
	granted := p.grantWaitingLocked()
	p.mu.Unlock()
	notify(granted)
}

// Release gives back all that the lease still has, once its work has ended.
func (p *Pool) Release(l *Lease) {
	p.mu.Lock()
	for i := range l.Lanes {
		p.releaseLaneLocked(l, &l.Lanes[i])
	}
	if l.load != 0 {
		p.load.Add(-l.load)
		l.load = 0
	}
	granted := p.grantWaitingLocked()
	p.mu.Unlock()
	notify(granted)
}

// Holds reports whether a lane still has its stream.
func (p *Pool) Holds(l *Lease, lane int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return l.Lanes[lane].held
}

// SoleUser reports whether the pool has no load but that of l.
func (p *Pool) SoleUser(l *Lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load.Load() == l.load
}

func notify(granted []*Lease) {
	for _, l := range granted {
		l.Waiter.Granted()
	}
}

func (p *Pool) queueFor(l *Lease) *list.List {
	if slices.ContainsFunc(l.Lanes, func(lane Lane) bool { return !lane.Urgent }) {
		return &p.waiting
	}
	return &p.waitingUrgent
}

func (p *Pool) dequeueLocked(l *Lease) {
	p.queueFor(l).Remove(l.place)
	l.place = nil
	p.backlog.Add(-1)
}

func (p *Pool) setOf(lane *Lane) *set {
	if lane.Urgent {
		return &p.urgent
	}
	return &p.normal
}

// fullFrom returns the load from which a stream has too little room for the lease. Large work need not fit whole, since
// it is enqueued in parts, but it should not start with so little room that its parts are tiny.
func (p *Pool) fullFrom(l *Lease) int {
	load := 0
	for i := range l.Lanes {
		load += l.Lanes[i].Load
	}
	return p.streamLimit - min(load, p.streamLimit/4) + 1
}

func (p *Pool) hasRoomLocked(l *Lease) bool {
	full := p.fullFrom(l)
	for i := range l.Lanes {
		lane := &l.Lanes[i]
		if (i == 0 || lane.Urgent != l.Lanes[i-1].Urgent) && !p.setOf(lane).hasStreamBelow(full) {
			return false
		}
	}
	return true
}

// grantLocked chooses the streams, and then divides the room on each among the lanes that share it.
func (p *Pool) grantLocked(l *Lease) {
	full := p.fullFrom(l)
	for i := range l.Lanes {
		lane := &l.Lanes[i]
		lane.Stream, lane.held = p.setOf(lane).take(full), true
		lane.Stream.unserved++
	}
	for i := range l.Lanes {
		lane := &l.Lanes[i]
		s := lane.Stream
		lane.Room = min(lane.Load, max((p.streamLimit-s.load)/s.unserved, minRoom))
		lane.Handle = s.Handle()
		s.load, s.unserved = s.load+lane.Room, s.unserved-1
		l.load += int64(lane.Room)
	}
	if l.Unbounded {
		l.load += p.safeLoad
	}
	l.mayFillQueue = p.load.Add(l.load) > p.safeLoad
}

// grantWaitingLocked serves the waiting leases in order, as far as there is room, and returns them.
func (p *Pool) grantWaitingLocked() (granted []*Lease) {
	for _, queue := range [...]*list.List{&p.waitingUrgent, &p.waiting} {
		for queue.Len() > 0 {
			l := queue.Front().Value.(*Lease)
			if !p.hasRoomLocked(l) {
				break
			}
			p.dequeueLocked(l)
			p.grantLocked(l)
			granted = append(granted, l)
		}
	}
	return granted
}

func (p *Pool) releaseLaneLocked(l *Lease, lane *Lane) {
	if !lane.held {
		return
	}
	lane.held = false
	lane.Stream.load -= lane.Room
	p.setOf(lane).put(lane.Stream)
	l.load -= int64(lane.Room)
	p.load.Add(-int64(lane.Room))
}
