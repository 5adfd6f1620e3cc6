package cublas

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
)

// function is the name of one of cuBLAS's.
type function string

const (
	create         function = "cublasCreate_v2"
	destroy        function = "cublasDestroy_v2"
	setStream      function = "cublasSetStream_v2"
	setWorkspace   function = "cublasSetWorkspace_v2"
	setPointerMode function = "cublasSetPointerMode_v2"
	setMathMode    function = "cublasSetMathMode"
	gemmBatchedEx  function = "cublasGemmStridedBatchedEx"
	gemmEx         function = "cublasGemmEx"
	ssyrk          function = "cublasSsyrk_v2"
	dsyrk          function = "cublasDsyrk_v2"
	strsm          function = "cublasStrsm_v2"
	dtrsm          function = "cublasDtrsm_v2"
	sdot           function = "cublasSdot_v2"
	ddot           function = "cublasDdot_v2"
)

var loadFunctions = sync.OnceValues(func() (map[function]cudart.Func, error) {
	var names []string
	for _, version := range cudart.ToolkitVersions() {
		names = append(names, fmt.Sprint("libcublas.so.", version))
	}
	library, err := cudart.OpenLibrary(names...)
	if err != nil {
		return nil, fmt.Errorf("no cuBLAS that suits the driver and the GPUs is installed: %w", err)
	}
	all := map[function]cudart.Func{}
	for _, f := range []function{create, destroy, setStream, setWorkspace, setPointerMode, setMathMode, gemmEx, gemmBatchedEx, ssyrk, dsyrk, strsm, dtrsm, sdot, ddot} {
		if all[f], err = library.Func(string(f)); err != nil {
			return nil, fmt.Errorf("cuBLAS lacks the function %s: %w", f, err)
		}
	}
	return all, nil
})

// handle is a cublasHandle_t. Making one is slow and destroying one waits for the device, so all streams of a device
// share one. It gets a stream and that stream's own workspace before each call, so work that overlaps shares neither.
type handle struct {
	device    *gpu.Device
	functions map[function]cudart.Func
	users     int // under handles.mu

	mu      sync.Mutex // held from setting the stream until the call has returned
	address uintptr
}

// handles has those that some stream uses.
var handles struct {
	mu       sync.Mutex // guards byDevice
	byDevice map[*gpu.Device]*handle
}

// workspaceBytes returns what NVIDIA recommends for a device.
func workspaceBytes(d *gpu.Device) (int, error) {
	props, err := d.Properties()
	return either(props.Major >= 9, 32<<20, 4<<20), err
}

// perStream is what cuBLAS needs on one stream.
type perStream struct {
	handle    *handle
	workspace *gpu.Buffer[byte]
}

var streams = gpu.NewStreamLocal(func(s *gpu.Stream) (perStream, error) {
	bytes, err := workspaceBytes(s.Device())
	if err != nil {
		return perStream{}, err
	}
	h, err := acquire(s.Device())
	if err != nil {
		return perStream{}, err
	}
	workspace, err := gpu.Alloc[byte](s.Device(), bytes)
	if err != nil {
		return perStream{}, errors.Join(fmt.Errorf("cuBLAS's workspace: %w", err), h.release())
	}
	return perStream{h, workspace}, nil
}, func(p perStream) error { return errors.Join(p.handle.release(), p.workspace.Free()) })

// withHandle calls fn with a handle that enqueues on s.
func withHandle(s *gpu.Stream, fn func(*handle) error) error {
	return streams.With(s, func(p perStream) error {
		h := p.handle
		h.mu.Lock()
		defer h.mu.Unlock()
		if err := h.call(setStream, s.Handle()); err != nil {
			return err
		}
		if err := h.call(setWorkspace, p.workspace.Ptr(), uintptr(p.workspace.Len())); err != nil {
			return err
		}
		return fn(h)
	})
}

// acquire is called with d current.
func acquire(d *gpu.Device) (*handle, error) {
	functions, err := loadFunctions()
	if err != nil {
		return nil, err
	}
	handles.mu.Lock()
	defer handles.mu.Unlock()
	h := handles.byDevice[d]
	if h == nil {
		h = &handle{device: d, functions: functions}
		if err := h.explain(create, functions[create].Call(uintptr(unsafe.Pointer(&h.address)))); err != nil {
			return nil, err
		}
		// cuBLAS would else keep partial sums in 16 bits, if the result has that many.
		if err := h.call(setMathMode, fullReduction); err != nil {
			return nil, errors.Join(err, h.call(destroy))
		}
		if handles.byDevice == nil {
			handles.byDevice = map[*gpu.Device]*handle{}
		}
		handles.byDevice[d] = h
	}
	h.users++
	return h, nil
}

func (h *handle) release() error {
	handles.mu.Lock()
	h.users--
	last := h.users == 0
	if last {
		delete(handles.byDevice, h.device)
	}
	handles.mu.Unlock()
	if !last {
		return nil
	}
	return h.call(destroy)
}

// call passes the handle and then args.
//
//go:uintptrescapes
func (h *handle) call(f function, args ...uintptr) error {
	return h.explain(f, h.functions[f].Call(append([]uintptr{h.address}, args...)...))
}

var statusTexts = map[int]string{
	statusNotInitialized:  "cuBLAS did not start: it may be newer than the driver, or short of memory",
	statusInvalidValue:    "an argument is invalid",
	statusArchMismatch:    "this cuBLAS does not support the device",
	statusExecutionFailed: "a kernel could not be launched",
	statusInternalError:   "an internal error",
	statusNotSupported:    "the operation is not supported",
}

func (h *handle) explain(f function, status int) error {
	if status == 0 {
		return nil
	}
	if err := h.device.Err(); err != nil {
		return err // cuBLAS has no status of its own for a fault
	}
	if status == statusAllocFailed {
		return fmt.Errorf("%s: %w", f, gpu.ErrOutOfMemory)
	}
	return fmt.Errorf("%s failed with status %d: %s", f, status, statusTexts[status])
}
