package core

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

// Buffer is a typed range of an allocation.
type Buffer[T any] struct {
	typed[T]
	view
}

// view has no exported methods, since the public Buffer would get them.
type view struct {
	alloc         *Allocation
	offset, bytes int
	elem          reflect.Type
	// whole is the buffer that was allocated, if this is a slice of it. It keeps that from being collected.
	whole *view
}

func (v *view) use() Use { return Use{view: v, bytes: v.bytes} }

// Alloc allocates n elements.
func Alloc[T any](d *Device, kind driver.MemoryKind, n int) (*Buffer[T], error) {
	bytes, err := bufferBytes(reflect.TypeFor[T](), n)
	if err != nil {
		return nil, err
	}
	a, err := d.allocate(kind, bytes)
	if err != nil {
		return nil, fmt.Errorf("allocating %d elements of %v (%d bytes): %w", n, reflect.TypeFor[T](), bytes, err)
	}
	return newBuffer[T](a, bytes), nil
}

// Wrap views n elements of memory that somebody else owns.
func Wrap[T any](d *Device, ptr driver.Ptr, n int) (*Buffer[T], error) {
	bytes, err := bufferBytes(reflect.TypeFor[T](), n)
	if err != nil {
		return nil, err
	}
	if t := reflect.TypeFor[T](); int(ptr)%t.Align() != 0 {
		return nil, fmt.Errorf("the address %#x is not aligned for %v", ptr, t)
	}
	a, err := d.adopt(ptr, bytes)
	if err != nil {
		return nil, err
	}
	return newBuffer[T](a, bytes), nil
}

func newBuffer[T any](a *Allocation, bytes int) *Buffer[T] {
	b := &Buffer[T]{view: view{alloc: a, bytes: bytes, elem: reflect.TypeFor[T]()}}
	runtime.AddCleanup(b, (*Allocation).collected, a)
	return b
}

func bufferBytes(t reflect.Type, n int) (int, error) {
	size := int(t.Size())
	switch {
	case hasKind(t, isPointerLike):
		return 0, fmt.Errorf("a buffer cannot hold %v, which has pointers in it: use numbers, and arrays and structs of them", t)
	case size == 0:
		return 0, fmt.Errorf("a buffer cannot hold %v, which has size zero", t)
	case n < 0:
		return 0, fmt.Errorf("a buffer cannot have %d elements", n)
	case n > math.MaxInt/2/size:
		return 0, fmt.Errorf("%d elements of %v: %w", n, t, driver.ErrOutOfMemory)
	}
	return n * size, nil
}

// hasKind reports whether t or any part of it is of a kind that match accepts.
func hasKind(t reflect.Type, match func(reflect.Kind) bool) bool {
	switch t.Kind() {
	case reflect.Array:
		return hasKind(t.Elem(), match)
	case reflect.Struct:
		for f := range t.Fields() {
			if hasKind(f.Type, match) {
				return true
			}
		}
		return false
	default:
		return match(t.Kind())
	}
}

// isPointerLike relies on the kinds of booleans and numbers coming first.
func isPointerLike(k reflect.Kind) bool { return k > reflect.Complex128 }

// Len returns the number of elements.
func (b *Buffer[T]) Len() int {
	if b == nil || b.bytes == 0 {
		return 0
	}
	return b.bytes / int(b.elem.Size())
}

// Slice returns a view of the elements from lo up to hi.
func (b *Buffer[T]) Slice(lo, hi int) *Buffer[T] {
	if lo < 0 || hi < lo || hi > b.Len() {
		panic(fmt.Sprintf("gpu: Slice(%d, %d) is out of range for a buffer of %d elements", lo, hi, b.Len()))
	}
	size := int(b.elem.Size())
	v := view{alloc: b.alloc, offset: b.offset + lo*size, bytes: (hi - lo) * size, elem: b.elem, whole: b.whole}
	if v.whole == nil {
		v.whole = &b.view
	}
	return &Buffer[T]{view: v}
}

// Reinterpret returns a view of b's bytes as elements of another type. The caller has checked their size and alignment.
func Reinterpret[To, From any](b *Buffer[From]) *Buffer[To] {
	v := b.Slice(0, b.Len()).view
	v.elem = reflect.TypeFor[To]()
	return &Buffer[To]{view: v}
}

// Data returns the host's view of the elements.
func (b *Buffer[T]) Data() []T {
	a := b.alloc
	if a.memory.Kind == driver.DeviceMemory {
		panic("gpu: Data on device memory, which the host cannot read: download it, or use AllocHost")
	}
	if b.bytes == 0 {
		return nil
	}
	if !a.expose() {
		panic("gpu: Data on a buffer that has been freed")
	}
	defer runtime.KeepAlive(b)
	return unsafe.Slice((*T)(unsafe.Add(a.memory.Host, b.offset)), b.Len())
}

// Free releases the memory once nothing that was submitted or enqueued uses it.
func (b *Buffer[T]) Free() error {
	switch {
	case b == nil || b.alloc == nil:
		return errNilBuffer
	case b.alloc.scratch != nil:
		return errors.New("Free on scratch memory, which its run frees")
	case b.whole != nil:
		return errors.New("Free on a view: free the buffer that it was sliced from")
	}
	return b.alloc.free()
}
