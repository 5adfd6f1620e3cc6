package cublas_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/kernel"
	"github.com/braid/braid/sched"
)

func wholeNumbers(r *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.IntN(15) - 7)
	}
	return values
}

func converted[T any](values []float32, to func(float32) T) []T {
	out := make([]T, len(values))
	for i, v := range values {
		out[i] = to(v)
	}
	return out
}

func same(x float32) float32 { return x }

// checkMixed multiplies batches of parts of matrices. The sums are exact in float32, and most are too large for 16 bits.
func checkMixed[In, Out cublas.Mixed](t *testing.T, s *sched.Scheduler, d *gpu.Device, in func(float32) In, out func(float32) Out) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 2))
		count, m, n, k, shared := r.IntN(4), side(r), side(r), 20*side(r), r.IntN(2)
		bCount := max(count*shared, 1-shared)
		as, bs, cs := wholeNumbers(r, count*m*k), wholeNumbers(r, bCount*n*k), wholeNumbers(r, count*m*(n+1))
		c := gputest.Alloc(t, d, converted(cs, out)...)
		require.NoError(t, s.Run(t.Context(), graph.Group(cublas.GemmMixed(33,
			cublas.NewBatch(gputest.Alloc(t, d, converted(as, in)...), count, m, k),
			cublas.NewBatch(gputest.Alloc(t, d, converted(bs, in)...), bCount, n, k).T(),
			2, cublas.NewBatch(c, count, m, n+1).Slice(0, m, 1, n+1)))), "seed %d", seed)
		forEach(count*m, n, func(i, j int) {
			at := &cs[i*(n+1)+j+1]
			*at = 2**at + 33*sum(k, func(x int) float32 { return as[i*k+x] * bs[(i/m*shared*n+j)*k+x] })
		})
		require.Equal(t, converted(cs, out), gputest.Read(t, c), "seed %d", seed)

		as, xs, ys := wholeNumbers(r, m*k), wholeNumbers(r, k), wholeNumbers(r, m)
		y := gputest.Alloc(t, d, converted(ys, out)...)
		require.NoError(t, s.Run(t.Context(), graph.Group(cublas.GemvMixed(3, cublas.NewMatrix(gputest.Alloc(t, d, converted(as, in)...), m, k),
			gputest.Alloc(t, d, converted(xs, in)...), 2, y))))
		for i := range ys {
			ys[i] = 2*ys[i] + 3*sum(k, func(x int) float32 { return as[i*k+x] * xs[x] })
		}
		require.Equal(t, converted(ys, out), gputest.Read(t, y), "seed %d", seed)
	}
}

func TestMixedProductsAreRoundedOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		checkMixed(t, s, d, same, same)
		checkMixed(t, s, d, kernel.NewFloat16, same)
		checkMixed(t, s, d, kernel.NewFloat16, kernel.NewFloat16)
		checkMixed(t, s, d, float16.Fromfloat32, float16.Fromfloat32)
		checkMixed(t, s, d, kernel.NewBFloat16, same)
		checkMixed(t, s, d, kernel.NewBFloat16, kernel.NewBFloat16)
	})
}

func TestFloat64HasBatchesAndVectors(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		a, c, y := gputest.Alloc[float64](t, d, 1, 2, 3, 4), gputest.Alloc[float64](t, d, 0, 0), gputest.Alloc[float64](t, d, 1, 1)
		rows := cublas.NewBatch(a, 2, 1, 2)
		require.NoError(t, s.Run(t.Context(), graph.New().Add(
			cublas.Gemm(1, rows, rows.T(), 0, cublas.NewBatch(c, 2, 1, 1)),
			cublas.Gemv(1, cublas.NewMatrix(a, 2, 2).T(), c, 1, y),
		)))
		assert.Equal(t, []float64{1*5 + 3*25 + 1, 2*5 + 4*25 + 1}, gputest.Read(t, y))
	})
}

