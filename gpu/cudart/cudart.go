// Package cudart is Braid's CUDA back end.
//
// It loads the NVIDIA driver (libcuda.so.1, CUDA 12.0 or later) when a platform is opened, so building
// needs neither cgo nor a toolkit. It works in each device's primary context: its streams, events and
// pointers are the CUDA runtime's own. NVRTC is loaded only to compile a kernel's Source.
//
// CUDA is built for Linux on amd64 and arm64. Elsewhere, and with the build tag nocuda, opening it fails.
package cudart

import "github.com/braid/braid/internal/driver"

type opener = driver.Opener

// Backend is the CUDA back end. Pass it to gpu.Open.
type Backend struct{ opener }

// New returns the CUDA back end. Unlike gpu.Auto it never falls back to the simulator.
func New() *Backend { return &Backend{driver.NewOpener(open)} }
