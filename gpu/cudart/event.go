//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"encoding/binary"
	"runtime"
	"time"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

func (c *context) NewEvent(flags driver.EventFlags) (driver.Event, error) {
	if flags == driver.EventDoneFlag {
		return c.flags.take()
	}
	var bits uintptr
	if flags&driver.EventTiming == 0 {
		bits |= eventDisableTiming
	}
	if flags&driver.EventBlocking != 0 {
		bits |= eventBlockingSync
	}
	if flags&driver.EventInterprocess != 0 {
		bits |= eventInterprocess
	}
	var e driver.Event
	err := c.call(cuEventCreate, uintptr(unsafe.Pointer(&e)), bits)
	return e, err
}

func (c *context) ExportEvent(e driver.Event) (driver.EventToken, error) {
	var t driver.EventToken
	err := c.call(cuIpcGetEventHandle, uintptr(unsafe.Pointer(&t)), uintptr(e))
	return t, err
}

// ImportEvent passes a 64-byte struct by value: on arm64 that is a pointer to a copy, and on amd64 eight
// words on the stack, which start once the six integer registers are taken.
func (c *context) ImportEvent(t driver.EventToken) (driver.Event, error) {
	var e driver.Event
	var err error
	if runtime.GOARCH == "arm64" {
		err = c.call(cuIpcOpenEventHandle, uintptr(unsafe.Pointer(&e)), uintptr(unsafe.Pointer(&t)))
	} else {
		word := func(i int) uintptr { return uintptr(binary.NativeEndian.Uint64(t[8*i:])) }
		err = c.call(cuIpcOpenEventHandle, uintptr(unsafe.Pointer(&e)), 0, 0, 0, 0, 0,
			word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7))
	}
	return e, err
}

func (c *context) Elapsed(start, end driver.Event) (time.Duration, error) {
	var ms float32
	err := c.call(cuEventElapsedTime, uintptr(unsafe.Pointer(&ms)), uintptr(start), uintptr(end))
	return time.Duration(float64(ms) * float64(time.Millisecond)), err
}

func (c *context) DestroyEvent(e driver.Event) error {
	if flagOf(e) != nil {
		c.flags.put(e)
		return nil
	}
	return c.call(cuEventDestroy, uintptr(e))
}
