package cublas

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/x448/float16"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// Mixed is the type of the elements of a product that is computed in float32, whatever they are stored as.
type Mixed interface {
	float32 | kernel.Float16 | kernel.BFloat16 | float16.Float16
}

// Gemm returns a task that sets c to alpha·a·b + beta·c. If beta is zero, c is not read.
//
// If c is a batch, it does that for each of its matrices. a and b are then batches of as many, or single matrices that serve for all.
func Gemm[T Float](alpha T, a, b Matrix[T], beta T, c Matrix[T]) *graph.Task {
	return gemm("gemm", alpha, a, b, beta, c)
}

// GemmMixed is [Gemm] with products and sums in float32. Out is In or float32, and a result of 16 bits is rounded once.
// kernel.BFloat16 needs compute capability 8.0.
func GemmMixed[In, Out Mixed](alpha float32, a, b Matrix[In], beta float32, c Matrix[Out]) *graph.Task {
	return gemm("gemm", alpha, a, b, beta, c)
}

// GemmHalf is [GemmMixed] for one pair of types.
func GemmHalf(alpha float32, a, b Matrix[float16.Float16], beta float32, c Matrix[float32]) *graph.Task {
	return GemmMixed(alpha, a, b, beta, c)
}

// Gemv returns a task that sets the vector y to alpha·a·x + beta·y. If beta is zero, y is not read.
func Gemv[T Float](alpha T, a Matrix[T], x *gpu.Buffer[T], beta T, y *gpu.Buffer[T]) *graph.Task {
	return gemv(alpha, a, x, beta, y)
}

// GemvMixed is [Gemv] with the types of [GemmMixed].
func GemvMixed[In, Out Mixed](alpha float32, a Matrix[In], x *gpu.Buffer[In], beta float32, y *gpu.Buffer[Out]) *graph.Task {
	return gemv(alpha, a, x, beta, y)
}

// gemv is a product with one column, for which cuBLAS has kernels of their own.
func gemv[T Float, In, Out any](alpha T, a Matrix[In], x *gpu.Buffer[In], beta T, y *gpu.Buffer[Out]) *graph.Task {
	switch rows, cols := a.Dims(); {
	case x == nil || y == nil:
		return graph.Invalid("gemv", errors.New("a buffer is nil"))
	case a.check() == nil && (x.Len() != cols || y.Len() != rows):
		return graph.Invalid("gemv", fmt.Errorf("mismatched shapes: a is %s, x has %d elements and y %d", a.shape(), x.Len(), y.Len()))
	}
	return gemm("gemv", alpha, NewMatrix(x, 1, x.Len()), a.T(), beta, NewMatrix(y, 1, y.Len()))
}

// gemm computes in T.
func gemm[T Float, In, Out any](name string, alpha T, a, b Matrix[In], beta T, c Matrix[Out]) *graph.Task {
	if err := checkProduct[T](a, b, c); err != nil {
		return graph.Invalid(name, err)
	}
	if c.transposed {
		a, b, c = b.T(), a.T(), c.T()
	}
	output := gpu.InOut(c.data)
	if beta == 0 && c.data.Len() == c.count*c.rows*c.cols {
		output = gpu.Out(c.data)
	}
	_, k := a.Dims()
	return operation{
		name: name, output: output, inputs: []gpu.Access{a.data, b.data}, device: c.data.Device(), idle: c.empty(),
		key: keyOf(a.layout, b.layout, c.layout).with(int(dataType[In]()), int(dataType[Out]()), bitsOf(alpha), bitsOf(beta)),
		// cuBLAS stores by columns, so it sees the transposes: cᵀ = bᵀ·aᵀ.
		cuda: func(h *handle) error {
			in, compute := dataType[In](), pick[T, uintptr](compute32F, compute64F)
			if c.count == 1 {
				return h.call(gemmEx, transposeIf(b.transposed), transposeIf(a.transposed), uintptr(c.cols), uintptr(c.rows), uintptr(k),
					uintptr(unsafe.Pointer(&alpha)), b.data.Ptr(), in, uintptr(b.stride), a.data.Ptr(), in, uintptr(a.stride),
					uintptr(unsafe.Pointer(&beta)), c.data.Ptr(), dataType[Out](), uintptr(c.stride), compute, gemmDefault)
			}
			return h.call(gemmBatchedEx, transposeIf(b.transposed), transposeIf(a.transposed), uintptr(c.cols), uintptr(c.rows), uintptr(k),
				uintptr(unsafe.Pointer(&alpha)), b.data.Ptr(), in, uintptr(b.stride), uintptr(b.pitch), a.data.Ptr(), in, uintptr(a.stride), uintptr(a.pitch),
				uintptr(unsafe.Pointer(&beta)), c.data.Ptr(), dataType[Out](), uintptr(c.stride), uintptr(c.pitch), uintptr(c.count), compute, gemmDefault)
		},
		simulated: func(as, bs []In, cs []Out) { simulateGemm(alpha, a, b, as, bs, beta, c, cs) },
	}.task()
}

func bitsOf[T Float](x T) int { return int(math.Float64bits(float64(x))) } //nolint:gosec // only the bits matter

func checkProduct[T Float, In, Out any](a, b Matrix[In], c Matrix[Out]) error {
	if err := checkOperands(c.footprint(), a.footprint(), b.footprint()); err != nil {
		return err
	}
	m, k := a.Dims()
	inner, n := b.Dims()
	switch rows, cols := c.Dims(); {
	case dataType[Out]() != dataType[In]() && dataType[Out]() != dataType[T]():
		return fmt.Errorf("a product of %T can be stored only as that or as float32, and c has %T", *new(In), *new(Out))
	case inner != k || rows != m || cols != n || a.count != 1 && a.count != c.count || b.count != 1 && b.count != c.count:
		return fmt.Errorf("mismatched shapes: a is %s, b is %s and c is %s", a.shape(), b.shape(), c.shape())
	}
	return nil
}
