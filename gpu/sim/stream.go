package sim

import (
	"cmp"
	"sync"

	"github.com/braid/braid/internal/driver"
)

// stream runs its steps in order, on a goroutine that lives while there are any.
type stream struct {
	device *device
	jitter jitter // used by that goroutine alone

	mu              sync.Mutex // guards the rest
	changed         sync.Cond  // a step has ended
	queue           []func()
	launches        int // in the queue or running
	blockingRecords int // likewise; counted only with stalls
	pushed          uint64
	ended           uint64
	capture         *capture // nil unless it is capturing
}

// push adds a step that never blocks its caller.
func (s *stream) push(step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.append(step)
}

// launch adds work. Like CUDA, it blocks while the queue is full.
func (s *stream) launch(work func()) { s.pushCounted(&s.launches, caps.QueueDepth, work) }

// pushCounted adds a step that counts towards a limit until it has ended. It blocks while the count is at the limit.
func (s *stream) pushCounted(count *int, limit int, step func()) {
	stalls := s.device.stalls
	stalls.awaitLaunch()
	s.mu.Lock()
	defer s.mu.Unlock()
	if *count >= limit {
		stalls.countBlocked(+1)
		for *count >= limit {
			s.changed.Wait()
		}
		stalls.countBlocked(-1)
	}
	*count++
	s.append(func() {
		step()
		s.mu.Lock()
		defer s.mu.Unlock()
		*count--
	})
}

func (s *stream) append(step func()) {
	s.queue = append(s.queue, step)
	if s.pushed++; s.pushed == s.ended+1 {
		go s.run()
	}
}

func (s *stream) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ended < s.pushed {
		step := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		s.mu.Unlock()
		step()
		s.mu.Lock()
		s.ended++
		s.changed.Broadcast()
	}
}

// drain waits for the steps so far.
func (s *stream) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for last := s.pushed; s.ended < last; {
		s.changed.Wait()
	}
}

func (d *device) NewStream(int) (driver.Stream, error) {
	if err := d.begin(Call{Name: "cuStreamCreateWithPriority"}); err != nil {
		return 0, err
	}
	s := &stream{device: d, jitter: d.newJitter()}
	s.changed.L = &s.mu
	return driver.Stream(d.streams.add(d.newHandle(), s)), nil
}

// stream begins a call that cannot be captured on one of d's streams.
func (d *device) stream(c Call, handle driver.Stream) (*stream, error) {
	s, err := d.anyStream(c, handle)
	if err == nil {
		err = s.spoilCapture(c.Name)
	}
	return s, err
}

// anyStream is stream for a call that a capturing stream may get.
func (d *device) anyStream(c Call, handle driver.Stream) (*stream, error) {
	c.Stream = uintptr(handle)
	if err := d.begin(c); err != nil {
		return nil, err
	}
	s, err := d.streams.get(c.Name, uintptr(handle))
	if err == nil && s.device != d {
		return nil, refuse(c.Name, driver.CodeInvalidHandle, "the stream belongs to another device")
	}
	return s, err
}

func (d *device) PriorityRange() (least, greatest int, err error) {
	return 0, mostUrgent, d.begin(Call{Name: "cuCtxGetStreamPriorityRange"})
}

func (d *device) NameStream(driver.Stream, string) {}

func (d *device) OwnsStream(handle driver.Stream) (bool, error) {
	const call = "cuStreamGetCtx"
	if err := d.begin(Call{Name: call, Stream: uintptr(handle)}); err != nil {
		return false, err
	}
	s, err := d.streams.get(call, uintptr(handle))
	return err == nil && s.device == d, err
}

func (d *device) StreamState(handle driver.Stream) (driver.StreamState, error) {
	s, err := d.anyStream(Call{Name: "cuStreamQuery"}, handle)
	if err != nil {
		return driver.StreamBusy, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.capture != nil:
		return driver.StreamCapturing, nil
	case s.launches > 0:
		return driver.StreamBusy, nil
	}
	return driver.StreamIdle, nil
}

func (d *device) SyncStream(handle driver.Stream) error {
	const call = "cuStreamSynchronize"
	injected := d.announce(Call{Name: call, Stream: uintptr(handle)})
	s, err := d.streams.get(call, uintptr(handle))
	if err != nil {
		return err
	}
	s.drain()
	return cmp.Or(injected, d.faulted(call), s.spoilCapture(call))
}

func (d *device) Synchronize() error {
	const call = "cuCtxSynchronize"
	injected := d.announce(Call{Name: call})
	for s := range d.streams.all {
		if s.device == d {
			s.drain()
			injected = cmp.Or(injected, s.spoilCapture(call))
		}
	}
	return cmp.Or(injected, d.faulted(call))
}

// DestroyStream leaves the stream's work running, as CUDA does.
func (d *device) DestroyStream(handle driver.Stream) error {
	return d.streams.release(d, "cuStreamDestroy", uintptr(handle))
}
