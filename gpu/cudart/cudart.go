// Package cudart runs Braid on real GPUs, through CUDA, NVIDIA's interface to them. Unlike gpu.Auto, it never falls back to the
// simulator, so servers should use it:
//
//	platform, err := gpu.Open(cudart.New()) // gpu.ErrNoGPU if there is no driver or no GPU
//
// It loads the NVIDIA driver (libcuda.so.1, for CUDA 12.0 or later) when a platform is opened, so building needs neither cgo nor
// NVIDIA's toolkit. It loads NVRTC, the toolkit's compiler library, only for a kernel that is given as CUDA C++ Source.
//
// It works in each device's primary context, which the CUDA runtime API uses too. So its streams, events and pointers can be
// passed to other CUDA code: see the manual's page docs/interop.md.
//
// CUDA support is built for Linux on amd64 and arm64. Elsewhere, and with the build tag nocuda, opening it fails.
package cudart

import "github.com/braid/braid/internal/driver"

type (
	opener  = driver.Opener
	toolkit = driver.Toolkit
)

// Backend is the CUDA back end. Pass it to gpu.Open.
type Backend struct {
	opener
	toolkit
}

// New returns the CUDA back end. Unlike gpu.Auto it never falls back to the simulator.
func New() *Backend { return &Backend{driver.NewOpener(open), driver.NewToolkit(newPTXCompiler)} }

// Library is a shared library, such as one of the CUDA toolkit's. With it a package binds that library at run time,
// without cgo, as package cublas does. It is never unloaded.
type Library struct{ handle uintptr }

// ToolkitVersions returns the major versions of CUDA, such as 13 and 12, whose libraries work with this machine's driver and
// all its GPUs. The newest is first. Use it to choose the names for OpenLibrary.
func ToolkitVersions() []int { return toolkitVersions() }

// OpenLibrary loads one of names. It looks under CUDA_HOME and CUDA_PATH, then on the library path, and then under
// CONDA_PREFIX, /usr/local/cuda and the numbered folders beside that. In each place it tries the names in order.
func OpenLibrary(names ...string) (*Library, error) {
	handle, err := openToolkitLibrary(names...)
	if err != nil {
		return nil, err
	}
	return &Library{handle}, nil
}

// Func finds a function that takes only integers and pointers, and returns an int or an enum.
func (l *Library) Func(name string) (Func, error) {
	address, err := dlsym(l.handle, name)
	return Func{address}, err
}

// Func is a C function of a [Library].
type Func struct{ address uintptr }

// Call calls the function with up to 32 arguments. Convert a Go pointer with uintptr(unsafe.Pointer(p)) in the
// argument list itself, which keeps its target in place until Call returns.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) int { return jumpWide(f.address, args...) }
