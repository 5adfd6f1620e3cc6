package algo_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// checkDistribution makes a Kolmogorov-Smirnov test on the simulator, and compares the other back ends' bits with that.
func checkDistribution[T algo.Number](t *testing.T, fill func(dst *gpu.Buffer[T], seed uint64) *graph.Graph, cdf func(float64) float64) {
	const n, few = 20000, 300
	draw := func(r *rig, n int, seed uint64) []T {
		dst := blank[T](r, n)
		r.run(fill(dst, seed))
		return get(r, dst)
	}
	reference := newRig(t, sequential)
	want, distance := draw(reference, n, 1), 0.0
	for i, v := range slices.Sorted(slices.Values(want)) {
		distance = max(distance, math.Abs(cdf(float64(v))-(float64(i)+0.5)/n))
	}
	assert.Less(t, distance, 1.95/math.Sqrt(n), "which chance exceeds once in 1,000 times")
	assert.NotEqual(t, want[:few], draw(reference, few, 2))
	each(t, interpreter, func(r *rig) {
		m := [...]int{interpreter: few, sequential: few, hardware: n}[r.speed]
		same(r, want[:m], draw(r, m, 1))
	})
}

func checkUniform[T algo.Number](t *testing.T, lo, hi T) {
	checkDistribution(t, func(dst *gpu.Buffer[T], seed uint64) *graph.Graph { return algo.Uniform(dst, lo, hi, seed) },
		func(x float64) float64 { return (x - float64(lo)) / (float64(hi) - float64(lo)) })
}

func TestUniform(t *testing.T) {
	checkUniform[int32](t, math.MinInt32, math.MaxInt32)
	checkUniform[uint64](t, 5, 3<<62)
	checkUniform[celsius](t, -40, 0.1)
	checkUniform[float64](t, 1e-3, 1e300)
}

func valuesOfUniform[T algo.Number](r *rig, lo, hi T) []T {
	dst := blank[T](r, 200)
	r.run(algo.Uniform(dst, lo, hi, 1), algo.Uniform(blank[T](r, 0), lo, hi, 1))
	return slices.Compact(slices.Sorted(slices.Values(get(r, dst))))
}

func TestUniformIncludesLoAndNotHi(t *testing.T) {
	each(t, interpreter, func(r *rig) {
		same(r, []int{-2, -1, 0}, valuesOfUniform(r, -2, 1))
		same(r, []float32{1 << 23, 1<<23 + 1}, valuesOfUniform[float32](r, 1<<23, 1<<23+2))
	})
}

func checkNormal[T kernel.Float](t *testing.T) {
	checkDistribution(t, func(dst *gpu.Buffer[T], seed uint64) *graph.Graph { return algo.Normal(dst, 3, 0.7, seed) },
		func(x float64) float64 { return math.Erfc((3-x)/0.7/math.Sqrt2) / 2 })
}

func TestNormal(t *testing.T) {
	checkNormal[float32](t)
	checkNormal[float64](t)
}

func TestLogarithm(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range 10000 {
		x := math.Ldexp(r.Float64(), -(i%2)*r.IntN(100))
		require.InEpsilon(t, math.Log(x), algo.Logarithm(x), 1e-15, x)
	}
}
