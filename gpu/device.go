package gpu

import (
	"context"
	"errors"

	"github.com/braid/braid/internal/core"
)

// Device is one GPU. A platform has one Device for each, so pointers to them can be compared. The nil Device
// is the invalid one: its ID is -1, and its methods return errors.
type Device core.Device

func (d *Device) core() *core.Device { return (*core.Device)(d) }

// ID returns the device's index in [Platform.Devices], which is CUDA's number for it.
func (d *Device) ID() int {
	if d == nil {
		return -1
	}
	return d.core().ID()
}

// Simulated reports whether the device is the simulator's.
func (d *Device) Simulated() bool { return d != nil && d.core().Platform().Simulated() }

// String returns the device's ID and its name, as errors show them.
func (d *Device) String() string {
	if d == nil {
		return "invalid device"
	}
	return d.core().String()
}

// SetName names the device in errors, and in profilers where NVTX is installed.
func (d *Device) SetName(name string) error { return d.core().SetName(name) }

// Err returns nil while the device works, ErrDeviceLost after a fault, and ErrClosed after its platform's Close.
func (d *Device) Err() error { return d.core().Err() }

// Preload compiles and loads kernels now, rather than at their first launch. Loading waits for running
// kernels and holds up all launches meanwhile, so a server should do it as it starts.
func (d *Device) Preload(kernels ...*Kernel) error {
	for _, k := range kernels {
		if err := d.core().Preload((*core.Kernel)(k)); err != nil {
			return err
		}
	}
	return nil
}

// Do runs fn on the calling goroutine, locked to its thread, with the device current: for code that calls
// CUDA itself. It returns fn's error. fn must not close the platform.
func (d *Device) Do(fn func() error) error {
	if fn == nil {
		return errors.New("Device.Do: the function is nil")
	}
	return d.core().Do(fn)
}

// Synchronize waits for all work that has been enqueued on the device, other libraries' too. While one of the
// platform's streams is capturing, it waits only for the platform's other streams, which leaves the capture intact.
func (d *Device) Synchronize(ctx context.Context) error { return d.core().Synchronize(ctx) }

// Reset ends this process's context on the device, and with it a fault and whatever other libraries keep
// there. It does not touch the card or other processes. It is refused while any buffer, stream or event of
// the device is live, or a scheduler that has used it is open.
func (d *Device) Reset() error { return d.core().Reset() }
