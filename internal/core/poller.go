package core

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/braid/braid/internal/driver"
)

// Watch asks the poller to report when a recorded event is ready.
type Watch struct {
	Mark
	// Expect is about how long that will take, or zero if unknown.
	Expect time.Duration
	// Spent is how much of that has passed already.
	Spent time.Duration
	Owner Watcher
	Tag   int32 // the owner's

	failures    int32 // queries that have failed in a row
	err         error // the first of them
	since, took time.Duration
	asleep      atomic.Bool // a goroutine is waiting for it in the driver
	own         Lane        // for a mark without one
}

// Mark is a recorded event, and its place among those that become ready in order.
type Mark struct {
	Event driver.Event
	// Blocking is set for an event from the blocking pool.
	Blocking bool
	// Lane is nil if the event may become ready out of turn.
	Lane *Lane
	Seq  uint64
}

// Watcher is told, once, that a watched event's work can no longer touch memory. Seen runs on the poller or
// its helpers, so it must not block or run users' code, and calls for different watches may overlap.
type Watcher interface {
	Seen(w *Watch, took time.Duration, err error)
}

// Lane holds watches that become ready in order, so that only the first needs a query. Only the poller touches it.
type Lane struct {
	watches []*Watch
	moved   time.Duration // when the first became the first
}

// giveUpAfter is how many queries of one event may fail in a row before the poller waits for the whole device.
const giveUpAfter = 100

// maxSleepers bounds the threads that sleep in the driver until an event is ready. Further events are polled.
const maxSleepers = 16

// behindFrom is how many watches must end in one sweep for the poller to count as behind.
const behindFrom = 8

// poller is the goroutine that turns a device's events into calls of Seen.
type poller struct {
	device   *Device
	pauser   driver.Pauser
	epoch    time.Time
	unpark   chan struct{}
	stopped  chan struct{}
	polls    atomic.Int64
	sleepers atomic.Int32 // goroutines that wait in the driver
	oldest   atomic.Int64 // when the longest wait in progress began; zero if there is none

	_        cpu.CacheLinePad // launchers write the next fields, and the poller keeps writing those on both sides
	changed  atomic.Bool      // incoming or stopping has changed
	mu       sync.Mutex       // guards incoming, parked and stopping
	incoming []*Watch
	parked   bool
	stopping bool
	_        cpu.CacheLinePad

	// The rest is the goroutine's own.
	helpers      sync.WaitGroup
	lanes        []*Lane
	spare        []*Watch
	batch        []*Watch      // ended, and not yet handed over
	secondOldest time.Duration // what oldest becomes when that wait ends
	seen         int           // in the latest sweep
}

func (p *poller) start(d *Device) {
	p.device, p.pauser, p.epoch = d, d.driver.NewPauser(), time.Now().Add(-time.Nanosecond)
	p.unpark, p.stopped = make(chan struct{}, 1), make(chan struct{})
	go p.run()
}

func (p *poller) query(w *Watch) (bool, error) {
	p.polls.Add(1)
	return p.device.active.Load().context.Query(w.Event)
}

// now returns the time since the poller started, which is above zero.
func (p *poller) now() time.Duration { return time.Since(p.epoch) }

// Watch hands w to the poller. The caller keeps the device from closing.
func (d *Device) Watch(w *Watch) {
	p := &d.poller
	p.tell(func() { p.incoming = append(p.incoming, w) })
}

// Spin waits a moment for w on the calling goroutine, which keeps the device from closing by other means. If w has
// not ended well by then, it is for the poller.
func (d *Device) Spin(w *Watch) (took time.Duration, ended bool) {
	const mostQueries = 1000 // in a synctest bubble, time stands still
	start := d.poller.now() - w.Spent
	for i := 0; i < mostQueries && !ended && took < w.Expect+ShortWork; i++ {
		var err error
		if ended, err = d.poller.query(w); err != nil {
			return 0, false
		}
		took = d.poller.now() - start
	}
	w.Spent = took
	return took, ended
}

// LongestWait returns for how long the oldest watched work has been pending.
func (d *Device) LongestWait() time.Duration {
	if since := d.poller.oldest.Load(); since != 0 {
		return d.poller.now() - time.Duration(since)
	}
	return 0
}

