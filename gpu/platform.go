// Package gpu finds a machine's GPUs, called devices, and allocates memory on them. It runs on CUDA, NVIDIA's interface to its
// GPUs, or on a simulator where there is no GPU.
//
//	platform, err := gpu.Open(gpu.Auto())
//	...
//	defer platform.Close()
//	x, err := gpu.Alloc[float32](platform.Devices()[0], 1024)
//
// A [Platform] owns its devices and everything that is made on them. A device cannot read Go's memory, so its data lives in a
// [Buffer]. A [Kernel] is a function that a device calls many times at once; package kernel shows how to write one in Go. A
// [Stream] is a queue of work that a device runs in order. Most programs need no streams of their own: they describe their work
// with package graph, and run it with package sched.
//
// Any goroutine may call anything, without locking its thread. For programs that also call CUDA themselves, each call leaves
// the thread's current CUDA context as it found it.
//
// The manual's page docs/devices.md has more, and docs/glossary.md defines the terms.
package gpu

import (
	"errors"
	"fmt"
	"os"

	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

// Errors to test for with errors.Is.
var (
	// ErrClosed reports the use of something that has been closed or freed, or whose platform has.
	ErrClosed = core.ErrClosed
	// ErrDeviceLost reports a fault, such as an illegal address in a kernel. The device stays unusable.
	ErrDeviceLost = driver.ErrDeviceLost
	// ErrOutOfMemory reports a failed allocation. The device stays usable.
	ErrOutOfMemory = driver.ErrOutOfMemory
	// ErrNoGPU reports that opening CUDA failed because the machine has no NVIDIA driver or no device, or the program was
	// built without CUDA. A driver that is present but broken gives another error.
	ErrNoGPU = driver.ErrNoGPU
	// ErrKernelPanic reports a panic in a kernel that is written in Go. The device stays usable.
	ErrKernelPanic = gokernel.ErrPanic
)

// Error is a failed call to the CUDA driver, or to the simulator in its place. Get it with errors.As. Its
// fields are:
//
//	Call   string // such as "cuLaunchKernel"
//	Code   int    // the CUresult
//	Name   string // such as "CUDA_ERROR_INVALID_VALUE"
//	Detail string // what is known of the cause; may be empty
type Error = driver.Error

// Backend is what a platform runs on: [Auto], cudart.New or sim.New. It has no other implementations.
type Backend interface{ driver.Backend }

// Auto takes CUDA where there is a driver and a device, and else the simulator. A driver that is present but
// broken is an error. The environment variable BRAID_BACKEND decides instead if it is set: to cuda, to sim,
// or to interpret for the simulator with sim.Interpret(true).
func Auto() Backend { return driver.NewOpener(openAuto) }

func openAuto() (driver.Platform, error) {
	switch choice := os.Getenv("BRAID_BACKEND"); choice {
	case "cuda":
		return driver.Open(cudart.New())
	case "sim":
		return driver.Open(sim.New())
	case "interpret":
		return driver.Open(sim.New(sim.Interpret(true)))
	case "":
		p, err := driver.Open(cudart.New())
		if errors.Is(err, driver.ErrNoGPU) {
			return driver.Open(sim.New())
		}
		return p, err
	default:
		return nil, fmt.Errorf("BRAID_BACKEND is %q: set it to cuda, sim or interpret, or unset it", choice)
	}
}

// Platform is an opened back end. It owns its devices and everything made on them.
type Platform core.Platform

// Open opens a back end. A device costs nothing until it is first used.
func Open(b Backend) (*Platform, error) {
	if b == nil {
		return nil, errors.New("gpu.Open: the back end is nil: pass gpu.Auto(), cudart.New() or sim.New()")
	}
	p, err := core.Open(b)
	if err != nil {
		return nil, fmt.Errorf("gpu.Open: %w", err)
	}
	return (*Platform)(p), nil
}

func (p *Platform) core() *core.Platform { return (*core.Platform)(p) }

// Close closes the platform's schedulers, waits for all work on its streams, and releases every buffer,
// stream, event and kernel. Later calls return the same result.
func (p *Platform) Close() error {
	if p == nil {
		return nil
	}
	return p.core().Close()
}

// Devices returns the devices in the order of their IDs. It is never empty.
func (p *Platform) Devices() []*Device {
	devices := make([]*Device, p.NumDevices())
	for i, d := range p.core().Devices() {
		devices[i] = (*Device)(d)
	}
	return devices
}

// NumDevices returns the number of devices.
func (p *Platform) NumDevices() int { return len(p.core().Devices()) }

// Device returns the device with the given ID.
func (p *Platform) Device(id int) (*Device, error) {
	if id < 0 || id >= p.NumDevices() {
		return nil, fmt.Errorf("there is no device %d: the IDs go from 0 to %d", id, p.NumDevices()-1)
	}
	return (*Device)(p.core().Devices()[id]), nil
}

// Current returns the device that is current on the calling thread, as one is inside [Device.Do] and a
// graph.GPU task. It returns nil if there is none.
func (p *Platform) Current() (*Device, error) {
	d, err := p.core().Current()
	return (*Device)(d), err
}

// Preload compiles and loads kernels on every device. See [Device.Preload].
func (p *Platform) Preload(kernels ...*Kernel) error {
	for _, d := range p.Devices() {
		if err := d.Preload(kernels...); err != nil {
			return err
		}
	}
	return nil
}
