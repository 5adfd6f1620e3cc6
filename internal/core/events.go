package core

import (
	"sync"

	"github.com/braid/braid/internal/driver"
)

// maxPooledEvents bounds what a device keeps after a graph that needed very many events.
const maxPooledEvents = 1 << 14

// EventPool holds a device's events that nobody has borrowed. They may be pending: a new
// record replaces the old one, and leaves waits on it alone.
type EventPool struct {
	device *Device
	flags  driver.EventFlags

	mu   sync.Mutex // guards free
	free []driver.Event
}

// Events returns one of the device's pools. A thread can sleep until a blocking event is ready, and recording
// one costs about a microsecond more.
func (d *Device) Events(blocking bool) *EventPool {
	if blocking {
		return &d.events[1]
	}
	return &d.events[0]
}

// ReserveBlockingRecords reports whether the caller may have n more records of blocking events pending on the device. If
// so, it must call ReleaseBlockingRecords once they are ready. If not, it must use plain events: a hardware queue holds
// only a few such records, and one more would block the thread. Some room is left for the events of users' streams.
func (d *Device) ReserveBlockingRecords(n int) bool {
	if d.blockingRecords.Add(int64(n)) <= int64(d.caps.BlockingRecords*3/4) {
		return true
	}
	d.ReleaseBlockingRecords(n)
	return false
}

// ReleaseBlockingRecords undoes ReserveBlockingRecords.
func (d *Device) ReleaseBlockingRecords(n int) { d.blockingRecords.Add(-int64(n)) }

// TimingEvents returns the device's pool of events that note the time.
func (d *Device) TimingEvents() *EventPool { return &d.events[2] }

// DoneFlags returns the device's pool of driver.EventDoneFlag events.
func (d *Device) DoneFlags() *EventPool { return &d.events[3] }

// Borrow fills into with events, or on an error borrows none.
func (p *EventPool) Borrow(c driver.Calls, into []driver.Event) error {
	p.mu.Lock()
	keep := max(len(p.free)-len(into), 0)
	n := copy(into, p.free[keep:])
	p.free = p.free[:keep]
	p.mu.Unlock()
	for ; n < len(into); n++ {
		e, err := c.NewEvent(p.flags)
		if err != nil {
			p.Return(into[:n]...)
			clear(into)
			return err
		}
		into[n] = e
	}
	return nil
}

// Return takes back events that nothing will query or wait on any more. It skips zeros.
func (p *EventPool) Return(events ...driver.Event) {
	p.mu.Lock()
	before := len(p.free)
	for _, e := range events {
		if e != 0 {
			p.free = append(p.free, e)
		}
	}
	overflowed := before <= maxPooledEvents && len(p.free) > maxPooledEvents
	p.mu.Unlock()
	if overflowed {
		p.device.RunAsync(func() {
			_ = p.device.Call(func(c driver.Calls) error { return p.destroy(c, maxPooledEvents/2) }) // nobody to tell
		})
	}
}

func (p *EventPool) destroy(c driver.Calls, keep int) error {
	p.mu.Lock()
	keep = min(keep, len(p.free))
	excess := p.free[keep:]
	p.free = p.free[:keep:keep]
	p.mu.Unlock()
	var first error
	for _, e := range excess {
		if err := c.DestroyEvent(e); first == nil {
			first = err
		}
	}
	return first
}