// awaitIdle waits until every watch has been seen. The device has no work, and can get none.
func (p *poller) awaitIdle() {
	for {
		p.mu.Lock()
		parked := p.parked
		p.mu.Unlock()
		if parked {
			p.helpers.Wait()
			return
		}
		time.Sleep(oversleep)
	}
}

// stop ends the goroutine. Watches that are still pending fail.
func (p *poller) stop() {
	p.tell(func() { p.stopping = true })
	<-p.stopped
}

// tell makes a change under the lock, and makes sure that the goroutine sees it.
func (p *poller) tell(change func()) {
	p.mu.Lock()
	change()
	parked, told := p.parked, p.changed.Swap(true)
	p.parked = false
	p.mu.Unlock()
	if parked {
		p.unpark <- struct{}{}
	} else if !told { // else whoever told it wakes it
		p.pauser.Wake()
	}
}

func (p *poller) run() {
	defer close(p.stopped)
	var lastSeen, lastYield time.Duration
	for {
		parked := len(p.lanes) == 0
		if parked {
			p.park()
		}
		now := p.now()
		if parked {
			lastSeen, lastYield = now-lingerFor, now
		}
		stopping := p.changed.Load() && p.takeIncoming(now)
		if stopping {
			p.helpers.Wait() // their streams have been drained
		}
		seen, pause := p.sweep(now, stopping)
		if stopping {
			p.helpers.Wait()
			return
		}
		if len(p.lanes) == 0 {
			continue // parking is the quickest way to let a receiver run
		}
		if seen {
			lastSeen = now
		}
		if now-lastSeen < lingerFor {
			pause = 0
		}
		// A goroutine that Seen woke waits behind this one, and a sleep in the kernel keeps the processor.
		if seen || pause > 0 || now-lastYield > yieldEvery || p.aboutToEnd(lastYield) {
			runtime.Gosched()
			lastYield = p.now()
		}
		p.pauser.Pause(pause)
	}
}

// aboutToEnd reports whether the only watch has become due since the last yield. Waking a receiver makes Go wake an idle
// thread too, which takes microseconds. A yield does the same, while the device is still at work, and then Go need not.
func (p *poller) aboutToEnd(lastYield time.Duration) bool {
	if len(p.lanes) != 1 {
		return false
	}
	w := p.lanes[0].watches[0]
	due := w.since + w.Expect - yieldAhead
	return lastYield < due && due < p.now()
}

// park waits until tell has made a change.
func (p *poller) park() {
	p.mu.Lock()
	idle := !p.changed.Load()
	p.parked = idle
	p.mu.Unlock()
	if idle {
		p.device.reaper.wake()
		<-p.unpark
	}
}

// takeIncoming puts new watches in their lanes.
func (p *poller) takeIncoming(now time.Duration) (stopping bool) {
	p.mu.Lock()
	batch := p.incoming
	p.incoming, stopping = p.spare, p.stopping
	p.changed.Store(false)
	p.mu.Unlock()

	for _, w := range batch {
		w.since, w.failures, w.err = max(now-w.Spent, 1), 0, nil
		l := cmp.Or(w.Lane, &w.own)
		if len(l.watches) == 0 {
			p.lanes, l.moved = append(p.lanes, l), now
		}
		i := len(l.watches)
		for i > 0 && l.watches[i-1].Seq > w.Seq {
			i--
		}
		l.watches = slices.Insert(l.watches, i, w)
	}
	clear(batch)
	p.spare = batch[:0]
	return stopping
}

// sweep asks about each lane, and returns the longest pause that suits the watches that are left.
func (p *poller) sweep(now time.Duration, last bool) (seen bool, pause time.Duration) {
	pause = forever
	behind := p.seen >= behindFrom
	p.seen = 0
	var oldest, secondOldest time.Duration
	kept := p.lanes[:0]
	for _, l := range p.lanes {
		if w := p.advance(l, now, behind, last); w != nil {
			pause, kept = min(pause, p.longestPauseFor(l, now)), append(kept, l)
			if oldest == 0 || w.since < oldest {
				oldest, secondOldest = w.since, oldest
			} else if secondOldest == 0 || w.since < secondOldest {
				secondOldest = w.since
			}
		}
	}
	clear(p.lanes[len(kept):])
	p.lanes, p.secondOldest = kept, secondOldest
	if p.oldest.Load() != int64(oldest) {
		p.oldest.Store(int64(oldest))
	}
	p.handOver()
	return p.seen > 0, pause
}

