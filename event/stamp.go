package event

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/driver"
)

// Stamp is a point in time, by the host's clock or a device's. The zero value is ready to use, and must not
// be copied. A device's stamp holds an event until Close, or until it is unreachable.
type Stamp struct {
	mu    sync.Mutex // guards point
	point point
}

// point is one record of a Stamp. At most one of its fields is set.
type point struct {
	host   time.Time
	device *Event // recorded once, so that a reader never sees it change
}

// Record takes the time from the host's monotonic clock.
func (s *Stamp) Record() {
	_ = s.replace(point{host: time.Now()}) // the old event is released even if that reports an error
}

// RecordOn takes the time at which the stream's device ends the stream's work so far.
func (s *Stamp) RecordOn(stream *gpu.Stream) error {
	e, err := Record(stream, Timing())
	if err != nil {
		return err
	}
	return s.replace(point{device: e})
}

// Close makes the stamp unrecorded, and releases its event. It may be recorded again.
func (s *Stamp) Close() error { return s.replace(point{}) }

func (s *Stamp) replace(p point) error {
	s.mu.Lock()
	old := s.point
	s.point = p
	s.mu.Unlock()
	return old.device.Close()
}

// reading is a point whose event stays open until release.
type reading struct {
	host   time.Time
	state  *state
	future *Future
}

func (s *Stamp) read(which string) (reading, error) {
	if s == nil {
		return reading{}, fmt.Errorf("the %s stamp is nil", which)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := s.point.device; {
	case e == nil && s.point.host.IsZero():
		return reading{}, fmt.Errorf("the %s stamp is %w", which, ErrUnrecorded)
	case e == nil:
		return reading{host: s.point.host}, nil
	case e.state.refs.Acquire():
		return reading{state: e.state, future: e.Future()}, nil
	default:
		return reading{}, errClosed
	}
}

func (r reading) release() {
	if r.state != nil {
		r.state.release()
	}
}

// Elapsed returns the time from s to end, which is negative if end came first. It waits for the device if it
// must. Both stamps must be from the host, or from the same device.
func (s *Stamp) Elapsed(ctx context.Context, end *Stamp) (elapsed time.Duration, err error) {
	from, err := s.read("start")
	if err != nil {
		return 0, err
	}
	defer from.release()
	to, err := end.read("end")
	if err != nil {
		return 0, err
	}
	defer to.release()

	switch {
	case from.state == nil && to.state == nil:
		return to.host.Sub(from.host), nil
	case from.state == nil || to.state == nil:
		return 0, errors.New("one stamp is from the host's clock and one from a device's")
	case from.state.device != to.state.device:
		return 0, fmt.Errorf("the stamps are from different devices, %v and %v", from.state.device, to.state.device)
	}
	for _, r := range []reading{from, to} {
		if err := r.future.Wait(ctx); err != nil {
			return 0, err
		}
	}
	err = from.state.device.Call(func(c driver.Calls) (err error) {
		elapsed, err = c.Elapsed(from.state.handle, to.state.handle)
		return err
	})
	return elapsed, err
}
