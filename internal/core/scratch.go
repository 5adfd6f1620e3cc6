package core

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

// Scratch is device memory that each run sizes.
type Scratch[T any] struct {
	typed[T]
	scratch
}

// scratch has no exported methods, since the public Scratch would get them.
type scratch struct{ key *ScratchKey }

// ScratchKey identifies a Scratch by its address.
type ScratchKey struct {
	device *Device
	elem   reflect.Type
}

// Device returns the device that the memory is on.
func (k *ScratchKey) Device() *Device { return k.device }

func (s *scratch) use() Use {
	if s.key == nil {
		return Use{}
	}
	return Use{slice: unsafe.Pointer(s.key), bytes: 1, useTraits: useTraits{isScratch: true}}
}

// Scratch returns the scratch memory that u declares or lies in, or nil.
func (u Use) Scratch() *ScratchKey {
	switch {
	case u.isScratch:
		return (*ScratchKey)(u.slice)
	case u.view != nil:
		return u.view.alloc.scratch
	}
	return nil
}

// ScratchScope gives a task the scratch memory of its run. It is a value of the task's context.
type ScratchScope interface {
	// Alloc replaces the memory that the key stands for.
	Alloc(key *ScratchKey, bytes int) (*Allocation, error)
	Current(key *ScratchKey) (*Allocation, error)
}

// ScratchScopeKey finds a ScratchScope in a context.
type ScratchScopeKey struct{}

// ErrScratchUndeclared is the error of reaching for scratch memory from anywhere but a task that may use it.
var ErrScratchUndeclared = errors.New("scratch memory is only for a Late or GPU task that declares it with Uses, while its function runs")

// NewScratch returns scratch memory on d.
func NewScratch[T any](d *Device) *Scratch[T] {
	return &Scratch[T]{scratch: scratch{&ScratchKey{d, reflect.TypeFor[T]()}}}
}

func scratchScopeOf(ctx context.Context) (ScratchScope, error) {
	if scope, ok := ctx.Value(ScratchScopeKey{}).(ScratchScope); ok {
		return scope, nil
	}
	return nil, ErrScratchUndeclared
}

// Alloc gives the scratch memory n elements in the run that ctx is of.
func (s *Scratch[T]) Alloc(ctx context.Context, n int) (*Buffer[T], error) {
	if s == nil || s.key == nil {
		return nil, ErrScratchUndeclared
	}
	a, err := s.key.alloc(ctx, n)
	if err != nil {
		return nil, err
	}
	return &Buffer[T]{view: *a.asScratch()}, nil
}

func (k *ScratchKey) alloc(ctx context.Context, n int) (*Allocation, error) {
	scope, err := scratchScopeOf(ctx)
	if err != nil {
		return nil, err
	}
	bytes, err := bufferBytes(k.elem, n)
	if err != nil {
		return nil, err
	}
	a, err := scope.Alloc(k, bytes)
	if err != nil {
		return nil, fmt.Errorf("allocating %d elements of scratch memory (%d bytes): %w", n, bytes, err)
	}
	return a, nil
}

// Buffer returns what Alloc returned last in that run.
func (s *Scratch[T]) Buffer(ctx context.Context) (*Buffer[T], error) {
	if s == nil || s.key == nil {
		return nil, ErrScratchUndeclared
	}
	return Current[T](ctx, s)
}

func (a *Allocation) asScratch() *view {
	return &view{alloc: a, bytes: a.memory.Bytes, elem: a.scratch.elem}
}

// AllocScratch returns device memory for work that follows the stream's work so far. The caller has entered the
// device, and must call FreeAfter or FreeAsync.
func (s *Stream) AllocScratch(key *ScratchKey, bytes int) (a *Allocation, err error) {
	a = &Allocation{device: s.device, scratch: key}
	if bytes > 0 {
		if a.memory, err = s.device.allocOrReclaim(driver.DeviceMemory, bytes, s); err != nil {
			return nil, err
		}
	}
	a.register()
	return a, nil
}

// IsScratch reports whether a is the memory of a Scratch in one run.
func (a *Allocation) IsScratch() bool { return a.scratch != nil }

// FreeAfter frees scratch memory whose last work is that of s so far. The caller has entered the device.
func (a *Allocation) FreeAfter(c driver.Calls, s *Stream) {
	d, m := a.device, a.memory
	if _, last := a.refs.Close(); !last || m.Stalls || m.Bytes == 0 || a.leftItsRun() || d.Check(c.FreeOn(s.handle, m)) != nil {
		a.usedOn(s)
		if last {
			_ = a.releaseAfterStreams() // a release fails no task
		}
		return
	}
	d.resources.remove(a)
	a.account(-1)
	d.trimLater(m.Bytes)
}

// leftItsRun reports whether a closure gave work on the memory to a stream that is not its scheduler's.
func (a *Allocation) leftItsRun() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.streams {
		if !s.options.RuntimeOwned {
			return true
		}
	}
	return false
}

// FreeAsync frees scratch memory whose run has ended. It never blocks.
func (a *Allocation) FreeAsync() {
	if a.Hold() == nil {
		a.refs.Close()
		a.Drop()
	}
}
