package sim

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/driver"
)

// device is a simulated GPU. It is its own context and its own driver.Calls.
type device struct {
	*platform
	id         int
	size       int64
	fault      atomic.Pointer[driver.Error]
	wake       pauser
	stalls     *stalls         // nil without the option
	used       [3]atomic.Int64 // bytes, by kind of memory
	shared     atomic.Uint64   // a bit for each device that may reach this one's memory
	jitters    atomic.Uint64   // how many it has made
	largeReads atomic.Uint64   // launches that read more than is always checked

	mu        sync.Mutex // guards the rest
	flags     uint
	settings  map[driver.Setting]uint64
	functions map[driver.Func]function
}

const (
	lastAttribute  = 135 // as in CUDA 12.4
	mostUrgent     = -5
	maxSharedOptIn = 227 << 10
)

// attributes are an H100's, where a program could depend on them.
var attributes = map[int]int{
	driver.AttrMaxThreadsPerBlock: driver.MaxBlockThreads, driver.AttrMaxSharedPerBlock: driver.DefaultSharedBytes,
	driver.AttrMaxSharedPerBlockOptIn: maxSharedOptIn, driver.AttrWarpSize: 32, driver.AttrMaxRegistersPerBlock: 65536,
	driver.AttrClockRate: 1_980_000, driver.AttrMultiprocessors: 132, driver.AttrMemoryBusWidth: 5120,
	driver.AttrL2CacheSize: 50 << 20, driver.AttrMaxThreadsPerMultiproc: 2048, driver.AttrAsyncEngines: 3,
	driver.AttrComputeMajor: 9, driver.AttrManagedMemory: 1, driver.AttrConcurrentManagedAccess: 1, driver.AttrMemoryPools: 1,
	2: 1024, 3: 1024, 4: 64, 5: 1<<31 - 1, 6: 65535, 7: 65535, // the greatest block and grid
}

var defaultSettings = map[driver.Setting]uint64{
	driver.CacheConfig: 0, driver.SharedMemConfig: 1,
	driver.LimitStackSize: 1024, driver.LimitPrintfFIFOSize: 1 << 20, driver.LimitMallocHeapSize: 8 << 20,
	driver.LimitPendingLaunchCount: 2048, driver.LimitL2FetchGranularity: 64, driver.LimitPersistingL2Size: 0,
}

func newDevice(p *platform, id int) *device {
	d := &device{
		platform: p, id: id, size: p.memory[min(id, len(p.memory)-1)],
		wake: make(pauser, 1), settings: maps.Clone(defaultSettings), functions: map[driver.Func]function{},
	}
	if p.stalling {
		d.stalls = newStalls()
	}
	return d
}

// begin starts a call, and returns the error that it must fail with, if any.
func (d *device) begin(c Call) error {
	if err := d.announce(c); err != nil {
		return err
	}
	return d.faulted(c.Name)
}

// announce logs a call and lets the user's interceptor fail it.
func (d *device) announce(c Call) error {
	c.Device = d.id
	if b := d.Backend; b.keepLog {
		b.mu.Lock()
		b.log = append(b.log, c)
		b.mu.Unlock()
	}
	if d.intercept == nil {
		return nil
	}
	err := d.intercept(c)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, driver.ErrDeviceLost):
		d.fail(driver.CodeIllegalAddress, "injected fault")
		return nil
	case errors.Is(err, driver.ErrOutOfMemory):
		return refuse(c.Name, driver.CodeOutOfMemory, "injected")
	default:
		return fmt.Errorf("%w: %w", refuse(c.Name, driver.CodeUnknown, ""), err)
	}
}

func (d *device) faulted(call string) error {
	if f := d.fault.Load(); f != nil {
		return refuse(call, f.Code, f.Detail)
	}
	return nil
}

func (d *device) fail(code int, detail string) {
	d.fault.CompareAndSwap(nil, &driver.Error{Code: code, Detail: detail})
}

func (d *device) Identity() driver.Identity {
	if d.interpreting {
		return driver.Identity{Name: "Simulated GPU, interpreting", Memory: d.size}
	}
	return driver.Identity{Name: "Simulated GPU", Memory: d.size}
}

// caps are CUDA's, with two exceptions. Launches are not batched, so that each one in a first run is a call that a test can
// intercept. And one thread makes them, so that a seed fixes their order.
var caps = func() driver.Caps {
	c := driver.CUDACaps()
	c.ChainBatch, c.LaunchThreads, c.DoneFlags, c.VirtualTime = 0, 1, true, true
	return c
}()

func (d *device) Caps() driver.Caps {
	c := caps
	// The last two change only a kernel's code, so they mean nothing where its Go function runs.
	c.RunsGo, c.Conditionals, c.EarlyLaunch, c.OneLaunch = !d.interpreting, true, d.interpreting, d.interpreting
	return c
}

func (d *device) SetName(string) {}

func (d *device) Attribute(id int) (int, error) {
	const call = "cuDeviceGetAttribute"
	if err := d.announce(Call{Name: call}); err != nil {
		return 0, err
	}
	if id < 1 || id > lastAttribute {
		return 0, refuse(call, driver.CodeInvalidValue, "no such attribute")
	}
	if id == driver.AttrPCIBus {
		return 0x1a + d.id, nil
	}
	return attributes[id], nil
}

func (d *device) Flags() (uint, error) {
	if err := d.announce(Call{Name: "cuDevicePrimaryCtxGetState"}); err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.flags, nil
}

func (d *device) SetFlags(flags uint) error {
	if err := d.announce(Call{Name: "cuDevicePrimaryCtxSetFlags"}); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flags = flags
	return nil
}

func (d *device) Reset() error {
	if err := d.announce(Call{Name: "cuDevicePrimaryCtxReset"}); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flags, d.settings = 0, maps.Clone(defaultSettings)
	d.fault.Store(nil)
	d.shared.Store(0)
	return nil
}

func (d *device) Open() (driver.Context, error) {
	if err := d.begin(Call{Name: "cuDevicePrimaryCtxRetain"}); err != nil {
		return nil, err
	}
	d.live.contexts.Add(1)
	return d, nil
}

func (d *device) Close() error {
	d.live.contexts.Add(-1)
	return d.announce(Call{Name: "cuDevicePrimaryCtxRelease"})
}

func (d *device) Enter() (driver.Calls, error) { return d, nil }

func (d *device) Leave() {}

func (d *device) Setting(s driver.Setting) (uint64, error) {
	const call = "cuCtxGetLimit"
	if err := d.checkSetting(call, s); err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.settings[s], nil
}

func (d *device) Set(s driver.Setting, v uint64) error {
	const call = "cuCtxSetLimit"
	if err := d.checkSetting(call, s); err != nil {
		return err
	}
	if s == driver.LimitStackSize && v > 512<<10 || s == driver.LimitL2FetchGranularity && v > 128 {
		return refuse(call, driver.CodeInvalidValue, "the value is too large")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.settings[s] = v
	return nil
}

func (d *device) checkSetting(call string, s driver.Setting) error {
	if err := d.begin(Call{Name: call}); err != nil {
		return err
	}
	if _, ok := defaultSettings[s]; !ok {
		return refuse(call, driver.CodeUnsupportedLimit, "")
	}
	return nil
}

func (d *device) NewPauser() driver.Pauser { return d.wake }

// pauser needs no clock, since the simulator says when an event becomes ready. So under testing/synctest
// polling neither takes virtual time nor keeps it from passing.
type pauser chan struct{}

func (p pauser) Pause(time.Duration) { <-p }

func (p pauser) Wake() {
	select {
	case p <- struct{}{}:
	default:
	}
}
