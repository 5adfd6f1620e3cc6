package algo

import (
	"math"
	"math/bits"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// Uniform fills dst with pseudo-random numbers that are uniform in [lo, hi). For floats, hi-lo must be finite.
//
// dst[i] is drawn from kernel.NewRandom(seed, i), so it does not depend on the length of dst, and every run gives the same numbers.
// Buffers that are to be independent need different seeds.
func Uniform[T Number](dst gpu.Array[T], lo, hi T, seed uint64) *graph.Graph {
	b := newBuilder("Uniform", output("dst", dst))
	b.require(lo < hi, "lo must be less than hi, but they are %v and %v", lo, hi)
	b.require(isFinite(float64(hi-lo)), "the distance from %v to %v is not finite", lo, hi)
	return b.build(1, func() {
		dst := current(b, "dst", dst)
		switch over := graph.Over(dst); {
		case b.err != nil:
		case isFloat[T]() && isWide[T]():
			b.then(uniformFloatsTask(over, seed, float64(lo), float64(hi-lo), math.Nextafter(float64(hi), float64(lo)), as[float64](dst)))
		case isFloat[T]():
			b.then(uniformFloatsTask(over, seed, float32(lo), float32(hi-lo), math.Nextafter32(float32(hi), float32(lo)), as[float32](dst)))
		case isWide[T]():
			b.then(uniformIntegersTask(over, seed, uint64(lo), uint64(hi-lo), as[uint64](dst)))
		default:
			b.then(uniformIntegersTask(over, seed, uint32(lo), uint32(hi-lo), as[uint32](dst)))
		}
	})
}

// Normal is like [Uniform], for the normal distribution. The mean and the standard deviation are finite, and the latter is not
// negative. A float32 lies within 6.34 standard deviations of the mean.
func Normal[T kernel.Float](dst gpu.Array[T], mean, stddev T, seed uint64) *graph.Graph {
	b := newBuilder("Normal", output("dst", dst))
	b.require(isFinite(float64(mean)), "the mean is %v, and must be finite", mean)
	b.require(isFinite(float64(stddev)) && stddev >= 0, "the standard deviation is %v, and must be finite and not negative", stddev)
	return b.build(1, func() {
		switch dst := current(b, "dst", dst); {
		case b.err != nil:
		case isWide[T]():
			b.then(normalTask(graph.Over(dst), seed, float64(mean), float64(stddev), as[float64](dst)))
		default:
			b.then(normalTask(graph.Over(dst), seed, float32(mean), float32(stddev), as[float32](dst)))
		}
	})
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// uniformIntegers uses Lemire's method, which rejects the few draws that would make a bias.
//
//braid:kernel uint32 uint64
func uniformIntegers[W word](i kernel.Index, seed uint64, lo, span W, dst []W) {
	for r, n := kernel.NewRandom(seed, uint64(i)), uint64(span); ; {
		if whole, fraction := bits.Mul64(r.Uint64(), n); fraction >= n || fraction >= -n%n {
			dst[i] = lo + W(whole)
			return
		}
	}
}

// uniformFloats takes the greatest result too, since rounding could else give lo+span.
//
//braid:kernel float32 float64
func uniformFloats[T float32 | float64](i kernel.Index, seed uint64, lo, span, greatest T, dst []T) {
	var u T
	if r := kernel.NewRandom(seed, uint64(i)); isWide[T]() {
		u = T(r.Float64())
	} else {
		u = T(r.Float32())
	}
	dst[i] = min(kernel.FMA(u, span, lo), greatest)
}

//braid:kernel float32 float64
func normal[T float32 | float64](i kernel.Index, seed uint64, mean, stddev T, dst []T) {
	var z T
	if r := kernel.NewRandom(seed, uint64(i)); isWide[T]() {
		z = T(normFloat64(&r))
	} else {
		z = T(r.NormFloat32())
	}
	dst[i] = kernel.FMA(z, stddev, mean)
}

// normFloat64 uses Marsaglia's polar method.
func normFloat64(r *kernel.Random) float64 {
	for {
		x, y := math.FMA(r.Float64(), 2, -1), math.FMA(r.Float64(), 2, -1)
		if s := math.FMA(x, x, y*y); 0 < s && s < 1 {
			return x * math.Sqrt(-2*logarithm(s)/s)
		}
	}
}

// logarithm is math.Log for a positive, normal x. It leaves no compiler a choice of which products to fuse, so it gives the same
// bits everywhere. With x = m * 2^e and m near 1, it sums the series of log(m) = 2 atanh((m-1) / (m+1)).
func logarithm(x float64) float64 {
	const fractionBits, terms = 52, 11
	e := int64(math.Float64bits(x)-math.Float64bits(1/math.Sqrt2)) >> fractionBits
	m := math.Float64frombits(math.Float64bits(x) - uint64(e)<<fractionBits)
	z, series := (m-1)/(m+1), 0.0
	for k := terms - 1; k >= 0; k-- {
		series = math.FMA(series, z*z, 2/float64(2*k+1))
	}
	return math.FMA(float64(e), math.Ln2, z*series)
}
