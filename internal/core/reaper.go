package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/driver"
)

// The most that may wait for an idle device. Past any, it is all released at once.
const (
	maxDeferredBytes   = 1 << 30
	maxDeferredCount   = 4096
	maxDeferredStreams = 32 // what is kept with one has no known size, and for cuBLAS is 32 MiB
)

// retryIdleAfter spaces out the reaper's looks at a device that it found busy.
const retryIdleAfter = 10 * time.Millisecond

// reaper releases things on behalf of goroutines that must not: the poller, and the collector's cleanups.
// Its goroutine lives only while there is something that it can do.
type reaper struct {
	device  *Device
	pending atomic.Bool // async or deferred is not empty

	working sync.Mutex // held while jobs and releases run

	mu        sync.Mutex // guards the rest
	async     []func()
	deferred  []release
	bytes     int // that deferred holds
	streams   int // likewise
	foundBusy time.Duration
	running   bool
	woken     bool // by anything but a retry, since the last retry was set
	retrying  bool
	stopped   bool
}

// release is a call that may hold up launches, and how much it will free.
type release struct {
	call           func(driver.Calls) error
	bytes, streams int
}

// RunAsync runs job on another goroutine. The platform's Close may drop it, so it must only release what Close
// would release anyway.
func (d *Device) RunAsync(job func()) {
	d.reaper.add(job)
	d.reaper.wake()
}

// Collected is RunAsync for a cleanup. The simulator may be inside a testing/synctest bubble, which a cleanup's
// goroutines must not touch, so there the job waits until the device is next used.
func (d *Device) Collected(job func()) {
	d.reaper.add(job)
	if !d.caps.VirtualTime {
		d.reaper.wake()
	}
}

// ReleaseWhenIdle runs a release that may stall, when the device is idle or too much is waiting.
func (d *Device) ReleaseWhenIdle(bytes int, call func(driver.Calls) error) {
	d.reaper.postpone(release{call: call, bytes: bytes})
}

// Discard releases a private stream on another goroutine, unless the platform closes first. Releasing what is kept with a
// stream may stall, so one that has any waits like ReleaseWhenIdle.
func (s *Stream) Discard() {
	s.mu.Lock()
	bare := len(s.locals) == 0
	s.mu.Unlock()
	if bare {
		s.device.RunAsync(func() { _ = s.device.Dispose(s) }) // nobody to tell
	} else {
		s.device.reaper.postpone(release{call: func(driver.Calls) error { return s.device.Dispose(s) }, streams: 1})
	}
}

func (r *reaper) postpone(next release) {
	r.mu.Lock()
	r.deferred = append(r.deferred, next)
	r.bytes, r.streams = r.bytes+next.bytes, r.streams+next.streams
	r.pending.Store(true)
	r.mu.Unlock()
	r.wake()
}

func (r *reaper) add(job func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.async = append(r.async, job)
		r.pending.Store(true)
	}
}

// wake starts the goroutine if there is something for it to do.
func (r *reaper) wake() {
	if r.pending.Load() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.woken = true
		r.startLocked()
	}
}

// startLocked is wake for a caller that holds r.mu.
func (r *reaper) startLocked() {
	switch {
	case r.running:
	case r.hasWorkLocked():
		r.running = true
		go r.run()
	default:
		r.retryOnceLocked()
	}
}

// retryOnceLocked schedules one more check for the releases that wait for an idle device. The last wake-up can come while the
// device still looks busy, for example just after a done flag is set. Without this check, that memory would stay
// allocated until the device is next used.
func (r *reaper) retryOnceLocked() {
	if !r.woken || r.retrying || r.stopped || len(r.deferred) == 0 {
		return
	}
	r.retrying, r.woken = true, false
	time.AfterFunc(retryIdleAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retrying, r.foundBusy = false, 0
		r.startLocked()
	})
}

func (r *reaper) overBoundLocked() bool {
	return r.bytes > maxDeferredBytes || len(r.deferred) > maxDeferredCount || r.streams > maxDeferredStreams
}

func (r *reaper) hasWorkLocked() bool {
	mayBeIdle := r.foundBusy == 0 || r.device.poller.now()-r.foundBusy > retryIdleAfter
	return !r.stopped && (len(r.async) > 0 || len(r.deferred) > 0 && (mayBeIdle || r.overBoundLocked()))
}

func (r *reaper) run() {
	for more := true; more; {
		r.work(false)
		r.mu.Lock()
		more = r.hasWorkLocked()
		if !more {
			r.retryOnceLocked()
		}
		r.running = more
		r.pending.Store(len(r.async)+len(r.deferred) > 0)
		r.mu.Unlock()
	}
}

// flush does everything that is waiting, on the caller, even if that holds up launches.
func (r *reaper) flush() { r.work(true) }

func (r *reaper) work(force bool) {
	r.working.Lock()
	defer r.working.Unlock()
	r.mu.Lock()
	jobs := r.async
	r.async = nil
	r.mu.Unlock()
	for _, job := range jobs {
		job()
	}

	r.mu.Lock()
	waiting := len(r.deferred)
	force = force || r.overBoundLocked()
	r.mu.Unlock()
	// One at a time, since work may arrive at any moment.
	for ; waiting > 0; waiting-- {
		if !force && !r.device.Idle() || !r.releaseOne() {
			r.mu.Lock()
			r.foundBusy = r.device.poller.now()
			r.mu.Unlock()
			return
		}
	}
}

func (r *reaper) releaseOne() (entered bool) {
	// Nobody is left to tell of a failed release. A fault is not lost, since CallBlocking passes it to Check.
	_ = r.device.CallBlocking(func(c driver.Calls) error {
		entered = true
		r.mu.Lock()
		next := r.deferred[0]
		r.deferred[0], r.deferred, r.foundBusy = release{}, r.deferred[1:], 0
		r.bytes, r.streams = r.bytes-next.bytes, r.streams-next.streams
		r.mu.Unlock()
		return next.call(c)
	})
	return entered
}

// stop waits for the goroutine's work, and lets it start no more.
func (r *reaper) stop() {
	r.working.Lock()
	defer r.working.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped, r.async = true, nil
}

func (r *reaper) takeDeferred() []release {
	r.mu.Lock()
	defer r.mu.Unlock()
	releases := r.deferred
	r.deferred, r.bytes, r.streams = nil, 0, 0
	return releases
}

// Idle reports whether no stream that the device knows has work.
func (d *Device) Idle() bool {
	if d.Lost() != nil {
		return true
	}
	if d.LongestWait() > 0 {
		return false
	}
	for _, s := range d.resources.allStreams() {
		if !s.idle() {
			return false
		}
	}
	return true
}
