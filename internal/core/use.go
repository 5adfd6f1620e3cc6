package core

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

var errNilBuffer = errors.New("the buffer is nil")

// Access is a buffer or a Use.
type Access interface{ use() Use }

// Use is a range of a buffer or of a Go slice, and how it is used. The zero Use stands for a nil buffer.
type Use struct {
	view  *view
	slice unsafe.Pointer
	bytes int
	mode  driver.Mode
	isMem bool
}

func (u Use) use() Use { return u }

// UseOf unpacks an Access.
func UseOf(a Access) Use {
	if v := reflect.ValueOf(a); a == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Use{}
	}
	if u := a.use(); u.isMem || u.view != nil && u.view.alloc != nil {
		return u
	}
	return Use{}
}

// Mem returns the use of a Go slice.
func Mem[T any](s []T) Use {
	var elem T
	return Use{slice: unsafe.Pointer(unsafe.SliceData(s)), bytes: len(s) * int(unsafe.Sizeof(elem)), isMem: true}
}

// BytesOf views a pointer-free value as bytes.
func BytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Err is not nil for a nil buffer.
func (u Use) Err() error {
	if u.view == nil && !u.isMem {
		return errNilBuffer
	}
	return nil
}

// As returns u with another mode.
func (u Use) As(mode driver.Mode) Use {
	u.mode = mode
	return u
}

// Mode returns how the memory is used.
func (u Use) Mode() driver.Mode { return u.mode }

// Bytes returns the length of the range.
func (u Use) Bytes() int { return u.bytes }

// Addr returns the start of the range. Buffers and slices share one address space.
func (u Use) Addr() driver.Ptr {
	if u.view == nil {
		return driver.Ptr(u.slice)
	}
	return u.view.alloc.memory.Addr + driver.Ptr(u.view.offset)
}

// Slice returns the bytes of a Go slice.
func (u Use) Slice() []byte { return unsafe.Slice((*byte)(u.slice), u.bytes) }

// Allocation returns the buffer's allocation, or nil for a Go slice.
func (u Use) Allocation() *Allocation {
	if u.view == nil {
		return nil
	}
	return u.view.alloc
}
