package core

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/driver"
)

// keepDeviceBytes is how much freed device memory the pool keeps for later allocations.
const keepDeviceBytes = 1 << 30

// Allocation is the memory behind a buffer and its views. It never refers to them, so they can be collected.
type Allocation struct {
	device     *Device
	memory     driver.Memory
	foreign    bool
	scratch    *ScratchKey // nil unless a run owns it
	variableOf *module     // nil unless it is a variable of that code
	refs       Refs
	serial     uint64
	region     audit.Region
	exposed    atomic.Bool // Data has been called

	mu      sync.Mutex // guards streams
	streams []streamUse
}

// streamUse is a stream that was given work on an allocation directly, and its drains at that time.
type streamUse struct {
	*Stream
	drainsThen uint64
}

// ended reports whether that work is known to have ended.
func (u streamUse) ended() bool { return u.drains.Load() != u.drainsThen }

// Device returns the device that the memory was allocated for.
func (a *Allocation) Device() *Device { return a.device }

// Bytes returns the size.
func (a *Allocation) Bytes() int { return a.memory.Bytes }

// Kind returns where the memory lives.
func (a *Allocation) Kind() driver.MemoryKind { return a.memory.Kind }

func (d *Device) allocate(kind driver.MemoryKind, bytes int) (*Allocation, error) {
	a := &Allocation{device: d, memory: driver.Memory{Kind: kind}}
	err := d.Call(func(driver.Calls) (err error) {
		d.reaper.wake()
		switch {
		case bytes == 0:
		case kind == driver.PinnedMemory:
			a.memory, err = d.allocPinned(bytes)
		default:
			a.memory, err = d.allocOrReclaim(kind, bytes, nil)
		}
		if err == nil {
			a.register()
		}
		return err
	})
	return a, err
}

func (a *Allocation) register() {
	a.serial = a.device.platform.serial.Add(1)
	a.device.Register(a)
	a.account(+1)
}

func (a *Allocation) account(sign int64) {
	if !a.foreign {
		a.device.inUse[a.memory.Kind].Add(sign * int64(a.memory.Bytes))
	}
}

// Usage is a snapshot of a device.
type Usage struct {
	Bytes        [3]int64 // in allocations, by kind
	Spare, Polls int64
}

// Usage calls no back end.
func (d *Device) Usage() Usage {
	u := Usage{Polls: d.poller.polls.Load()}
	for kind := range u.Bytes {
		u.Bytes[kind] = d.inUse[kind].Load()
	}
	d.pinned.mu.Lock()
	defer d.pinned.mu.Unlock()
	d.reaper.mu.Lock()
	defer d.reaper.mu.Unlock()
	u.Spare = int64(d.pinned.bytes + d.reaper.bytes)
	return u
}

// allocOrReclaim gets memory from the back end, in the order of a stream if one is given. Before it gives up, it
// makes the deferred releases, and then what the collector finds.
func (d *Device) allocOrReclaim(kind driver.MemoryKind, bytes int, on *Stream) (m driver.Memory, err error) {
	// Managed memory can be promised beyond what exists, and touching it then can hang the device.
	if total := d.Identity().Memory; kind != driver.PinnedMemory && int64(bytes) > total {
		return m, fmt.Errorf("out of memory, of which the device has %d bytes in all: %w", total,
			&driver.Error{Call: "cuMemAlloc", Code: driver.CodeOutOfMemory, Name: "CUDA_ERROR_OUT_OF_MEMORY"})
	}
	call := d.CallBlocking
	if kind == driver.DeviceMemory {
		call = d.Call
	}
	for attempt := 0; ; attempt++ {
		err = call(func(c driver.Calls) (err error) {
			if on != nil {
				m, err = c.AllocOn(on.handle, bytes)
			} else {
				m, err = c.Alloc(kind, bytes)
			}
			return err
		})
		if err == nil && kind == driver.DeviceMemory && d.untrimmed.Add(-int64(bytes)) < 0 {
			d.untrimmed.Store(0)
		}
		if !errors.Is(err, driver.ErrOutOfMemory) {
			return m, err
		}
		if attempt == 1 {
			collectGarbage()
		}
		d.reclaim() // after the last attempt too: the pool keeps all that it took, which would starve everything else
		if attempt == 2 {
			return m, err
		}
	}
}

// WithTempHolds runs fn, which holds allocations for Braid's own ends and allocates nothing. An allocation that is
// about to fail waits for it.
func (p *Platform) WithTempHolds(fn func()) {
	p.tempHolds.RLock()
	defer p.tempHolds.RUnlock()
	fn()
}

func (d *Device) reclaim() {
	d.platform.tempHolds.Lock()
	d.platform.tempHolds.Unlock() //nolint:staticcheck // only to wait
	d.reaper.flush()              // this may fill the cache
	d.freeWhenIdle(d.pinned.clear()...)
	d.ReleaseWhenIdle(0, func(c driver.Calls) error { return c.Trim(0) })
	d.reaper.flush()
}

