package sim

import (
	"cmp"

	"github.com/braid/braid/internal/driver"
)

// capture is the work that a capturing stream has collected. It is stricter than CUDA's, which also takes events.
type capture struct {
	work    []work
	spoiled error
}

func (d *device) BeginCapture(on driver.Stream) error {
	s, err := d.stream(Call{Name: "cuStreamBeginCapture"}, on)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capture = new(capture)
	return nil
}

// collect reports false if the stream is not capturing.
func (s *stream) collect(w work) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capture != nil {
		s.capture.work = append(s.capture.work, w)
	}
	return s.capture != nil
}

// spoilCapture fails a call that a capture forbids, and the capture with it.
func (s *stream) spoilCapture(call string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capture == nil {
		return nil
	}
	s.capture.spoiled = refuse(call, driver.CodeCaptureUnsupported, "a stream is capturing")
	return s.capture.spoiled
}

func (d *device) EndCapture(on driver.Stream) (driver.Capture, error) {
	const call = "cuStreamEndCapture"
	injected := d.begin(Call{Name: call, Stream: uintptr(on)})
	s, err := d.streams.get(call, uintptr(on))
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	ended := s.capture
	s.capture = nil
	s.mu.Unlock()
	if ended == nil {
		return 0, refuse(call, driver.CodeInvalidValue, "the stream is not capturing")
	}
	if err := cmp.Or(injected, ended.spoiled); err != nil {
		return 0, err
	}
	return driver.Capture(d.captures.add(d.newHandle(), ended.work)), nil
}

func (d *device) DestroyCapture(c driver.Capture) error {
	return d.captures.release(d, "cuGraphDestroy", uintptr(c))
}
