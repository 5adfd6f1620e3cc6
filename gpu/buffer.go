package gpu

import (
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// Buffer is an array of T that a device can reach. Its contents start undefined.
//
// It is freed by Free, by its platform's Close, or once it and its views are unreachable. A buffer whose
// Data has been called is exempt from the last, since the collector cannot see that slice.
type Buffer[T any] core.Buffer[T]

// Alloc allocates n elements of device memory. T must have no pointers in it. Alloc does not wait for
// running kernels, and every stream may use the buffer at once.
func Alloc[T any](d *Device, n int) (*Buffer[T], error) { return alloc[T](d, driver.DeviceMemory, n) }

// AllocHost allocates n elements of pinned host memory, which the host and every device can reach, and which
// devices copy at full speed. Pinning is slow, so freed buffers are kept for reuse.
func AllocHost[T any](d *Device, n int) (*Buffer[T], error) {
	return alloc[T](d, driver.PinnedMemory, n)
}

// AllocManaged allocates n elements of managed memory, which moves between the host and the devices as they
// touch it. A buffer may be no larger than the device's memory.
//
// On a device without concurrent managed access, as under WSL2 and on Jetson, the memory is pinned on the host instead.
func AllocManaged[T any](d *Device, n int) (*Buffer[T], error) {
	return alloc[T](d, driver.ManagedMemory, n)
}

func alloc[T any](d *Device, kind driver.MemoryKind, n int) (*Buffer[T], error) {
	b, err := core.Alloc[T](d.core(), kind, n)
	return (*Buffer[T])(b), err
}

// WrapBuffer views n elements at ptr, in device, pinned or managed memory that other CUDA code allocated.
// It checks that they lie within one allocation. Free ends the view, and leaves the memory to its owner,
// who must keep it until the work that uses the buffer has ended.
func WrapBuffer[T any](d *Device, ptr uintptr, n int) (*Buffer[T], error) {
	b, err := core.Wrap[T](d.core(), driver.Ptr(ptr), n)
	return (*Buffer[T])(b), err
}

func (b *Buffer[T]) core() *core.Buffer[T] { return (*core.Buffer[T])(b) }

// Len returns the number of elements.
func (b *Buffer[T]) Len() int { return b.core().Len() }

// Device returns the device that the buffer was allocated for.
func (b *Buffer[T]) Device() *Device { return (*Device)(core.Home([]core.Use{core.UseOf(b)})) }

// Ptr returns the address of the first element, for other CUDA code. It is valid until the buffer is freed.
func (b *Buffer[T]) Ptr() uintptr { return uintptr(core.UseOf(b).Addr()) }

// Slice returns a view of the elements from lo up to but not including hi. Like slicing, it panics if they
// are out of range.
func (b *Buffer[T]) Slice(lo, hi int) *Buffer[T] { return (*Buffer[T])(b.core().Slice(lo, hi)) }

// Data returns the elements of a pinned or managed buffer. The slice is invalid once the buffer is freed.
// Data panics on device memory, and on memory that has been released.
func (b *Buffer[T]) Data() []T { return b.core().Data() }

// Free releases the buffer once the runs submitted so far that use it, and the work that Braid has enqueued
// on it, have ended. It does not wait for that. Later uses fail with ErrClosed. Freeing twice does nothing,
// and freeing a view is an error.
func (b *Buffer[T]) Free() error { return b.core().Free() }

// Access is memory that a task uses, and how. A bare *Buffer is one, and counts as InOut. It has no
// implementations outside this package.
//
// Two uses conflict when their ranges overlap and one of them writes, unless both are Atomic.
type Access interface{ core.Access }

// Array is a *Buffer[T] or a *graph.Scratch[T]. It has no other implementations.
type Array[T any] interface{ core.Array[T] }

// In declares that a is only read.
func In(a Access) Access { return core.UseOf(a).As(driver.In) }

// Out declares that a is written, and that its old contents are not read.
func Out(a Access) Access { return core.UseOf(a).As(driver.Out) }

// InOut declares that a is read and written.
func InOut(a Access) Access { return core.UseOf(a).As(driver.InOut) }

// Atomic declares that a is changed only by atomic operations, so other Atomic uses may run at the same time.
func Atomic(a Access) Access { return core.UseOf(a).As(driver.Atomic) }

// Mem declares the use of a Go slice by a host task. On its own it counts as InOut.
func Mem[T any](s []T) Access { return core.Mem(s) }