// collectGarbage runs the collector, and gives the cleanups that it queued a moment to run.
func collectGarbage() {
	for range 2 { // the second marker is queued behind all cleanups of the first round
		ran := new(atomic.Bool)
		runtime.AddCleanup(new(*byte), func(ran *atomic.Bool) { ran.Store(true) }, ran)
		runtime.GC()
		for i := 0; i < 100_000 && !ran.Load(); i++ {
			runtime.Gosched()
		}
	}
}

func (d *Device) adopt(ptr driver.Ptr, bytes int) (*Allocation, error) {
	a := &Allocation{device: d, foreign: true}
	err := d.Call(func(c driver.Calls) error {
		at, found, err := c.Locate(ptr)
		offset := int(ptr - at.Start)
		switch {
		case err != nil:
			return err
		case !found:
			return fmt.Errorf("the address %#x is not in memory that CUDA allocated", ptr)
		case at.Kind == driver.DeviceMemory && at.Device != d.id:
			return fmt.Errorf("the address %#x is on device %d, not on %v", ptr, at.Device, d)
		case bytes > at.Bytes-offset:
			return fmt.Errorf("%d bytes at %#x reach past the end of their allocation, which leaves %d", bytes, ptr, at.Bytes-offset)
		}
		a.memory = driver.Memory{Addr: ptr, Bytes: bytes, Kind: at.Kind}
		if at.Host != nil {
			a.memory.Host = unsafe.Add(at.Host, offset)
		}
		a.register()
		return nil
	})
	return a, err
}

var errFreed = freedError{}

type freedError struct{}

func (freedError) Error() string { return "the buffer has been freed" }

func (freedError) Unwrap() error { return ErrClosed }

// Hold keeps the memory until Drop. It fails once Free has been called.
func (a *Allocation) Hold() error {
	if !a.refs.Acquire() {
		return errFreed
	}
	return nil
}

// Extend is Hold for code that a run may be running, and so succeeds for as long as anything holds the memory.
func (a *Allocation) Extend() error {
	if !a.refs.Join() {
		return errFreed
	}
	return nil
}

// Drop undoes Hold or Extend. It never blocks.
func (a *Allocation) Drop() {
	if a.refs.Release() {
		a.device.RunAsync(func() { _ = a.releaseAfterStreams() }) // the caller of Free has gone
	}
}

// usedOn notes that s is being given work on the memory. The caller holds it.
func (a *Allocation) usedOn(s *Stream) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if use := (streamUse{s, s.drains.Load()}); !slices.Contains(a.streams, use) {
		a.streams = append(slices.DeleteFunc(a.streams, streamUse.ended), use)
	}
}

func (a *Allocation) free() error {
	if _, last := a.refs.Close(); last {
		return a.releaseAfterStreams()
	}
	return nil
}

// collected frees memory whose buffer is unreachable, unless a slice from Data may still point into it.
func (a *Allocation) collected() {
	if !a.refs.Closed() && !a.exposed.Load() {
		a.device.Collected(func() { _ = a.free() }) // nobody to tell
	}
}

// releaseAfterStreams releases memory that nobody holds, once the streams that used it have caught up.
func (a *Allocation) releaseAfterStreams() error {
	a.mu.Lock()
	streams := slices.DeleteFunc(a.streams, streamUse.ended)
	a.streams = nil
	a.mu.Unlock()

	var waiting atomic.Int64
	waiting.Store(int64(len(streams)) + 1)
	caughtUp := func() error {
		if waiting.Add(-1) > 0 {
			return nil
		}
		return a.device.Dispose(a)
	}
	for _, s := range streams {
		s.afterWork(func() { _ = caughtUp() }) // if this is the last, the caller has gone
	}
	return caughtUp()
}

// Release implements Resource.
func (a *Allocation) Release(c driver.Calls) error {
	d, m := a.device, a.memory
	a.refs.Close()
	a.account(-1)
	if a.exposed.Load() {
		d.platform.exposed.remove(a)
	}
	switch {
	case a.foreign || m.Bytes == 0:
	case m.Kind == driver.PinnedMemory:
		c.Scrub(m)
		d.freePinned(m)
	case m.Stalls:
		d.freeWhenIdle(m)
	default:
		defer d.trimLater(m.Bytes)
		return c.Free(m)
	}
	return nil
}

// trimLater lets other processes have device memory again, once much has been freed.
func (d *Device) trimLater(freed int) {
	if d.untrimmed.Add(int64(freed)) > 2*keepDeviceBytes {
		d.untrimmed.Store(keepDeviceBytes)
		d.ReleaseWhenIdle(0, func(c driver.Calls) error { return c.Trim(keepDeviceBytes) })
	}
}

// MemInfo returns the free and the total device memory.
func (d *Device) MemInfo() (free, total int64, err error) {
	err = d.Call(func(c driver.Calls) (err error) {
		d.reaper.work(false)
		free, total, err = c.MemInfo()
		return err
	})
	return free, total, err
}
