package algo_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/kernel"
)

func checkScan[T algo.Number](r *rig) {
	for _, n := range r.lengths(algo.ScanTile) {
		src, want := exactTerms[T](r, n), make([]T, n+1)
		for i, v := range src {
			want[i+1] = want[i] + v
		}
		in, out := put(r, src), blank[T](r, n)
		r.run(algo.Scan(out, in), algo.ExclusiveScan(in, in))
		same(r, want[1:], get(r, out))
		same(r, want[:n], get(r, in))
	}
}

func TestScan(t *testing.T) {
	eachType(t, 4, checkScan[int64], checkScan[int32], checkScan[float32], checkScan[float64], checkScan[uint32], checkScan[uint64], checkScan[celsius])
}

// roundedSums returns the scan of n floats, and then their sum.
func roundedSums[T kernel.Float](r *rig, n int) []T {
	x := blank[T](r, n+1)
	in := x.Slice(0, n)
	r.run(algo.Normal(in, 0.1, 1, 7), algo.Sum(x.Slice(n, n+1), in), algo.Scan(in, in))
	return get(r, x)
}

func TestSumsOfFloatsHaveTheSameBitsOnEveryBackEnd(t *testing.T) {
	const n = 2*algo.ScanTile + 100
	reference := newRig(t, sequential)
	narrow, wide := roundedSums[float32](reference, n), roundedSums[float64](reference, n)
	assert.InEpsilon(t, narrow[n], narrow[n-1], 1e-5)
	assert.InEpsilon(t, wide[n], wide[n-1], 1e-13)
	each(t, goroutines, func(r *rig) {
		same(r, narrow, roundedSums[float32](r, n))
		same(r, wide, roundedSums[float64](r, n))
	})
}

func TestLookBackCrossesGroupsOfTiles(t *testing.T) {
	src := generate((algo.Threads+2)*algo.ScanTile, func(i int) float32 { return 1 / float32(i%1000+1) })
	scan := func(r *rig) []float32 {
		x := put(r, src)
		r.run(algo.Scan(x, x))
		return get(r, x)
	}
	want, exact := scan(newRig(t, sequential)), 0.0
	for _, v := range src {
		exact += float64(v)
	}
	assert.InEpsilon(t, exact, want[len(want)-1], 1e-6)
	for name, s := range map[string]speed{"interpreter": interpreter, "cuda": hardware} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, s, sim.Races(false))
			r.skipIfSlow()
			same(r, want, scan(r))
		})
	}
}

func TestANaNSpoilsOnlyTheSumsThatIncludeIt(t *testing.T) {
	each(t, interpreter, func(r *rig) {
		const at = 100
		src := make([]float32, algo.ScanTile+1)
		src[at] = float32(math.NaN())
		x := put(r, src)
		r.run(algo.ExclusiveScan(x, x))
		for i, v := range get(r, x) {
			if math.IsNaN(float64(v)) != (i > at) {
				r.Fatalf("sum %d is %v", i, v)
			}
		}
	})
}

func checkSelect[T any](r *rig) {
	for round, n := range r.lengths(algo.SelectTile) {
		src, share := make([]T, n), []float64{0.5, 1, 0.01, 0}[round%4]
		copy(bytesOf(src), bytesOf(anyBits[uint64](r, n)))
		keep, want, kept := generate(n, func(int) bool { return r.rand.Float64() < share }), garbage[T](n+1), 0
		for i, v := range src {
			if keep[i] {
				want[kept], kept = v, kept+1
			}
		}
		dst, count := blank[T](r, n+1), blank[int64](r, 1)
		r.run(algo.Select(dst, count, put(r, src), put(r, keep)))
		same(r, want, get(r, dst))
		same(r, []int64{int64(kept)}, get(r, count))
	}
}

func TestSelect(t *testing.T) {
	eachType(t, 2, checkSelect[float32], checkSelect[point], checkSelect[[4]byte], checkSelect[int64])
}
