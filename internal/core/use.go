package core

import (
	"errors"
	"reflect"
	"slices"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

var errNilBuffer = errors.New("the buffer is nil")

// Access is a buffer or a Use.
type Access interface{ use() Use }

// Use is a range of a buffer or of a Go slice, or scratch memory, and how it is used. The zero Use stands for a nil buffer.
type Use struct {
	view  *view
	slice unsafe.Pointer
	bytes int
	useTraits
}

// useTraits is a struct of its own because the compiler keeps a struct in registers only if it has four fields at most.
type useTraits struct {
	mode  driver.Mode
	isMem bool
	// isScratch is set if slice points to a ScratchKey, whose first byte stands for the memory.
	isScratch bool
	// isVariable is set if the memory is a Go variable that a task follows, and that no device reads.
	isVariable bool
}

func (u Use) use() Use { return u }

// UseOf unpacks an Access.
func UseOf(a Access) Use {
	if IsNil(a) {
		return Use{}
	}
	if u := a.use(); u.isMem || u.isScratch || u.view != nil && u.view.alloc != nil {
		return u
	}
	return Use{}
}

// IsNil reports whether v is nil, or holds a nil pointer.
func IsNil(v any) bool {
	r := reflect.ValueOf(v)
	return v == nil || r.Kind() == reflect.Pointer && r.IsNil()
}

// Mem returns the use of a Go slice.
func Mem[T any](s []T) Use {
	var elem T
	return Use{slice: unsafe.Pointer(unsafe.SliceData(s)), bytes: len(s) * int(unsafe.Sizeof(elem)), useTraits: useTraits{isMem: true}}
}

// MemOf returns the use of one Go value.
func MemOf[T any](v *T) Use { return Mem(unsafe.Slice(v, 1)) }

// BytesOf views a pointer-free value as bytes.
func BytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Err is not nil for a nil buffer.
func (u Use) Err() error {
	if u.view == nil && !u.isMem && !u.isScratch {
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

// Len returns the number of elements in a buffer. Its errors go on from the name of an argument.
func (u Use) Len() (int, error) {
	switch {
	case u.isMem:
		return 0, errors.New("is Go memory, which a kernel cannot reach: upload it to a buffer")
	case u.isScratch:
		return 0, errors.New("is a Scratch, which only a task of a graph can take: in a GPU task, pass the buffer that it has in that run")
	case u.view == nil:
		return 0, errors.New("is a nil buffer")
	}
	return u.bytes / int(u.view.elem.Size()), nil
}

// Elem returns the type of a buffer's elements.
func (u Use) Elem() reflect.Type { return u.view.elem }

// Addr returns the start of the range. Buffers and slices share one address space.
func (u Use) Addr() driver.Ptr {
	if u.view == nil {
		return driver.Ptr(u.slice)
	}
	return u.view.alloc.memory.Addr + driver.Ptr(u.view.offset)
}

// IsSlice reports whether u is a Go slice.
func (u Use) IsSlice() bool { return u.isMem }

// Writes reports whether u may change the memory in any way but atomically.
func (u Use) Writes() bool { return u.mode == driver.InOut || u.mode == driver.Out }

// Overlaps reports whether two uses share a byte.
func (u Use) Overlaps(other Use) bool {
	return max(u.Addr(), other.Addr()) < min(u.Addr()+driver.Ptr(u.bytes), other.Addr()+driver.Ptr(other.bytes))
}

// Within reports whether declared covers all of u, in modes that allow u's.
func (u Use) Within(declared []Use) bool {
	allows := func(d Use) bool { return d.Writes() || d.mode == u.mode }
	if key := u.Scratch(); key != nil {
		return slices.ContainsFunc(declared, func(d Use) bool { return d.isScratch && d.Scratch() == key && allows(d) })
	}
	for at, end := u.Addr(), u.Addr()+driver.Ptr(u.bytes); at < end; {
		i := slices.IndexFunc(declared, func(d Use) bool { return d.Addr() <= at && at < d.Addr()+driver.Ptr(d.bytes) && allows(d) })
		if i < 0 {
			return false
		}
		at = declared[i].Addr() + driver.Ptr(declared[i].bytes)
	}
	return true
}

// Covers reports whether all of other lies within u, whatever their modes.
func (u Use) Covers(other Use) bool {
	return other.Allocation() == u.Allocation() && other.Within([]Use{u.As(driver.InOut)})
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
