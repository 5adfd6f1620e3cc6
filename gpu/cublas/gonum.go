package cublas

import (
	"github.com/x448/float16"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/braid/braid/kernel"
)

// routines are gonum's for one type. Like a Matrix, they store by rows.
type routines[T Float] struct {
	gemm func(ta, tb blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)
	syrk func(half blas.Uplo, ta blas.Transpose, n, k int, alpha T, a []T, lda int, beta T, c []T, ldc int)
	trsm func(side blas.Side, half blas.Uplo, ta blas.Transpose, diagonal blas.Diag, m, n int, alpha T, a []T, lda int, b []T, ldb int)
	dot  func(n int, x []T, incX int, y []T, incY int) T
}

func routinesFor[T Float]() routines[T] {
	var g gonum.Implementation
	return pick[T, any](routines[float32]{g.Sgemm, g.Ssyrk, g.Strsm, g.Sdot}, routines[float64]{g.Dgemm, g.Dsyrk, g.Dtrsm, g.Ddot}).(routines[T])
}

func transposed[T any](m Matrix[T]) blas.Transpose {
	return either(m.transposed, blas.Trans, blas.NoTrans)
}

func half[T any](t Triangle[T]) blas.Uplo { return either(t.upper, blas.Upper, blas.Lower) }

// widen returns values as the type that is computed in: the same slice, or a copy in float32.
func widen[T Float, E any](values []E) []T {
	if same, ok := any(values).([]T); ok {
		return same
	}
	wide := make([]T, len(values))
	for i := range values {
		wide[i] = T(any(&values[i]).(interface{ Float32() float32 }).Float32())
	}
	return wide
}

// narrow undoes widen.
func narrow[T Float, E any](dst []E, wide []T) {
	for i, v := range wide {
		switch p := any(&dst[i]).(type) {
		case *kernel.Float16:
			*p = kernel.NewFloat16(float32(v))
		case *kernel.BFloat16:
			*p = kernel.NewBFloat16(float32(v))
		case *float16.Float16:
			*p = float16.Fromfloat32(float32(v))
		default:
			return
		}
	}
}

// nth returns the values from one matrix of a batch on. gonum wants room for the rows of a matrix even if they are empty.
func nth[T, U any](m Matrix[U], values []T, i int) []T {
	if m.empty() {
		return make([]T, (m.rows+1)*m.stride)
	}
	return values[i*m.pitch:]
}

func simulateGemm[T Float, In, Out any](alpha T, a, b Matrix[In], as, bs []In, beta T, c Matrix[Out], cs []Out) {
	_, k := a.Dims()
	wideA, wideB, wideC := widen[T](as), widen[T](bs), widen[T](cs)
	for i := range c.count {
		routinesFor[T]().gemm(transposed(a), transposed(b), c.rows, c.cols, k, alpha, nth(a, wideA, i), a.stride, nth(b, wideB, i), b.stride,
			beta, nth(c, wideC, i), c.stride)
		for row := range c.rows { // and not the elements between the rows
			start := i*c.pitch + row*c.stride
			narrow(cs[start:], wideC[start:][:c.cols])
		}
	}
}

func simulateSyrk[T Float](alpha T, a Matrix[T], as []T, beta T, c Triangle[T], cs []T) {
	n, k := a.Dims()
	routinesFor[T]().syrk(half(c), transposed(a), n, k, alpha, nth(a, as, 0), a.stride, beta, cs, c.m.stride)
}

func simulateTrsm[T Float](left bool, alpha T, a Triangle[T], as []T, b Matrix[T], bs []T) {
	routinesFor[T]().trsm(either(left, blas.Left, blas.Right), half(a), transposed(a.m), either(a.unit, blas.Unit, blas.NonUnit),
		b.rows, b.cols, alpha, as, a.m.stride, bs, b.stride)
}
