package driver

import (
	"errors"
	"fmt"
)

// Errors that callers test for.
var (
	ErrDeviceLost  = errors.New("device lost")
	ErrOutOfMemory = errors.New("out of memory")
	// ErrNoGPU marks a machine without a driver or without a device, as opposed to a broken one.
	ErrNoGPU = errors.New("no GPU")

	errZeroBackend = errors.New("the back end is a zero value: make it with its package's New")
)

// Error is a failed call to the CUDA driver, or to the simulator in its place.
type Error struct {
	Call   string // such as "cuLaunchKernel"
	Code   int    // the CUresult
	Name   string // such as "CUDA_ERROR_INVALID_VALUE"
	Detail string // what is known of the cause; may be empty
}

// Error returns the call, the name, the code and the detail.
func (e *Error) Error() string {
	msg := fmt.Sprintf("%s: %s (%d)", e.Call, e.Name, e.Code)
	if e.Detail != "" {
		msg += ": " + e.Detail
	}
	return msg
}

// Is matches ErrOutOfMemory, and ErrDeviceLost for the codes that a context never recovers from.
func (e *Error) Is(target error) bool {
	switch e.Code {
	case CodeOutOfMemory:
		return target == ErrOutOfMemory
	case codeECC, codeNVLink, codeContained, CodeIllegalAddress, codeLaunchTimeout, codeContextDestroyed, codeAssert,
		codeHardwareStack, codeIllegalInstruction, codeMisalignedAddress, codeInvalidAddressSpace, codeInvalidPC,
		CodeLaunchFailed, codeTensorMemoryLeak, codeMPSTerminated, codeExternalDevice:
		return target == ErrDeviceLost
	}
	return false
}

// MayLast reports whether err has a code that a context sometimes recovers from, and sometimes not.
func MayLast(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Code == CodeUnknown || e.Code == codeMPSFailure)
}
