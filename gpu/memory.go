package gpu

import (
	"errors"
	"fmt"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// MemInfo returns how many bytes of device memory can still be allocated, and how many the device has.
func (d *Device) MemInfo() (free, total int64, err error) { return d.core().MemInfo() }

// HasAddress reports whether ptr is in device or managed memory that was allocated on this device, by anyone.
func (d *Device) HasAddress(ptr uintptr) (has bool, err error) {
	err = d.core().Call(func(c driver.Calls) error {
		at, found, err := c.Locate(driver.Ptr(ptr))
		has = found && at.Kind != driver.PinnedMemory && at.Device == d.ID()
		return err
	})
	return has, err
}

// MappedPtr returns the address at which this device's kernels reach a pinned buffer.
func (d *Device) MappedPtr(pinned Access) (ptr uintptr, err error) {
	err = d.holding(pinned, driver.PinnedMemory, "AllocHost", func(_ driver.Calls, u core.Use) error {
		ptr = uintptr(u.Addr()) // the host and the devices share one address space
		return nil
	})
	return ptr, err
}

// holding calls fn with a buffer that is live, and of the given kind.
func (d *Device) holding(buffer Access, kind driver.MemoryKind, maker string, fn func(driver.Calls, core.Use) error) error {
	return d.core().Call(func(c driver.Calls) error {
		u := core.UseOf(buffer)
		a := u.Allocation()
		if a == nil || a.Kind() != kind {
			return fmt.Errorf("the memory is not a buffer from %s", maker)
		}
		if err := d.core().Platform().Owns(a); err != nil {
			return err
		}
		if err := a.Extend(); err != nil {
			return err
		}
		defer a.Drop()
		return fn(c, u)
	})
}

// PrefetchStream returns the stream that [Device.Prefetch] uses. It belongs to the device.
func (d *Device) PrefetchStream() (*Stream, error) {
	s, err := d.core().PrefetchStream()
	return (*Stream)(s), err
}

// Prefetch starts moving a managed buffer to this device, on its PrefetchStream.
func (d *Device) Prefetch(managed Access) error {
	s, err := d.PrefetchStream()
	if err != nil {
		return err
	}
	return s.Prefetch(managed, d)
}

// Location returns the device that all of a managed buffer was last prefetched to. It returns nil for the
// host, and for a buffer that was never prefetched, or in parts to different places.
func (b *Buffer[T]) Location() (*Device, error) {
	d := b.Device()
	if d == nil || b.Len() == 0 {
		return nil, errors.New("a nil or empty buffer has no location")
	}
	id := driver.Nowhere
	err := d.holding(b, driver.ManagedMemory, "AllocManaged", func(c driver.Calls, u core.Use) (err error) {
		id, err = c.LastPrefetch(u.Addr(), u.Bytes())
		return err
	})
	if err != nil || id < 0 {
		return nil, err
	}
	return (*Platform)(d.core().Platform()).Device(id)
}
