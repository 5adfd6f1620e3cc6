package cublas

import (
	"github.com/x448/float16"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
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

func widen(values []float16.Float16) []float32 {
	wide := make([]float32, len(values))
	for i, v := range values {
		wide[i] = v.Float32()
	}
	return wide
}

// padded makes up for gonum, which wants room for the rows of a matrix even if they are empty.
func padded[T, U any](m Matrix[U], values []T) []T {
	if m.empty() {
		return make([]T, (m.rows+1)*m.stride)
	}
	return values
}

func simulateGemm[In any, T Float](alpha T, a, b Matrix[In], as, bs []T, beta T, c Matrix[T], cs []T) {
	_, k := a.Dims()
	routinesFor[T]().gemm(transposed(a), transposed(b), c.rows, c.cols, k, alpha, padded(a, as), a.stride, padded(b, bs), b.stride, beta, cs, c.stride)
}

func simulateSyrk[T Float](alpha T, a Matrix[T], as []T, beta T, c Triangle[T], cs []T) {
	n, k := a.Dims()
	routinesFor[T]().syrk(half(c), transposed(a), n, k, alpha, padded(a, as), a.stride, beta, cs, c.m.stride)
}

func simulateTrsm[T Float](left bool, alpha T, a Triangle[T], as []T, b Matrix[T], bs []T) {
	routinesFor[T]().trsm(either(left, blas.Left, blas.Right), half(a), transposed(a.m), either(a.unit, blas.Unit, blas.NonUnit),
		b.rows, b.cols, alpha, as, a.m.stride, bs, b.stride)
}
