package event

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

var (
	errNotStarted  = fmt.Errorf("the timer's start is %w: call Start first", ErrUnrecorded)
	errTimerClosed = fmt.Errorf("the timer is %w", gpu.ErrClosed)
)

// Timer measures how long a stream's work takes on the device, rather than how long it takes to enqueue.
type Timer struct {
	stream *gpu.Stream

	mu          sync.Mutex // guards the rest
	start, stop *Stamp     // nil until recorded
	closed      bool
}

// NewTimer returns a timer for a stream. It has not been started.
func NewTimer(stream *gpu.Stream) (*Timer, error) {
	if err := (*core.Stream)(stream).Call(func(driver.Calls) error { return nil }); err != nil {
		return nil, err
	}
	return &Timer{stream: stream}, nil
}

// Start starts a new measurement, at the end of the stream's work so far.
func (t *Timer) Start() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errTimerClosed
	}
	if err := t.clear(); err != nil {
		return err
	}
	return t.stamp(&t.start)
}

// Stop ends the measurement at the end of the stream's work so far. Stopping again moves the end.
func (t *Timer) Stop() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkStarted(); err != nil {
		return err
	}
	return t.stamp(&t.stop)
}

// stamp records *at, and makes it first if it is nil.
func (t *Timer) stamp(at **Stamp) error {
	s := *at
	if s == nil {
		s = new(Stamp)
	}
	if err := s.RecordOn(t.stream); err != nil {
		return err
	}
	*at = s
	return nil
}

func (t *Timer) checkStarted() error {
	switch {
	case t.closed:
		return errTimerClosed
	case t.start == nil:
		return errNotStarted
	}
	return nil
}

// Reset forgets the measurement.
func (t *Timer) Reset() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.clear()
}

func (t *Timer) clear() error {
	var err error
	for _, s := range []*Stamp{t.start, t.stop} {
		if s != nil {
			err = errors.Join(err, s.Close())
		}
	}
	t.start, t.stop = nil, nil
	return err
}

// Started reports whether the timer has been started since its last Reset.
func (t *Timer) Started() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.start != nil
}

// Stopped reports whether the timer has been stopped since its last Start.
func (t *Timer) Stopped() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stop != nil
}

// Ready reports whether the timer has been stopped and the device has got that far, so that Elapsed will not
// have to wait for it.
func (t *Timer) Ready() (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false, errTimerClosed
	}
	if t.stop == nil {
		return false, nil
	}
	return t.stop.point.device.Ready() // only this timer, under its lock, changes the stamp
}

// Elapsed waits for the device, and returns the time from Start to Stop. Before Stop, it returns the time up
// to the end of the stream's work so far, and the timer goes on.
func (t *Timer) Elapsed(ctx context.Context) (time.Duration, error) {
	t.mu.Lock()
	start, stop, err := t.start, t.stop, t.checkStarted()
	t.mu.Unlock()
	if err != nil {
		return 0, err
	}
	if stop != nil {
		return start.Elapsed(ctx, stop)
	}
	var now Stamp
	if err := now.RecordOn(t.stream); err != nil {
		return 0, err
	}
	elapsed, err := start.Elapsed(ctx, &now)
	return elapsed, errors.Join(err, now.Close())
}

// Close releases the timer's events, and not its stream. Closing twice does nothing.
func (t *Timer) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.clear()
}
