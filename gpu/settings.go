package gpu

import (
	"fmt"
	"math/bits"

	"github.com/braid/braid/internal/driver"
)

// Limit names a resource limit of a device's context: a CUlimit.
type Limit int

// The limits. All but LimitPendingLaunches are in bytes.
const (
	LimitStackSize          = Limit(driver.LimitStackSize)          // of each GPU thread
	LimitPrintfBuffer       = Limit(driver.LimitPrintfFIFOSize)     // for printf in kernels
	LimitMallocHeap         = Limit(driver.LimitMallocHeapSize)     // for malloc in kernels
	LimitPendingLaunches    = Limit(driver.LimitPendingLaunchCount) // by kernels that launch kernels
	LimitL2FetchGranularity = Limit(driver.LimitL2FetchGranularity)
	LimitPersistingL2       = Limit(driver.LimitPersistingL2Size)
)

// Limit returns the value of a limit.
func (d *Device) Limit(l Limit) (int, error) {
	if l < 0 {
		return 0, fmt.Errorf("there is no limit %d", l)
	}
	return d.setting(driver.Setting(l))
}

// SetLimit sets a limit, for every library in the process. The driver may round the value, and may wait for
// running kernels.
func (d *Device) SetLimit(l Limit, value int) error {
	if l < 0 || value < 0 {
		return fmt.Errorf("limit %d cannot be set to %d: neither may be negative", l, value)
	}
	return d.set(driver.Setting(l), value)
}

// CacheConfig says how on-chip memory should be split between the L1 cache and shared memory.
type CacheConfig int

// The preferences of a CacheConfig. They are hints.
const (
	CachePreferNone CacheConfig = iota
	CachePreferShared
	CachePreferL1
	CachePreferEqual
)

// CacheConfig returns the device's cache preference.
func (d *Device) CacheConfig() (CacheConfig, error) {
	v, err := d.setting(driver.CacheConfig)
	return CacheConfig(v), err
}

// SetCacheConfig sets the device's cache preference.
func (d *Device) SetCacheConfig(c CacheConfig) error {
	if c < CachePreferNone || c > CachePreferEqual {
		return fmt.Errorf("there is no cache configuration %d", c)
	}
	return d.set(driver.CacheConfig, int(c))
}

// SharedMemConfig is the width of shared memory's banks.
type SharedMemConfig int

// The widths of a SharedMemConfig.
const (
	SharedMemDefault SharedMemConfig = iota
	SharedMemFourByte
	SharedMemEightByte
)

// SharedMemConfig returns the bank width. CUDA has deprecated it: on a driver without it, the error is
// errors.ErrUnsupported.
func (d *Device) SharedMemConfig() (SharedMemConfig, error) {
	v, err := d.setting(driver.SharedMemConfig)
	return SharedMemConfig(v), err
}

// SetSharedMemConfig asks for a bank width. A device whose banks are fixed accepts it, and keeps its own.
func (d *Device) SetSharedMemConfig(c SharedMemConfig) error {
	if c < SharedMemDefault || c > SharedMemEightByte {
		return fmt.Errorf("there is no shared memory configuration %d", c)
	}
	return d.set(driver.SharedMemConfig, int(c))
}

func (d *Device) setting(s driver.Setting) (value int, err error) {
	err = d.core().Call(func(c driver.Calls) error {
		v, err := c.Setting(s)
		value = int(v)
		return err
	})
	return value, err
}

func (d *Device) set(s driver.Setting, value int) error {
	return d.core().CallBlocking(func(c driver.Calls) error { return c.Set(s, uint64(value)) })
}

// Flags are the flags of a device's context. The Schedule flags, of which at most one may be set, say how a
// thread waits inside the driver. They matter to other libraries only, since Braid polls.
type Flags uint

// The flags. With no Schedule flag the driver chooses.
const (
	FlagScheduleSpin     Flags = driver.FlagScheduleSpin
	FlagScheduleYield    Flags = driver.FlagScheduleYield
	FlagScheduleBlocking Flags = driver.FlagScheduleBlocking
	// FlagKeepLocalMemory keeps kernels' local memory allocated once it has grown.
	FlagKeepLocalMemory Flags = driver.FlagKeepLocalMemory

	scheduleFlags = FlagScheduleSpin | FlagScheduleYield | FlagScheduleBlocking
	knownFlags    = scheduleFlags | FlagKeepLocalMemory
)

// Flags returns the context's flags.
func (d *Device) Flags() (flags Flags, err error) {
	err = d.core().Inspect(func(drv driver.Device) error {
		v, err := drv.Flags()
		flags = Flags(v) & knownFlags
		return err
	})
	return flags, err
}

// SetFlags sets the context's flags, and fails if they do not read back. It never resets the device.
func (d *Device) SetFlags(flags Flags) error {
	if flags&^knownFlags != 0 || bits.OnesCount(uint(flags&scheduleFlags)) > 1 {
		return fmt.Errorf("the flags %#x are unknown, or have more than one Schedule flag", uint(flags))
	}
	if err := d.core().Inspect(func(drv driver.Device) error { return drv.SetFlags(uint(flags)) }); err != nil {
		return err
	}
	got, err := d.Flags()
	if err == nil && got != flags {
		return fmt.Errorf("%v kept the flags %#x instead of %#x: set them before its first use, or after Reset", d, uint(got), uint(flags))
	}
	return err
}
