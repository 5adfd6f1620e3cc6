package sim

import (
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/driver"
)

type event struct {
	device *device
	flags  driver.EventFlags
	last   atomic.Pointer[mark] // nil until the event is recorded
	shared *sharedEvent         // for an interprocess event
}

// mark is one record of an event. A wait keeps the mark that it saw, whatever is recorded later.
type mark struct {
	reached chan struct{}
	at      time.Time // set before reached closes
}

func newMark() *mark { return &mark{reached: make(chan struct{})} }

func (m *mark) ready() bool {
	select {
	case <-m.reached:
		return true
	default:
		return false
	}
}

// record gives e a new mark, and returns the step that reaches it.
func (e *event) record() func() {
	m := newMark()
	e.last.Store(m)
	announce := e.shared.record()
	return func() {
		m.at = time.Now()
		announce()
		close(m.reached)
		e.device.wake.Wake()
	}
}

// latest returns the event's current mark, or nil.
func (e *event) latest() *mark {
	if e.shared != nil {
		return e.shared.latest(e.device.wake)
	}
	return e.last.Load()
}

func (d *device) NewEvent(flags driver.EventFlags) (driver.Event, error) {
	const call = "cuEventCreate"
	if err := d.begin(Call{Name: call}); err != nil {
		return 0, err
	}
	d.stalls.awaitNewEvent()
	e := &event{device: d, flags: flags}
	if flags&driver.EventInterprocess != 0 {
		if flags&driver.EventTiming != 0 {
			return 0, refuse(call, driver.CodeInvalidValue, "an interprocess event cannot have timing")
		}
		var err error
		if e.shared, err = createSharedEvent(); err != nil {
			return 0, refuse(call, driver.CodeUnknown, err.Error())
		}
	}
	return driver.Event(d.events.add(d.newHandle(), e)), nil
}

// ownEvent returns an event that d may record.
func (d *device) ownEvent(call string, handle driver.Event) (*event, error) {
	e, err := d.events.get(call, uintptr(handle))
	if err == nil && e.device != d {
		return nil, refuse(call, driver.CodeInvalidHandle, "the event belongs to another device")
	}
	return e, err
}

func (d *device) Record(on driver.Stream, handle driver.Event) error {
	const call = "cuEventRecord"
	s, err := d.stream(Call{Name: call}, on)
	if err != nil {
		return err
	}
	e, err := d.ownEvent(call, handle)
	if err == nil && e.flags == driver.EventDoneFlag {
		err = refuse(call, driver.CodeInvalidHandle, "only a graph records a done flag")
	}
	switch {
	case err != nil:
	case d.stalls != nil && e.flags&driver.EventBlocking != 0:
		s.pushCounted(&s.blockingRecords, caps.BlockingRecords, e.record())
	case d.stalls != nil && e.flags&driver.EventTiming != 0:
		s.launch(e.record())
	default:
		s.push(e.record())
	}
	return err
}

func (d *device) Wait(on driver.Stream, handle driver.Event) error {
	const call = "cuStreamWaitEvent"
	s, err := d.stream(Call{Name: call}, on)
	if err != nil {
		return err
	}
	e, err := d.events.get(call, uintptr(handle))
	if err != nil {
		return err
	}
	if e.flags == driver.EventDoneFlag {
		return refuse(call, driver.CodeInvalidHandle, "nothing can wait for a done flag")
	}
	if m := e.latest(); m != nil {
		s.push(func() { <-m.reached })
	}
	return nil
}

func (d *device) Query(handle driver.Event) (bool, error) {
	const call = "cuEventQuery"
	if err := d.announce(Call{Name: call}); err != nil {
		d.wake.Wake() // nothing else would make the poller ask again
		return false, err
	}
	e, err := d.events.get(call, uintptr(handle))
	if err != nil {
		d.wake.Wake()
		return false, err
	}
	if m := e.latest(); m != nil && !m.ready() {
		return false, nil
	}
	err = e.device.faulted(call)
	return err == nil, err
}

func (d *device) Await(handle driver.Event) {
	if e, err := d.events.get("cuEventSynchronize", uintptr(handle)); err == nil {
		if m := e.latest(); m != nil {
			<-m.reached
		}
	}
}

func (d *device) Elapsed(start, end driver.Event) (time.Duration, error) {
	const call = "cuEventElapsedTime"
	if err := d.begin(Call{Name: call}); err != nil {
		return 0, err
	}
	var at [2]time.Time
	for i, handle := range []driver.Event{start, end} {
		e, err := d.ownEvent(call, handle)
		if err != nil {
			return 0, err
		}
		switch m := e.last.Load(); {
		case m == nil || e.flags&driver.EventTiming == 0:
			return 0, refuse(call, driver.CodeInvalidHandle, "the event is unrecorded or has no timing")
		case !m.ready():
			return 0, refuse(call, driver.CodeNotReady, "")
		default:
			at[i] = m.at
		}
	}
	return at[1].Sub(at[0]), nil
}

func (d *device) DestroyEvent(handle driver.Event) error {
	const call = "cuEventDestroy"
	if e, err := d.events.get(call, uintptr(handle)); err == nil && e.shared != nil {
		e.shared.release()
	}
	return d.events.release(d, call, uintptr(handle))
}
