//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"math"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

// openPool makes a memory pool of our own, so that its settings affect no other library.
func (c *context) openPool() error {
	supported, err := c.Attribute(driver.AttrMemoryPools)
	if err != nil || supported == 0 {
		return err
	}
	props := poolProps{allocType: allocationTypePinned, location: c.location()}
	if err := c.call(cuMemPoolCreate, uintptr(unsafe.Pointer(&c.pool)), uintptr(unsafe.Pointer(&props))); err != nil {
		return err
	}
	// By default a pool shrinks at every synchronisation. Only Trim may shrink this one.
	threshold := uint64(math.MaxUint64)
	if err := c.call(cuMemPoolSetAttribute, c.pool, poolReleaseThreshold, uintptr(unsafe.Pointer(&threshold))); err != nil {
		return err
	}
	c.poolStream, err = c.NewStream(0)
	return err
}

func (c *context) closePool() error {
	var err error
	if c.poolStream != 0 {
		err = errors.Join(c.SyncStream(c.poolStream), c.DestroyStream(c.poolStream))
	}
	if c.pool != 0 {
		err = errors.Join(err, c.call(cuMemPoolDestroy, c.pool))
	}
	return err
}

func (c *context) location() memLocation { return memLocation{locationTypeDevice, int32(c.handle)} }

func (c *context) isPinned(kind driver.MemoryKind) bool {
	return kind == driver.PinnedMemory || kind == driver.ManagedMemory && c.platform.pinsManaged
}

func (c *context) Alloc(kind driver.MemoryKind, bytes int) (driver.Memory, error) {
	m := driver.Memory{Bytes: bytes, Kind: kind, Stalls: true}
	var err error
	switch {
	case c.isPinned(kind):
		err = c.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&m.Addr)), uintptr(bytes), hostAllocPortable|hostAllocDeviceMap)
	case kind == driver.ManagedMemory:
		err = c.call(cuMemAllocManaged, uintptr(unsafe.Pointer(&m.Addr)), uintptr(bytes), memAttachGlobal)
	case c.pool == 0:
		err = c.call(cuMemAlloc, uintptr(unsafe.Pointer(&m.Addr)), uintptr(bytes))
	default:
		if m, err = c.AllocOn(c.poolStream, bytes); err == nil {
			// This orders every stream after the allocation. The pool's stream runs no work, so it is quick.
			if err = c.SyncStream(c.poolStream); err != nil {
				err = errors.Join(err, c.Free(m))
			}
		}
	}
	if kind != driver.DeviceMemory {
		m.Host = hostPointer(m.Addr)
	}
	return m, err
}

func (c *context) AllocOn(s driver.Stream, bytes int) (driver.Memory, error) {
	if c.pool == 0 {
		return c.Alloc(driver.DeviceMemory, bytes)
	}
	m := driver.Memory{Bytes: bytes}
	err := c.call(cuMemAllocFromPoolAsync, uintptr(unsafe.Pointer(&m.Addr)), uintptr(bytes), c.pool, uintptr(s))
	return m, err
}

func (c *context) FreeOn(s driver.Stream, m driver.Memory) error {
	return c.call(cuMemFreeAsync, uintptr(m.Addr), uintptr(s))
}

// hostPointer views an address outside Go's heap as a pointer.
func hostPointer(p driver.Ptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&p)) }

func (c *context) Free(m driver.Memory) error {
	switch {
	case c.isPinned(m.Kind):
		return c.call(cuMemFreeHost, uintptr(m.Addr))
	case m.Stalls:
		return c.call(cuMemFree, uintptr(m.Addr))
	default:
		return c.FreeOn(c.poolStream, m)
	}
}

func (c *context) Scrub(driver.Memory) {}

func (c *context) Trim(keep int) error {
	if c.pool == 0 {
		return nil
	}
	// The pool counts memory as free only once the host has seen its release.
	if err := c.SyncStream(c.poolStream); err != nil {
		return err
	}
	used, err := c.poolBytes(poolUsedCurrent)
	if err != nil {
		return err
	}
	return c.call(cuMemPoolTrimTo, c.pool, uintptr(used)+uintptr(keep))
}

func (c *context) poolBytes(attribute uintptr) (int64, error) {
	var n int64
	err := c.call(cuMemPoolGetAttribute, c.pool, attribute, uintptr(unsafe.Pointer(&n)))
	return n, err
}

// MemInfo counts what the pool holds but has not given out as free.
func (c *context) MemInfo() (free, total int64, err error) {
	if err = c.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))); err != nil || c.pool == 0 {
		return free, total, err
	}
	reserved, err1 := c.poolBytes(poolReservedCurrent)
	used, err2 := c.poolBytes(poolUsedCurrent)
	return min(free+reserved-used, total), total, errors.Join(err1, err2)
}

func (c *context) Locate(p driver.Ptr) (driver.Address, bool, error) {
	ids := [...]int32{pointerMemoryType, pointerIsManaged, pointerDeviceOrdinal, pointerRangeStart, pointerRangeSize}
	values := new([len(ids)]uint64)
	var into [len(ids)]*uint64
	for i := range into {
		into[i] = &values[i]
	}
	err := c.call(cuPointerGetAttributes, uintptr(len(ids)), uintptr(unsafe.Pointer(&ids)), uintptr(unsafe.Pointer(&into)), uintptr(p))
	if err != nil || values[0] == 0 {
		return driver.Address{}, false, err
	}
	a := driver.Address{Device: int(int32(values[2])), Start: driver.Ptr(values[3]), Bytes: int(values[4])}
	switch {
	case values[1] != 0:
		a.Kind, a.Host = driver.ManagedMemory, hostPointer(a.Start)
	case values[0] == memoryTypeHost:
		a.Kind, a.Host = driver.PinnedMemory, hostPointer(a.Start)
	}
	return a, true, nil
}

func (c *context) LastPrefetch(p driver.Ptr, bytes int) (int, error) {
	if c.platform.pinsManaged {
		return driver.OnHost, nil
	}
	var where int32
	err := c.call(cuMemRangeGetAttribute, uintptr(unsafe.Pointer(&where)), unsafe.Sizeof(where), rangeLastPrefetch, uintptr(p), uintptr(bytes))
	return int(where), err
}

func (c *context) Share(with driver.Context) (bool, error) {
	peer := with.(*context)
	var can int32
	if err := c.call(cuDeviceCanAccessPeer, uintptr(unsafe.Pointer(&can)), peer.handle, c.handle); err != nil || can == 0 {
		return false, err
	}
	if c.pool != 0 {
		// A pool ignores cuCtxEnablePeerAccess, and keeps its own list.
		access := accessDesc{location: peer.location(), flags: accessReadWrite}
		return shared(c.call(cuMemPoolSetAccess, c.pool, uintptr(unsafe.Pointer(&access)), 1))
	}
	return shared(peer.within(func() error { return c.call(cuCtxEnablePeerAccess, c.ctx, 0) }))
}

// shared turns the error of enabling peer access into the results of Share. Copies work without that access.
func shared(err error) (bool, error) {
	switch {
	case hasCode(err, driver.CodePeerEnabled):
		return true, nil
	case hasCode(err, driver.CodeTooManyPeers):
		return false, nil
	}
	return true, err
}
