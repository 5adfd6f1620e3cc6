package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/braid/braid/internal/driver"
)

// ErrCaptureLater is the error of a capture that came at a bad time, such as while the device is synchronised.
var ErrCaptureLater = errors.New("the capture must be tried again")

var errNotCapturable = errors.New("the stream is capturing a Replayable task, and this call cannot be captured")

// Captured is work that was enqueued on a private stream.
type Captured struct {
	Handle driver.Capture
	// Memory is what the work is known to use. The receiver must Drop each.
	Memory []*Allocation
}

// capture is the state of a private stream while it captures. The stream's lock guards it.
type capture struct {
	memory  map[*Allocation]bool
	spoiled bool
	opening int // how many locals are being made, whose work must run once and not with every replay
}

// Capture collects what fn enqueues on a private stream, without running it. The caller has entered the device.
func (s *Stream) Capture(c driver.Calls, fn func() error) (result Captured, err error) {
	d := s.device
	if !d.capturing.tryLock(forCapture) {
		return result, ErrCaptureLater
	}
	defer d.capturing.unlock(forCapture)
	if err := c.BeginCapture(s.handle); err != nil {
		return result, d.Check(err)
	}
	state := &capture{memory: map[*Allocation]bool{}}
	s.setCapture(state)
	defer func() { // also if fn panics
		s.setCapture(nil)
		handle, endErr := c.EndCapture(s.handle)
		if state.spoiled {
			err = errNotCapturable
		}
		result = Captured{handle, slices.Collect(maps.Keys(state.memory))}
		if err = cmp.Or(d.Check(endErr), err); err != nil {
			result, err = Captured{}, errors.Join(err, result.Release(c))
		}
	}()
	err = errNotCapturable
	err = fn()
	return result, err
}

// Release undoes Capture.
func (c Captured) Release(calls driver.Calls) error {
	for _, a := range c.Memory {
		a.Drop()
	}
	if c.Handle == 0 {
		return nil
	}
	return calls.DestroyCapture(c.Handle)
}

func (s *Stream) setCapture(state *capture) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capture = state
}

func (s *Stream) duringCapture(fn func(*capture)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capture != nil {
		fn(s.capture)
	}
}

// spoilCapture refuses a call, and makes the capture fail even if its closure ignores that.
func (s *Stream) spoilCapture() error {
	s.duringCapture(func(c *capture) { c.spoiled = true })
	return errNotCapturable
}

func (s *Stream) captures(op *driver.Op) (ok bool) {
	s.duringCapture(func(c *capture) { ok = c.opening == 0 && op.Replayable() })
	return ok
}

// keepForCapture holds memory that the caller holds too.
func (s *Stream) keepForCapture(a *Allocation) {
	s.duringCapture(func(c *capture) {
		if !c.memory[a] && a.Extend() == nil {
			c.memory[a] = true
		}
	})
}

// outsideCapture runs fn, which must add nothing to a capture.
func (s *Stream) outsideCapture(fn func()) {
	s.duringCapture(func(c *capture) { c.opening++ })
	defer s.duringCapture(func(c *capture) { c.opening-- })
	fn()
}

// captureSyncLock keeps captures apart from calls that synchronise the whole context, which would end them. Any number of
// either kind may hold it at once.
type captureSyncLock struct{ holders atomic.Int32 } // the sum of their lockModes

// lockMode says what a captureSyncLock is held for.
type lockMode int32

const (
	forCapture lockMode = 1
	forSync    lockMode = -1
)

// tryLock reports false if the lock is held in the other mode.
func (l *captureSyncLock) tryLock(mode lockMode) bool {
	for {
		n := l.holders.Load()
		if n*int32(mode) < 0 {
			return false
		}
		if l.holders.CompareAndSwap(n, n+int32(mode)) {
			return true
		}
	}
}

func (l *captureSyncLock) unlock(mode lockMode) { l.holders.Add(-int32(mode)) }
