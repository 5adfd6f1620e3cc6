//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/braid/braid/internal/driver"
)

// oldestDriver is CUDA 12.0, in the driver's own numbering.
const oldestDriver = 12000

// library is a loaded and initialised libcuda. It is never unloaded: the driver runs threads of its own.
type library struct {
	version int
	addr    [symbolCount]uintptr
}

// dlopen and dlsym stay on one thread, because the reason for a failure is kept by thread, and purego asks for
// it in a second call.
func dlopen(path string) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func dlsym(handle uintptr, name string) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return purego.Dlsym(handle, name)
}

// isAbsent reports whether dlopen has failed because there is no such library, and not because it lacks one that it needs. The
// first wording is glibc's, and the second musl's.
func isAbsent(path string, err error) bool {
	return strings.Contains(err.Error(), path+": cannot open shared object file: No such file") ||
		strings.HasSuffix(err.Error(), "Error loading shared library "+path+": No such file or directory")
}

func loadLibrary(path string) (*library, error) {
	handle, err := dlopen(path)
	if err != nil {
		if isAbsent(path, err) {
			return nil, fmt.Errorf("%w: the NVIDIA driver (%s) is not installed, or not on the library path", driver.ErrNoGPU, path)
		}
		return nil, fmt.Errorf("the NVIDIA driver is installed but does not load: %w", err)
	}
	l := &library{}
	if err := l.checkVersion(handle); err != nil {
		return nil, err
	}
	if err := l.resolve(handle); err != nil {
		return nil, err
	}
	err = l.pass(cuInit, 0)
	if hasCode(err, driver.CodeNoDevice) {
		return nil, fmt.Errorf("%w: the NVIDIA driver sees no device (check CUDA_VISIBLE_DEVICES): %w", driver.ErrNoGPU, err)
	}
	if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver does not start (check nvidia-smi): %w", err)
	}
	return l, nil
}

func (l *library) checkVersion(handle uintptr) error {
	getVersion, err := dlsym(handle, "cuDriverGetVersion")
	if err != nil {
		return missingSymbol("cuDriverGetVersion")
	}
	var version int32
	switch code := invoke(getVersion, uintptr(unsafe.Pointer(&version))); {
	case code == driver.CodeStubLibrary:
		return fmt.Errorf("libcuda is the toolkit's link-time stub, not the NVIDIA driver: take its stubs folder off LD_LIBRARY_PATH: %w",
			&driver.Error{Call: "cuDriverGetVersion", Code: code, Name: "CUDA_ERROR_STUB_LIBRARY"})
	case code != 0:
		return fmt.Errorf("the NVIDIA driver does not give its version: %w", l.failure("cuDriverGetVersion", code))
	case version < oldestDriver:
		return fmt.Errorf("the NVIDIA driver is too old: it supports CUDA %s, and Braid needs %s (driver 525) or later",
			versionString(int(version)), versionString(oldestDriver))
	}
	l.version = int(version)
	return nil
}

func (l *library) resolve(handle uintptr) error {
	getProc, err := dlsym(handle, "cuGetProcAddress_v2")
	if err != nil {
		return missingSymbol("cuGetProcAddress_v2")
	}
	for i, s := range symbols {
		if s.version <= l.version {
			var status int32
			// A failure leaves the address null, and so may a success.
			invoke(getProc, uintptr(unsafe.Pointer(cString(s.name))), uintptr(unsafe.Pointer(&l.addr[i])),
				uintptr(s.version), 0, uintptr(unsafe.Pointer(&status)))
		}
		if l.addr[i] == 0 && !s.optional {
			return missingSymbol(s.name)
		}
	}
	return nil
}

func missingSymbol(name string) error {
	return fmt.Errorf("the NVIDIA driver lacks the function %s: it is incomplete or damaged, so reinstall it", name)
}

func versionString(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// jumpWide is jump for up to 32 arguments.
func jumpWide(fn uintptr, args ...uintptr) int {
	status, _, _ := purego.SyscallN(fn, args...)
	return int(int32(status))
}

// invoke is jump for arguments that include Go pointers. Each must be converted to uintptr in the argument list
// itself, which moves its target to the heap and keeps it alive.
//
//go:uintptrescapes
func invoke(fn uintptr, args ...uintptr) int { return jump(fn, args...) }

// call calls the driver, and takes Go pointers as invoke does.
//
//go:uintptrescapes
func (l *library) call(s symbol, args ...uintptr) error {
	defer l.restore(l.relax())
	return l.pass(s, args...)
}

var captureModes = sync.Pool{New: func() any { return new(int32) }}

// relax lets this thread query, wait and allocate while another library captures a graph in CUDA's global mode.
// Otherwise those calls would fail, and end that capture.
func (l *library) relax() (previous *int32) {
	mode := captureModes.Get().(*int32)
	*mode = captureRelaxed
	runtime.LockOSThread()
	jump(l.addr[cuThreadExchangeStreamCaptureMode], uintptr(unsafe.Pointer(mode)))
	return mode
}

func (l *library) restore(previous *int32) {
	jump(l.addr[cuThreadExchangeStreamCaptureMode], uintptr(unsafe.Pointer(previous)))
	runtime.UnlockOSThread()
	captureModes.Put(previous)
}

// pass is call for enqueueing: it neither allocates nor relaxes, and the caller keeps the arguments alive.
func (l *library) pass(s symbol, args ...uintptr) error {
	if l.addr[s] == 0 {
		return fmt.Errorf("this NVIDIA driver has no %s: %w", symbols[s].name, errors.ErrUnsupported)
	}
	if code := jump(l.addr[s], args...); code != 0 {
		return l.failure(symbols[s].name, code)
	}
	return nil
}

// ready calls a query function, for which "not ready" is an answer and no error.
func (l *library) ready(s symbol, handle uintptr) (bool, error) {
	defer l.restore(l.relax())
	switch code := jump(l.addr[s], handle); code {
	case 0:
		return true, nil
	case driver.CodeNotReady:
		return false, nil
	default:
		return false, l.failure(symbols[s].name, code)
	}
}

func (l *library) failure(call string, code int) *driver.Error {
	describe := func(s symbol, unknown string) string {
		var text *byte
		if l.addr[s] == 0 || invoke(l.addr[s], uintptr(code), uintptr(unsafe.Pointer(&text))) != 0 {
			return unknown
		}
		return unix.BytePtrToString(text)
	}
	return &driver.Error{Call: call, Code: code, Name: describe(cuGetErrorName, "CUDA_ERROR"), Detail: describe(cuGetErrorString, "")}
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*driver.Error](err)
	return ok && e.Code == code
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }
