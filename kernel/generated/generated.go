// Package generated is only for the files that braidc writes. Do not call it yourself.
//
// Those files are committed, so all that is here keeps working in later releases.
package generated

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/devlib"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
	"github.com/braid/braid/kernel"
)

type (
	// Kernel describes a compiled kernel. It is the Sim of its gpu.Kernel.
	Kernel = gokernel.Kernel
	// Param describes one of its parameters.
	Param = gokernel.Param
	// Site describes a place in it that can panic.
	Site = gokernel.Site
	// Call holds the arguments of a launch on the simulator.
	Call = gokernel.Call
)

// IndexTask returns the task of an Index kernel.
func IndexTask(k *gpu.Kernel, over graph.Range, args ...any) *graph.Task {
	return rangeTask(k, dag.Range(over), args)
}

// Index2Task returns the task of an Index2 kernel.
func Index2Task(k *gpu.Kernel, over graph.Range2, args ...any) *graph.Task {
	return rangeTask(k, dag.Range(over), args)
}

func rangeTask(k *gpu.Kernel, over dag.Range, args []any) *graph.Task {
	return (*graph.Task)(dag.NewRangeTask((*core.Kernel)(k), over, indices, args))
}

func indices(width, height int) driver.Dims { return driver.Dims(gpu.Indices2(width, height)) }

// ThreadTask returns the task of a Thread kernel.
func ThreadTask(k *gpu.Kernel, dims gpu.Dims, args ...any) *graph.Task {
	return graph.Launch(k, dims, args...)
}

// Missing returns the handle of an instance that a generic kernel does not list. Launching it fails, and says so.
func Missing(name string, typeArgs ...any) *gpu.Kernel {
	return &gpu.Kernel{Name: name, Sim: gokernel.Missing(typeArgs)}
}

// Index returns the first argument of an Index kernel.
func Index(c *Call) kernel.Index {
	x, _ := gokernel.IndexOf(c)
	return kernel.Index(x)
}

// Index2 returns the first argument of an Index2 kernel.
func Index2(c *Call) kernel.Index2 {
	x, y := gokernel.IndexOf(c)
	return kernel.Index2{X: x, Y: y}
}

// Thread returns the first argument of a Thread kernel.
func Thread(c *Call) kernel.Thread { return kernel.Thread(gokernel.ThreadOf(c)) }

// Value returns the argument for a parameter that is a value. Parameters are numbered from the one after the first.
func Value[T any](c *Call, param int) T { return gokernel.ValueOf[T](c, param) }

// Slice is Value for a slice.
func Slice[T any](c *Call, param int) []T { return gokernel.SliceOf[T](c, param) }

// Sum is Value for a kernel.Sum.
func Sum[T kernel.Number](c *Call, param int) kernel.Sum[T] {
	return kernel.Sum[T](gokernel.ReductionOf[T, devlib.Add[T]](c, param))
}

// Min is Value for a kernel.Min.
func Min[T kernel.Number](c *Call, param int) kernel.Min[T] {
	return kernel.Min[T](gokernel.ReductionOf[T, devlib.Min[T]](c, param))
}

// Max is Value for a kernel.Max.
func Max[T kernel.Number](c *Call, param int) kernel.Max[T] {
	return kernel.Max[T](gokernel.ReductionOf[T, devlib.Max[T]](c, param))
}

// Any is Value for a kernel.Any.
func Any(c *Call, param int) kernel.Any {
	return kernel.Any(gokernel.ReductionOf[bool, devlib.Or](c, param))
}
