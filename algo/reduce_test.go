package algo_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/kernel"
)

func checkSum[T algo.Number](r *rig) {
	for _, n := range r.lengths(algo.ColumnTile) {
		src, dst, want := exactTerms[T](r, n), blank[T](r, 2), garbage[T](2)
		r.run(algo.Sum(dst, put(r, src)))
		want[0] = 0
		for _, v := range src {
			want[0] += v
		}
		same(r, want, get(r, dst))
	}
}

func TestSum(t *testing.T) {
	eachType(t, 4, checkSum[int32], checkSum[int64], checkSum[float32], checkSum[float64], checkSum[uint32], checkSum[uint64], checkSum[id], checkSum[celsius])
}

func checkExtremes[T algo.Number](r *rig) {
	for _, n := range r.lengths(algo.ColumnTile) {
		if n == 0 {
			continue
		}
		src := anyBits[T](r, n)
		for i, v := range src {
			if x := float64(v); math.IsNaN(x) || n%2 == 0 && math.IsInf(x, 0) {
				src[i] = 0
			}
		}
		in, got, index := put(r, src), blank[T](r, 2), blank[int64](r, 1)
		r.run(algo.Min(got, in), algo.Max(got.Slice(1, 2), in), algo.ArgMax(index, in))
		same(r, []T{slices.Min(src), slices.Max(src)}, get(r, got))
		same(r, []int64{int64(slices.Index(src, slices.MaxFunc(src, cmp.Compare)))}, get(r, index))
	}
}

func TestMinMaxAndArgMax(t *testing.T) {
	eachType(t, 2, checkExtremes[int32], checkExtremes[float64], checkExtremes[uint32], checkExtremes[int64], checkExtremes[uint], checkExtremes[celsius])
}

func extremes[T algo.Number](r *rig, src ...T) (least, greatest T, index int64) {
	in, values, indices := put(r, src), blank[T](r, 2), blank[int64](r, 1)
	r.run(algo.Min(values, in), algo.Max(values.Slice(1, 2), in), algo.ArgMax(indices, in))
	return get(r, values)[0], get(r, values)[1], get(r, indices)[0]
}

func checkOddExtremes[T kernel.Float](r *rig) {
	nan, inf, minusZero := T(math.NaN()), T(math.Inf(1)), T(math.Copysign(0, -1))
	least, greatest, index := extremes[T](r)
	assert.Equal(r, []any{inf, -inf, int64(-1)}, []any{least, greatest, index})

	least, greatest, index = extremes(r, -1, minusZero, 0)
	same(r, []T{-1, 0, 1}, []T{least, greatest, T(index)})
	least, greatest, index = extremes(r, 0, minusZero, 1)
	same(r, []T{minusZero, 1, 2}, []T{least, greatest, T(index)})

	for _, src := range [][]T{{nan, -inf}, {-nan, inf, 3}} {
		least, greatest, index = extremes(r, src...)
		assert.True(r, math.IsNaN(float64(least)) && math.IsNaN(float64(greatest)), "%v, %v", least, greatest)
		assert.EqualValues(r, 1, index)
	}
}

func TestExtremesOfNothingZerosAndNaNs(t *testing.T) {
	each(t, interpreter, func(r *rig) {
		checkOddExtremes[float32](r)
		checkOddExtremes[float64](r)
		least, greatest, index := extremes[int32](r)
		assert.Equal(r, []int64{math.MaxInt32, math.MinInt32, -1}, []int64{int64(least), int64(greatest), index})
	})
}