// advance ends the watches at the front of a lane that are ready, and returns the first that is not, if any.
// A poller that is behind finds most of them ready. So it asks about the newest first, since the rest are ready if that is,
// and has other goroutines tell their owners.
func (p *poller) advance(l *Lane, now time.Duration, behind, last bool) *Watch {
	laterEventReady := false
	if n := len(l.watches); behind && n > 1 {
		laterEventReady, _ = p.query(l.watches[n-1]) // an error comes up again below
	}
	for more := true; more; {
		w := l.watches[0]
		if !p.ended(w, laterEventReady) {
			if !last {
				return w
			}
			w.err = fmt.Errorf("%v: its platform is %w", p.device, ErrClosed)
		}
		l.moved, more = now, l.pop() // after Seen, w and the lane in it are the owner's again
		w.took = now - w.since
		p.oldest.CompareAndSwap(int64(w.since), int64(p.secondOldest)) // for Seen, which may ask
		if p.seen++; !behind {
			w.Owner.Seen(w, w.took, w.err)
		} else if p.batch = append(p.batch, w); len(p.batch) == behindFrom {
			p.handOver()
		}
	}
	return nil
}

func (p *poller) handOver() {
	if len(p.batch) == 0 {
		return
	}
	batch := p.batch
	p.batch = make([]*Watch, 0, behindFrom)
	p.helpers.Go(func() {
		for _, w := range batch {
			w.Owner.Seen(w, w.took, w.err)
		}
	})
}

// longestPauseFor returns how long a lane's pending watch can be left alone. For long work, a thread that sleeps in
// the driver costs less CPU than any polling, and hears of the end sooner.
func (p *poller) longestPauseFor(l *Lane, now time.Duration) time.Duration {
	w := l.watches[0]
	if w.Blocking && w.failures == 0 && p.sleepers.Load() < maxSleepers && (w.Expect > LongWork || now-l.moved > w.Expect+pollFor) {
		w.Blocking = false // once: if that wait fails, poll
		p.sleep(w, func(a *activation) { a.context.Await(w.Event) })
	}
	if w.asleep.Load() {
		return forever
	}
	return pauseFor(now-w.since-w.Spent, w.Expect-w.Spent, w.Spent)
}

// sleep leaves w alone until wait, on another goroutine, has returned.
func (p *poller) sleep(w *Watch, wait func(*activation)) {
	w.asleep.Store(true)
	p.sleepers.Add(1)
	a := p.device.active.Load()
	p.helpers.Go(func() {
		wait(a)
		p.sleepers.Add(-1)
		w.asleep.Store(false)
		p.pauser.Wake()
	})
}

func (l *Lane) pop() (more bool) {
	l.watches[0] = nil
	if len(l.watches) == 1 {
		l.watches = l.watches[:0] // keep the room
	} else {
		l.watches = l.watches[1:]
	}
	return len(l.watches) > 0
}

// ended treats a failed query as "not yet": only readiness or a fault proves that the work has stopped. It
// leaves the error to report in w.err.
func (p *poller) ended(w *Watch, laterEventReady bool) bool {
	if w.asleep.Load() {
		return false
	}
	if laterEventReady || w.failures == giveUpAfter {
		return true
	}
	d := p.device
	ready, err := p.query(w)
	if err == nil {
		w.failures = 0
		return ready
	}
	if errors.Is(err, driver.ErrDeviceLost) {
		w.err = d.lose(err)
		return true
	}
	if w.err == nil {
		w.err = d.Check(err)
	}
	if w.failures++; w.failures == giveUpAfter {
		p.sleep(w, func(a *activation) {
			if err := a.within(driver.Calls.Synchronize); err != nil {
				w.err = d.lose(err) // it answers nothing any more
			}
		})
	}
	return false
}
