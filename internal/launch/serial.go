package launch

import (
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// Serial keeps device graphs that share memory from overlapping, whichever streams they are launched on.
type Serial struct {
	// Users must count each job from before its launch until its work has ended.
	Users atomic.Int32

	mu   sync.Mutex      // guards last, and is held from the wait for it until it has been recorded again
	last [1]driver.Event // follows the latest launch
}

// launch calls fn, which enqueues on stream, so that its work follows that of all earlier calls.
func (s *Serial) launch(c driver.Calls, d *core.Device, stream driver.Stream, fn func() error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last[0] == 0 {
		err = d.Events(false).Borrow(c, s.last[:])
	} else if s.Users.Load() > 1 {
		err = c.Wait(stream, s.last[0])
	}
	if err != nil {
		return err
	}
	err = fn() // which may have enqueued a part even if it fails
	if failure := c.Record(stream, s.last[0]); failure != nil {
		_ = c.SyncStream(stream) // nothing else can make the next launch follow this one
		return failure
	}
	return err
}

// Close is for a Serial that has no users.
func (s *Serial) Close(d *core.Device) {
	if s.last[0] != 0 {
		d.Events(false).Return(s.last[0])
	}
}
