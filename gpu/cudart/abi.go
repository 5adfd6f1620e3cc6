//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import "unsafe"

// Constants of cuda.h.
const (
	streamNonBlocking = 1

	eventBlockingSync  = 1
	eventDisableTiming = 2
	eventInterprocess  = 4

	hostAllocPortable  = 1
	hostAllocDeviceMap = 2
	memAttachGlobal    = 1

	memoryTypeHost    = 1
	memoryTypeUnified = 4

	allocationTypePinned = 1
	locationTypeDevice   = 1
	accessReadWrite      = 3

	poolReleaseThreshold = 4
	poolReservedCurrent  = 5
	poolUsedCurrent      = 7

	pointerMemoryType    = 2
	pointerIsManaged     = 8
	pointerDeviceOrdinal = 9
	pointerRangeStart    = 11
	pointerRangeSize     = 12

	rangeLastPrefetch = 4

	jitErrorLog     = 5
	jitErrorLogSize = 6

	funcMaxDynamicShared = 8
)

// memLocation is CUmemLocation.
type memLocation struct{ kind, id int32 }

// poolProps is CUmemPoolProps.
type poolProps struct {
	allocType int32
	_         int32
	location  memLocation
	_         [72]byte
}

// accessDesc is CUmemAccessDesc.
type accessDesc struct {
	location memLocation
	flags    int32
}

// kernelNodeParams is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNodeParams struct {
	fn          uintptr
	grid, block [3]uint32
	shared      uint32
	params      *unsafe.Pointer
	_           [3]uintptr
}

// memsetNodeParams is CUDA_MEMSET_NODE_PARAMS.
type memsetNodeParams struct {
	dst           uintptr
	_             uintptr
	value         uint32
	elementSize   uint32
	width, height uintptr
}

// copyEnd is the source's or the destination's half of CUDA_MEMCPY3D.
type copyEnd struct {
	_          [4]uintptr
	memoryType uint32
	_          uintptr
	device     uintptr
	_          [4]uintptr
}

// copyNodeParams is CUDA_MEMCPY3D.
type copyNodeParams struct {
	src, dst             copyEnd
	width, height, depth uintptr
}
