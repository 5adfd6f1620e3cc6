// Package cublas has linear algebra as tasks. They declare their uses, so [graph.Graph.Add] orders them, and they
// are replayed.
//
// For a shape that changes from run to run, return the task from a [graph.Late] task. The shapes that recur are replayed.
//
// On CUDA it loads cuBLAS 12 or 13 when the first task runs. It keeps a workspace for each task that runs at the same time as
// others: 32 MiB from compute capability 9.0 on, and else 4 MiB. On the simulator it uses gonum. It uses only Braid's public API, so it can serve as the model for
// binding another library.
package cublas

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
)

// Float is the type of a matrix's elements. Arithmetic has that type's full precision.
type Float interface{ float32 | float64 }

// Side says on which side of the unknown matrix a triangle stands.
type Side uint8

// The sides.
const (
	Left Side = iota
	Right
)

// operation is one call, as each back end makes it.
type operation struct {
	name      string
	output    gpu.Access
	inputs    []gpu.Access
	device    *gpu.Device
	key       key  // with the name, all that its work depends on but its buffers
	idle      bool // its output is empty
	cuda      func(*handle) error
	simulated any // a Sim function that takes the inputs and then the output
}

func (o operation) task() *graph.Task {
	kernel := &gpu.Kernel{Name: o.name, Sim: o.simulated}
	var uses []gpu.Access
	var args []any
	for _, in := range o.inputs {
		uses, args = append(uses, gpu.In(in)), append(args, gpu.In(in))
	}
	return graph.GPU(o.name, func(_ context.Context, s *gpu.Stream) error {
		switch {
		case s.Device() != o.device:
			return fmt.Errorf("it runs on %v, and its buffers are on %v", s.Device(), o.device)
		case o.idle:
			return nil
		case o.device.Simulated():
			return s.Launch(kernel, gpu.Cover(1), append(args[:len(args):len(args)], o.output)...)
		}
		return withHandle(s, o.cuda)
	}).Uses(append(uses, o.output)...).ReplayableAs(o.name + string(o.key))
}

// key is a list of numbers.
type key []byte

func keyOf(matrices ...layout) key {
	k := make(key, 0, 64)
	for _, m := range matrices {
		k = k.with(m.rows, m.cols, m.stride, m.count, m.pitch, either(m.transposed, 1, 0))
	}
	return k
}

func (k key) with(numbers ...int) key {
	for _, n := range numbers {
		k = binary.AppendVarint(k, int64(n))
	}
	return k
}

// Syrk returns a task that sets c to its half of the symmetric matrix alpha·a·aᵀ + beta·c.
func Syrk[T Float](alpha T, a Matrix[T], beta T, c Triangle[T]) *graph.Task {
	if err := checkSingles(c.m, a); err != nil {
		return graph.Invalid("syrk", err)
	}
	n, k := a.Dims()
	if c.m.rows != n || c.m.cols != n {
		return graph.Invalid("syrk", fmt.Errorf("mismatched shapes: a is %s, so c must be %d by %[2]d, and it is %s", a.shape(), n, c.m.shape()))
	}
	if c.unit {
		return graph.Invalid("syrk", errors.New("it writes the diagonal of c, which therefore cannot be Unit"))
	}
	return operation{
		name: "syrk", output: c.m.data, inputs: []gpu.Access{a.data}, device: a.data.Device(), idle: n == 0,
		key: keyOf(a.layout, c.m.layout).with(int(dataType[T]()), int(fillMode(c)), bitsOf(alpha), bitsOf(beta)),
		cuda: func(h *handle) error {
			return h.call(pick[T](ssyrk, dsyrk), fillMode(c), transposeIf(!a.transposed), uintptr(n), uintptr(k),
				uintptr(unsafe.Pointer(&alpha)), a.data.Ptr(), uintptr(a.stride), uintptr(unsafe.Pointer(&beta)), c.m.data.Ptr(), uintptr(c.m.stride))
		},
		simulated: func(as, cs []T) { simulateSyrk(alpha, a, as, beta, c, cs) },
	}.task()
}

