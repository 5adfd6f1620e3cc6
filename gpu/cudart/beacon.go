//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	_ "embed"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

//go:embed beacon.ptx
var beaconPTX []byte

const (
	maxBeacons = 4096
	// faultCheckEvery is how often the driver is asked whether a beacon is dark because of a fault.
	faultCheckEvery = time.Millisecond
)

var errNoBeacon = errors.New("no beacon is to be had")

// beacon is a driver.EventBeacon: pinned memory that a kernel sets. Its handle is its address plus one, which no
// CUevent is.
type beacon struct {
	lit    atomic.Uint32
	stream driver.Stream // of the latest launch
	_      [48]byte      // the rest of a cache line
}

func beaconOf(e driver.Event) *beacon {
	if e&1 == 0 {
		return nil
	}
	return (*beacon)(hostPointer(driver.Ptr(e - 1)))
}

// beacons are a context's. There are none until it has loaded code, or if that has gone wrong.
type beacons struct {
	once    sync.Once
	epoch   time.Time
	checked atomic.Int64 // when the driver last knew of no fault, since epoch

	mu     sync.Mutex // guards the rest
	module driver.Module
	kernel driver.Func
	memory driver.Memory
	free   []driver.Event
}

// openBeacons may stall, so it goes with the first module, which does anyway. Events do without it.
func (c *context) openBeacons() {
	// Where this is not set, the host may touch managed memory only once the driver has seen the work end. On
	// Windows' drivers, a launch may not even start before it is asked about.
	if concurrent, _ := c.Attribute(driver.AttrConcurrentManagedAccess); concurrent == 0 {
		return
	}
	module, err := c.loadImage(beaconPTX)
	if err != nil {
		return
	}
	f, err1 := c.Function(module, "braid_beacon")
	memory, err2 := c.Alloc(driver.PinnedMemory, maxBeacons*int(unsafe.Sizeof(beacon{})))
	b := &c.beacons
	b.mu.Lock()
	defer b.mu.Unlock()
	b.epoch, b.module, b.kernel, b.memory = time.Now(), module, f.Handle, memory
	for i := 0; i < maxBeacons && err1 == nil && err2 == nil; i++ {
		b.free = append(b.free, driver.Event(memory.Addr)+driver.Event(i)*driver.Event(unsafe.Sizeof(beacon{}))+1)
	}
}

func (c *context) closeBeacons() (err error) {
	b := &c.beacons
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.module != 0 {
		err = c.UnloadModule(b.module)
	}
	if b.memory.Addr != 0 {
		err = errors.Join(err, c.Free(b.memory))
	}
	return err
}

func (b *beacons) take() (driver.Event, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.free) == 0 {
		return 0, errNoBeacon
	}
	e := b.free[len(b.free)-1]
	b.free = b.free[:len(b.free)-1]
	return e, nil
}

func (b *beacons) put(e driver.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free = append(b.free, e)
}

// node returns the parameters of the kernel node that lights a beacon.
func (b *beacons) node(target *beacon) *kernelNodeParams {
	one, params := driver.Extents{1, 1, 1}, unsafe.Pointer(&target)
	return &kernelNodeParams{fn: uintptr(b.kernel), Geometry: driver.Geometry{Grid: one, Block: one}, params: &params}
}

// isLit is Query for a beacon. A fault is the whole context's, so asking about one stream serves for all beacons.
func (c *context) isLit(b *beacon) (bool, error) {
	if b.lit.Load() != 0 {
		return true, nil
	}
	now := time.Since(c.beacons.epoch)
	if now-time.Duration(c.beacons.checked.Load()) < faultCheckEvery {
		return false, nil
	}
	var state driver.StreamState
	err := c.within(func() (err error) {
		state, err = c.StreamState(b.stream)
		return err
	})
	if err == nil {
		c.beacons.checked.Store(int64(now))
	}
	return err == nil && state == driver.StreamIdle, err
}
