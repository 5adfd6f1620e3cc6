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

	"github.com/braid/braid/internal/driver"
)

// Watch asks the poller to report when a recorded event is ready.
type Watch struct {
	Mark
	// Expect is about how long that will take, or zero if unknown.
	Expect time.Duration
	Owner  Watcher
	Tag    int32 // the owner's

	failures int32 // queries that have failed in a row
	err      error // the first of them
	since    time.Duration
	asleep   atomic.Bool // a goroutine is waiting for it in the driver
	own      Lane        // for a mark without one
}

// Mark is a recorded event, and its place among those that become ready in order.
type Mark struct {
	Event driver.Event
	// Sleepy is set for an event from the sleepy pool.
	Sleepy bool
	// Lane is nil if the event may become ready out of turn.
	Lane *Lane
	Seq  uint64
}

// Watcher is told, once, that a watched event's work can no longer touch memory. Seen runs on the poller, so
// it must not block or run users' code.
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

// poller is the goroutine that turns a device's events into calls of Seen.
type poller struct {
	device  *Device
	pauser  driver.Pauser
	epoch   time.Time
	unpark  chan struct{}
	stopped chan struct{}
	news    atomic.Bool  // incoming or stopping has changed
	oldest  atomic.Int64 // when the longest wait in progress began; zero if there is none

	mu       sync.Mutex // guards incoming, parked and stopping
	incoming []*Watch
	parked   bool
	stopping bool

	// The rest is the goroutine's own.
	sleepers sync.WaitGroup
	lanes    []*Lane
	spare    []*Watch
}

func (p *poller) start(d *Device) {
	p.device, p.pauser, p.epoch = d, d.driver.NewPauser(), time.Now().Add(-time.Nanosecond)
	p.unpark, p.stopped = make(chan struct{}, 1), make(chan struct{})
	go p.run()
}

// now is above zero.
func (p *poller) now() time.Duration { return time.Since(p.epoch) }

// Watch hands w to the poller. The caller has entered the device.
func (d *Device) Watch(w *Watch) {
	p := &d.poller
	p.mu.Lock()
	p.incoming = append(p.incoming, w)
	p.notifyAndUnlock()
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
			return
		}
		time.Sleep(oversleep)
	}
}

// stop ends the goroutine. Watches that are still pending fail.
func (p *poller) stop() {
	p.mu.Lock()
	p.stopping = true
	p.notifyAndUnlock()
	<-p.stopped
}

func (p *poller) notifyAndUnlock() {
	parked := p.parked
	p.parked = false
	p.news.Store(true)
	p.mu.Unlock()
	if parked {
		p.unpark <- struct{}{}
	} else {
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
		stopping := p.news.Load() && p.admit(now)
		if stopping {
			p.sleepers.Wait() // their streams have been drained
		}
		seen, pause := p.sweep(now, stopping)
		if stopping {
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
		if seen || pause > 0 || now-lastYield > yieldEvery {
			runtime.Gosched()
			lastYield = p.now()
		}
		p.pauser.Pause(pause)
	}
}

// park waits for news.
func (p *poller) park() {
	p.mu.Lock()
	idle := !p.news.Load()
	p.parked = idle
	p.mu.Unlock()
	if idle {
		p.device.reaper.kick()
		<-p.unpark
	}
}

// admit puts new watches in their lanes.
func (p *poller) admit(now time.Duration) (stopping bool) {
	p.mu.Lock()
	batch := p.incoming
	p.incoming, stopping = p.spare, p.stopping
	p.news.Store(false)
	p.mu.Unlock()

	for _, w := range batch {
		w.since, w.failures, w.err = now, 0, nil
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

// sweep asks about the first watch of each lane, and returns the longest pause that suits those left.
func (p *poller) sweep(now time.Duration, last bool) (seen bool, pause time.Duration) {
	pause = forever
	var oldest time.Duration
	kept := p.lanes[:0]
	for _, l := range p.lanes {
		for more := true; more; {
			w := l.watches[0]
			ended, err := p.query(w)
			if !ended && last {
				ended, err = true, fmt.Errorf("%v: its platform is %w", p.device, ErrClosed)
			}
			if !ended {
				pause = min(pause, p.patience(l, now))
				if oldest == 0 || w.since < oldest {
					oldest = w.since
				}
				kept = append(kept, l)
				break
			}
			l.moved, more = now, l.pop() // after Seen, w and the lane in it are the owner's again
			w.Owner.Seen(w, now-w.since, err)
			seen = true
		}
	}
	clear(p.lanes[len(kept):])
	p.lanes = kept
	if p.oldest.Load() != int64(oldest) {
		p.oldest.Store(int64(oldest))
	}
	return seen, pause
}

// patience returns how long a lane's pending watch can be left alone. For long work, a thread that sleeps in
// the driver costs less CPU than any polling, and hears of the end sooner.
func (p *poller) patience(l *Lane, now time.Duration) time.Duration {
	w := l.watches[0]
	if w.Sleepy && w.failures == 0 && (w.Expect > LongWork || now-l.moved > w.Expect+pollFor) {
		w.Sleepy = false // once: if that wait fails, poll
		p.sleep(w, func(a *activation) { a.context.Await(w.Event) })
	}
	if w.asleep.Load() {
		return forever
	}
	return pauseFor(now-w.since, w.Expect)
}

// sleep leaves w alone until wait, on another goroutine, has returned.
func (p *poller) sleep(w *Watch, wait func(*activation)) {
	w.asleep.Store(true)
	a := p.device.active.Load()
	p.sleepers.Go(func() {
		wait(a)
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

// query treats a failed query as "not yet": only readiness or a fault proves that the work has stopped.
func (p *poller) query(w *Watch) (ended bool, err error) {
	if w.asleep.Load() {
		return false, nil
	}
	if w.failures == giveUpAfter {
		return true, w.err
	}
	d := p.device
	ready, err := d.active.Load().context.Query(w.Event)
	if err == nil {
		w.failures = 0
		return ready, w.err
	}
	if errors.Is(err, driver.ErrDeviceLost) {
		return true, d.lose(err)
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
	return false, nil
}