// Trsm returns a task that solves a·x = alpha·b, or with [Right] x·a = alpha·b, and leaves x in b.
func Trsm[T Float](side Side, alpha T, a Triangle[T], b Matrix[T]) *graph.Task {
	if err := checkSingles(b, a.m); err != nil {
		return graph.Invalid("trsm", err)
	}
	n, cols := b.Dims()
	if side == Right {
		n = cols
	} else if side != Left {
		return graph.Invalid("trsm", fmt.Errorf("its side is %d, and must be Left or Right", side))
	}
	if a.m.rows != n || a.m.cols != n {
		return graph.Invalid("trsm", fmt.Errorf("mismatched shapes: b is %s, so a must be %d by %[2]d, and it is %s", b.shape(), n, a.m.shape()))
	}
	left := side == Left
	if b.transposed {
		a, b, left = a.T(), b.T(), !left
	}
	return operation{
		name: "trsm", output: b.data, inputs: []gpu.Access{a.m.data}, device: b.data.Device(), idle: b.empty(),
		key: keyOf(a.m.layout, b.layout).with(int(dataType[T]()), int(fillMode(a)), either(left, 1, 0), either(a.unit, 1, 0), bitsOf(alpha)),
		cuda: func(h *handle) error {
			return h.call(pick[T](strsm, dtrsm), either[uintptr](left, sideRight, sideLeft), fillMode(a), transposeIf(a.m.transposed),
				either[uintptr](a.unit, diagUnit, diagNonUnit), uintptr(b.cols), uintptr(b.rows),
				uintptr(unsafe.Pointer(&alpha)), a.m.data.Ptr(), uintptr(a.m.stride), b.data.Ptr(), uintptr(b.stride))
		},
		simulated: func(as, bs []T) { simulateTrsm(left, alpha, a, as, b, bs) },
	}.task()
}

// Dot returns a task that stores the dot product of x and y in result, which has one element. The result stays on
// the device, so later kernels read it without a trip to the host. x and y have at most 2,147,483,647 elements.
func Dot[T Float](result, x, y *gpu.Buffer[T]) *graph.Task {
	n := x.Len()
	switch {
	case result == nil || x == nil || y == nil:
		return graph.Invalid("dot", errors.New("a buffer is nil"))
	case result.Len() != 1 || y.Len() != n:
		return graph.Invalid("dot", fmt.Errorf("mismatched lengths: x has %d elements, y %d, and the result, which must have one, %d", n, y.Len(), result.Len()))
	case n > math.MaxInt32:
		return graph.Invalid("dot", fmt.Errorf("x has %d elements, and the most is %d", n, math.MaxInt32))
	}
	row := func(b *gpu.Buffer[T]) footprint { return NewMatrix(b, 1, b.Len()).footprint() }
	if err := checkOperands(row(result), row(x), row(y)); err != nil {
		return graph.Invalid("dot", err)
	}
	if n == 0 {
		return graph.Fill(result, 0).Named("dot")
	}
	return operation{
		name: "dot", output: gpu.Out(result), inputs: []gpu.Access{x, y}, device: x.Device(), key: keyOf().with(int(dataType[T]())),
		cuda: func(h *handle) error {
			if err := h.call(setPointerMode, pointerModeDevice); err != nil {
				return err
			}
			return errors.Join(h.call(pick[T](sdot, ddot), uintptr(n), x.Ptr(), 1, y.Ptr(), 1, result.Ptr()), h.call(setPointerMode, pointerModeHost))
		},
		simulated: func(xs, ys, sum []T) { sum[0] = routinesFor[T]().dot(n, xs, 1, ys, 1) },
	}.task()
}

func either[V any](condition bool, yes, no V) V {
	if condition {
		return yes
	}
	return no
}

// pick returns what suits T.
func pick[T Float, V any](for32, for64 V) V { return either(unsafe.Sizeof(*new(T)) == 4, for32, for64) }
