package algo

import (
	"unsafe"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
)

// Number is the constraint of integers and floats of 32 and 64 bits.
type Number interface {
	~int32 | ~int64 | ~int | ~uint32 | ~uint64 | ~uint | ~float32 | ~float64
}

// word is the bits of an element. Kernels that only move or compare elements take words, so types of one size share them.
type word interface{ uint32 | uint64 }

// summand is what kernels add. Signed integers are added as words, which gives the same bits.
type summand interface{ word | float32 | float64 }

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

func isWide[T any]() bool { return sizeOf[T]() == 8 }

func isFloat[T Number]() bool { return T(1)/2 != 0 }

func isSigned[T Number]() bool { return T(0)-1 < 0 }

// as views a buffer's elements as another type of their size.
func as[To, From any](b *gpu.Buffer[From]) *gpu.Buffer[To] {
	return (*gpu.Buffer[To])(core.Reinterpret[To]((*core.Buffer[From])(b)))
}

// wordOf returns the bits of v, which has the size of a W.
func wordOf[W word, T Number](v T) W { return *(*W)(unsafe.Pointer(&v)) }

// bySummand returns the argument for the summand that a T is added as.
func bySummand[T Number, F any](asUint32, asUint64, asFloat32, asFloat64 F) F {
	switch {
	case isFloat[T]() && isWide[T]():
		return asFloat64
	case isFloat[T]():
		return asFloat32
	case isWide[T]():
		return asUint64
	}
	return asUint32
}

// byWord returns the argument for the word of a T's size.
func byWord[T, F any](asUint32, asUint64 F) F {
	if isWide[T]() {
		return asUint64
	}
	return asUint32
}
