package algo

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// Scan sets each dst[i] to the sum of src[:i+1]. The buffers have the same length, and dst may be src.
//
// Integers wrap around. Floats are added in an order that is fixed, but is not from left to right, so the sums of positive
// floats can decrease by a rounding error. From a NaN on, all sums are NaN.
func Scan[T Number](dst, src gpu.Array[T]) *graph.Graph { return scan("Scan", dst, src, false) }

// ExclusiveScan is like [Scan], but sets each dst[i] to the sum of src[:i].
func ExclusiveScan[T Number](dst, src gpu.Array[T]) *graph.Graph {
	return scan("ExclusiveScan", dst, src, true)
}

func scan[T Number](name string, dst, src gpu.Array[T], exclusive bool) *graph.Graph {
	args := []argument{output("dst", dst), input("src", src)}
	if out, in := args[0].use, args[1].use; out.Overlaps(in) && out.Addr() == in.Addr() {
		args = args[:1]
	}
	b := newBuilder(name, args...)
	add := bySummand[T](addScan[uint32, T], addScan[uint64, T], addScan[float32, T], addScan[float64, T])
	return b.build(fewTasks, func() {
		src := current(b, "src", src)
		dst := sized(b, "dst", dst, src.Len())
		if b.requireSameLength("dst", dst.Len(), "src", src.Len()); b.err == nil {
			add(b, dst, src, exclusive)
		}
	})
}

func addScan[S summand, T any](b *builder, dst, src *gpu.Buffer[T], exclusive bool) {
	if b.sequential() {
		b.thenCall(func(dst, src []S) { scanSequentially(exclusive, dst, src) }, gpu.Out(as[S](dst)), gpu.In(as[S](src)))
		return
	}
	tiles := divideUp(src.Len(), scanTile)
	b.then(scanTilesTask(blocks(tiles), exclusive, as[S](dst), as[S](src), newStatus[S](b, tiles)))
}

// scanItems is odd, so that threads which each read consecutive items use different banks of shared memory.
const (
	scanItems = 23
	scanTile  = threads * scanItems
)

// scanTiles passes a tile through shared memory, since a warp should access consecutive elements and a thread should add them.
//
//braid:kernel uint32 uint64 float32 float64
func scanTiles[T summand](t kernel.Thread, exclusive bool, dst, src []T, status []uint64) {
	me, tile := threadOf(t), takeTile(t, status)
	staged := kernel.Shared[[scanTile]T](t)
	var items [scanItems]T
	load(items[:], from(src, tile*scanTile+me), threads)
	for k := range scanItems {
		staged[k*threads+me] = items[k]
	}
	t.Sync()

	var sum T
	for k := range scanItems {
		sum += staged[me*scanItems+k]
	}
	sum, total := scanBlock(t, kernel.Shared[[warps]T](t), sum)
	prefix := lookBack(t, status, tile, total)
	for k := range scanItems {
		item := &staged[me*scanItems+k]
		*item = prefix + advance(exclusive, &sum, *item)
	}
	t.Sync()

	out := from(dst, tile*scanTile+me)
	for k := range scanItems {
		if k*threads < len(out) {
			out[k*threads] = staged[k*threads+me]
		}
	}
}

// advance adds v to a running sum, and returns the scan's result for v.
func advance[T summand](exclusive bool, sum *T, v T) T {
	result := *sum
	if *sum += v; !exclusive {
		result = *sum
	}
	return result
}

// scanSequentially makes the additions of scanTiles.
func scanSequentially[T summand](exclusive bool, dst, src []T) {
	var earlier sequentialLookBack[T]
	for start := 0; start < len(src); start += scanTile {
		in, out := src[start:min(start+scanTile, len(src))], dst[start:]
		var sums [threads]T
		for i, v := range in {
			sums[i/scanItems] += v
		}
		prefix := earlier.next(scanBlockSequentially(&sums))
		for i, v := range in {
			out[i] = prefix + advance(exclusive, &sums[i/scanItems], v)
		}
	}
}
