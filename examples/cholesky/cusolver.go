package main

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/graph"
)

// cusolver is NVIDIA's own factorisation, to compare with.
type cusolver struct{ create, destroy, setStream, size, potrf cudart.Func }

func loadCusolver() (c cusolver, err error) {
	var names []string
	for _, version := range cudart.ToolkitVersions() {
		names = append(names, fmt.Sprint("libcusolver.so.", version-1)) // its numbers are one behind CUDA's
	}
	library, err := cudart.OpenLibrary(names...)
	if err != nil {
		return c, err
	}
	for name, f := range map[string]*cudart.Func{
		"Create": &c.create, "Destroy": &c.destroy, "SetStream": &c.setStream, "Dpotrf_bufferSize": &c.size, "Dpotrf": &c.potrf,
	} {
		if *f, err = library.Func("cusolverDn" + name); err != nil {
			return c, err
		}
	}
	return c, nil
}

func solverError(status int) error {
	if status != 0 {
		return fmt.Errorf("cuSOLVER failed with status %d", status)
	}
	return nil
}

// factorise returns a graph that factorises a, which has n by n elements, column by column.
func (c cusolver) factorise(n int, a *gpu.Buffer[float64], failed *gpu.Buffer[uint32]) *graph.Graph {
	const lower = 0 // CUBLAS_FILL_MODE_LOWER
	handles := gpu.NewStreamLocal(func(s *gpu.Stream) (handle uintptr, err error) {
		if err := solverError(c.create.Call(uintptr(unsafe.Pointer(&handle)))); err != nil {
			return 0, err
		}
		if err := solverError(c.setStream.Call(handle, s.Handle())); err != nil {
			return 0, errors.Join(err, solverError(c.destroy.Call(handle)))
		}
		return handle, nil
	}, func(handle uintptr) error { return solverError(c.destroy.Call(handle)) })
	workspace := graph.NewScratch[float64](a.Device())

	return graph.Group(graph.GPU("cusolver", func(ctx context.Context, s *gpu.Stream) error {
		return handles.With(s, func(handle uintptr) error {
			var size int32
			if err := solverError(c.size.Call(handle, lower, uintptr(n), a.Ptr(), uintptr(n), uintptr(unsafe.Pointer(&size)))); err != nil {
				return err
			}
			work, err := workspace.Alloc(ctx, int(size))
			if err != nil {
				return err
			}
			return solverError(c.potrf.Call(handle, lower, uintptr(n), a.Ptr(), uintptr(n), work.Ptr(), uintptr(size), failed.Ptr()))
		})
	}).Uses(a, failed, gpu.Out(workspace)))
}