func TestShapesAndScalarsThatRecurAreReplayed(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const most, k = 6, 4
		type product struct {
			rows, inner int
			alpha       float32
		}
		x, y := gputest.Alloc(t, d, slices.Repeat([]float32{1}, most*k)...), gputest.Alloc(t, d, make([]float32, most*k)...)
		w, now := cublas.NewMatrix(x, most, k), product{}
		g := graph.New().Add(graph.Fill(y, 0), graph.Late("product", func(context.Context) (*graph.Task, error) {
			in, out := w.Slice(0, now.rows, 0, now.inner), cublas.NewMatrix(y, most, k).Slice(0, now.rows, 0, k)
			return cublas.Gemm(now.alpha, in, w.Slice(0, now.inner, 0, k), 0, out), nil
		}).Uses(gpu.In(x), y))
		products := []product{{1, 4, 1}, {6, 4, 1}, {6, 4, 2}, {0, 4, 1}, {3, 2, 1}, {3, 3, 1}}
		gputest.Eventually(t, "all products are replayed", func() bool {
			before := s.Stats().Replays
			for _, now = range products {
				require.NoError(t, s.Run(t.Context(), g))
				want := slices.Repeat([]float32{now.alpha * float32(now.inner)}, now.rows*k)
				require.Equal(t, append(want, make([]float32, (most-now.rows)*k)...), gputest.Read(t, y), now)
			}
			return s.Stats().Replays == before+int64(len(products))
		})
	})
}

func TestOperationsOnTheSameMemoryAreNotReplayedInEachOthersPlace(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y, first := gputest.Alloc[float32](t, d, 1, 2, 3, 4), gputest.Alloc[float32](t, d, 0, 0, 0, 0), []float32{5, 6, 7, 9}
		a, c, pairs := cublas.NewMatrix(x, 2, 2), cublas.NewMatrix(y, 2, 2), cublas.NewBatch(x, 4, 1, 1)
		operations := func() []*graph.Task {
			return []*graph.Task{
				cublas.Gemm(1, a, a, 1, c), cublas.Gemm(1, a, a, 2, c), cublas.Gemm(1, a.T(), a, 1, c), cublas.Gemm(1, a, a.T(), 1, c),
				cublas.Gemm(1, a, a, 1, c.T()), cublas.Gemm(1, pairs, pairs, 1, cublas.NewBatch(y, 4, 1, 1)),
				cublas.Syrk(1, a, 1, c.Lower()), cublas.Syrk(1, a, 1, c.Upper()), cublas.Syrk(1, a.T(), 1, c.Lower()),
				cublas.Syrk(2, a, 1, c.Lower()), cublas.Syrk(1, a, 2, c.Lower()),
				cublas.Trsm(cublas.Left, 1, a.Lower(), c), cublas.Trsm(cublas.Right, 1, a.Lower(), c), cublas.Trsm(cublas.Left, 2, a.Lower(), c),
				cublas.Trsm(cublas.Left, 1, a.Upper(), c), cublas.Trsm(cublas.Left, 1, a.Lower().Unit(), c), cublas.Trsm(cublas.Left, 1, a.Lower().T(), c),
			}
		}
		var want [][]float32
		for _, task := range operations() {
			require.NoError(t, s.Run(t.Context(), graph.New().Add(graph.Upload(y, first), task)))
			want = append(want, gputest.Read(t, y))
		}
		now, choices := 0, operations()
		g := graph.New().Add(graph.Upload(y, first), graph.Late("operation", func(context.Context) (*graph.Task, error) { return choices[now], nil }).Uses(gpu.In(x), y))
		gputest.Eventually(t, "all operations are replayed", func() bool {
			before := s.Stats().Replays
			for now = range choices {
				require.NoError(t, s.Run(t.Context(), g))
				require.Equal(t, want[now], gputest.Read(t, y), now)
			}
			return s.Stats().Replays == before+int64(len(choices))
		})
	})
}
