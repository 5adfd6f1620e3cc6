//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid/braid/internal/driver"
)

type platform struct {
	*library
	devices  []driver.Device
	compiler compiler
	nvtx     nvtx
	// pinsManaged is set if a device lacks concurrent managed access. The host could then not touch managed memory while any
	// kernel runs, so pinned memory stands in for it.
	pinsManaged bool
}

func open() (driver.Platform, error) { return openLibrary("libcuda.so.1") }

func openLibrary(path string) (driver.Platform, error) {
	l, err := loadLibrary(path)
	if err != nil {
		return nil, err
	}
	var count int32
	if err := l.call(cuDeviceGetCount, uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: the NVIDIA driver sees no device", driver.ErrNoGPU)
	}
	p := &platform{library: l}
	for i := range int(count) {
		d, err := p.newDevice(i)
		if err != nil {
			return nil, fmt.Errorf("device %d: %w", i, err)
		}
		p.devices, p.pinsManaged = append(p.devices, d), p.pinsManaged || !d.concurrentManaged()
	}
	p.compiler.load = sync.OnceValues(func() (*nvrtc, error) { return loadNVRTC(p.toolkitVersions()) })
	return p, nil
}

func (p *platform) Simulated() bool { return false }

func (p *platform) Audited() bool { return false }

func (p *platform) Devices() []driver.Device { return p.devices }

func (p *platform) Current() (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var ctx uintptr
	if err := p.call(cuCtxGetCurrent, uintptr(unsafe.Pointer(&ctx))); err != nil || ctx == 0 {
		return -1, err
	}
	var ordinal int32
	if err := p.call(cuCtxGetDevice, uintptr(unsafe.Pointer(&ordinal))); err != nil {
		return -1, err
	}
	return int(ordinal), nil
}

type device struct {
	*library
	platform *platform
	handle   uintptr // a CUdevice
	identity driver.Identity
}

func (p *platform) newDevice(ordinal int) (*device, error) {
	var handle int32
	if err := p.call(cuDeviceGet, uintptr(unsafe.Pointer(&handle)), uintptr(ordinal)); err != nil {
		return nil, err
	}
	d := &device{library: p.library, platform: p, handle: uintptr(handle)}
	name := make([]byte, 256)
	if err := p.call(cuDeviceGetName, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), d.handle); err != nil {
		return nil, err
	}
	d.identity.Name = unix.ByteSliceToString(name)
	return d, p.call(cuDeviceTotalMem, uintptr(unsafe.Pointer(&d.identity.Memory)), d.handle)
}

func (d *device) Identity() driver.Identity { return d.identity }

func (d *device) Caps() driver.Caps {
	caps := driver.CUDACaps()
	// Without concurrent managed access, the host may touch managed memory only once the driver has seen the work end.
	// On Windows' drivers, a launch may not even start before the driver is asked about it.
	caps.DoneFlags, caps.UnknownErrorsMayLast = d.concurrentManaged(), true
	arch, _ := d.arch() // zero on an error, like the next
	cooperative, _ := d.Attribute(driver.AttrCooperativeLaunch)
	caps.Conditionals = d.version >= 12040 && d.addr[cuGraphAddNode] != 0 && d.addr[cuGraphConditionalHandleCreate] != 0
	caps.EarlyLaunch, caps.OneLaunch = arch >= 90 && d.addr[cuGraphAddDependencies] != 0, arch >= 70 && cooperative != 0
	// compute-sanitizer sets this variable. Under its version 2025.3, the bodies of conditional nodes can fault or give wrong results.
	caps.Conditionals = caps.Conditionals && os.Getenv("NV_SANITIZER_INJECTION_PORT_BASE") == ""
	return caps
}

func (d *device) concurrentManaged() bool {
	concurrent, _ := d.Attribute(driver.AttrConcurrentManagedAccess) // zero on an error
	return concurrent != 0
}

// arch returns the compute capability, such as 90.
func (d *device) arch() (int, error) {
	major, err1 := d.Attribute(driver.AttrComputeMajor)
	minor, err2 := d.Attribute(driver.AttrComputeMinor)
	return 10*major + minor, errors.Join(err1, err2)
}

func (d *device) SetName(name string) { d.platform.nvtx.name("nvtxNameCuDeviceA", d.handle, name) }

func (d *device) Attribute(id int) (int, error) {
	var v int32
	err := d.call(cuDeviceGetAttribute, uintptr(unsafe.Pointer(&v)), uintptr(id), d.handle)
	return int(v), err
}

func (d *device) Flags() (uint, error) {
	var flags, active uint32
	err := d.call(cuDevicePrimaryCtxGetState, d.handle, uintptr(unsafe.Pointer(&flags)), uintptr(unsafe.Pointer(&active)))
	return uint(flags), err
}

func (d *device) SetFlags(flags uint) error {
	return d.call(cuDevicePrimaryCtxSetFlags, d.handle, uintptr(flags))
}

func (d *device) Reset() error { return d.call(cuDevicePrimaryCtxReset, d.handle) }

func (d *device) NewPauser() driver.Pauser { return new(pauser) }
