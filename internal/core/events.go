package core

import (
	"sync"

	"github.com/braid/braid/internal/driver"
)

// maxPooledEvents bounds what a device keeps after a graph that needed very many events.
const maxPooledEvents = 1 << 14

// eventPool holds a device's events that nobody has borrowed. They have no timing, and may be pending: a new
// record replaces the old one, and leaves waits on it alone.
type eventPool struct {
	mu   sync.Mutex // guards free
	free []driver.Event
}

// BorrowEvents fills into with events, or on an error borrows none.
func (d *Device) BorrowEvents(c driver.Calls, into []driver.Event) error {
	p := &d.events
	p.mu.Lock()
	keep := max(len(p.free)-len(into), 0)
	n := copy(into, p.free[keep:])
	p.free = p.free[:keep]
	p.mu.Unlock()
	for ; n < len(into); n++ {
		e, err := c.NewEvent(0)
		if err != nil {
			d.ReturnEvents(into[:n]...)
			clear(into)
			return err
		}
		into[n] = e
	}
	return nil
}

// ReturnEvents takes back events that nothing will query or wait on any more. It skips zeros.
func (d *Device) ReturnEvents(events ...driver.Event) {
	p := &d.events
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
		d.Soon(func() {
			_ = d.Call(func(c driver.Calls) error { return p.destroy(c, maxPooledEvents/2) }) // nobody to tell
		})
	}
}

func (p *eventPool) destroy(c driver.Calls, keep int) error {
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
