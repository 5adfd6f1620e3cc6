package algo

import (
	"math"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// MaxRowK is the most elements that [TopKRows] finds in a row.
const MaxRowK = 1024

// TopK stores the k largest elements of src in values, largest first, and their indices in indices. k is the length of both,
// and at most that of src. Of equal elements, the one with the lower index comes first. It compares as cmp.Compare does: a NaN
// is less than any number, and -0 equals 0.
//
// For a k up to [MaxRowK] it reads src once. For a larger k it sorts a copy, and needs temporary memory for two copies of src
// and two of its indices.
func TopK[T Number](values gpu.Array[T], indices gpu.Array[int64], src gpu.Array[T]) *graph.Graph {
	b := newBuilder("TopK", output("values", values), output("indices", indices), input("src", src))
	return b.build(topKTasks, func() {
		values, indices, src := topArguments(b, values, indices, src)
		b.require(values.Len() <= src.Len(), "values asks for the %d largest elements, and src has only %d", values.Len(), src.Len())
		switch k := values.Len(); {
		case b.err != nil:
		case k > MaxRowK:
			addTopBySorting(b, values, indices, src)
		case k > 0:
			addTournament(b, values, indices, src)
		}
	})
}

// topArguments returns the buffers of a TopK or a TopKRows.
func topArguments[T any](b *builder, values gpu.Array[T], indices gpu.Array[int64], src gpu.Array[T]) (*gpu.Buffer[T], *gpu.Buffer[int64], *gpu.Buffer[T]) {
	top := current(b, "values", values)
	places := sized(b, "indices", indices, top.Len())
	b.requireSameLength("indices", places.Len(), "values", top.Len())
	return top, places, current(b, "src", src)
}

// TopKRows is [TopK] for each row of a matrix, with indices that count from the start of the row. src, values and indices each
// have so many rows, one after another. A row of values has at most [MaxRowK] elements, and one of src fewer than 2^31.
//
// It is one launch with no temporary memory, so a graph.Late task can return it. Each row gets one block of threads, so for
// a few long rows TopK is faster.
func TopKRows[T Number](values gpu.Array[T], indices gpu.Array[int64], src gpu.Array[T], rows int) *graph.Task {
	b := newBuilder("TopKRows", output("values", values), output("indices", indices), input("src", src))
	return b.finish(1, func() {
		values, indices, src := topArguments(b, values, indices, src)
		b.require(rows > 0 || rows == 0 && src.Len()+values.Len() == 0, "the buffers cannot have %d rows", rows)
		k, width := values.Len()/max(rows, 1), src.Len()/max(rows, 1)
		b.require(rows*k == values.Len() && rows*width == src.Len(), "values has %d elements and src has %d, but both must be multiples of the %d rows", values.Len(), src.Len(), rows)
		b.require(k <= min(width, MaxRowK), "values asks for the %d largest elements of a row of %d, and the most is %d", k, width, min(width, MaxRowK))
		b.require(width <= math.MaxInt32, "a row of src has %d elements, and the most is %d: use TopK", width, math.MaxInt32)
		if b.err == nil {
			addTopOfRows(b, rowLayout{rows: min(rows, values.Len()), width: width, k: k}, values, indices, src, indices.Slice(0, 0))
		}
	})[0]
}

// A round of a tournament has at most so many rows, of at least this width.
const (
	tournamentRows  = 1024
	tournamentWidth = 16 * MaxRowK
)

// addTournament cuts src into rows, and goes on with the k largest of each, until one row is left. Equal elements stay in the
// order of their indices throughout.
func addTournament[T Number](b *builder, values *gpu.Buffer[T], indices *gpu.Buffer[int64], src *gpu.Buffer[T]) {
	k, origins := values.Len(), indices.Slice(0, 0)
	for src.Len() >= 2*tournamentWidth {
		rows := min(src.Len()/tournamentWidth, tournamentRows)
		winners, theirOrigins := temporary[T](b, rows*k), temporary[int64](b, rows*k)
		if b.err != nil {
			return
		}
		addTopOfRows(b, rowLayout{rows: rows, width: src.Len() / rows, k: k, absolute: true}, winners, theirOrigins, src, origins)
		src, origins = winners, theirOrigins
	}
	addTopOfRows(b, rowLayout{rows: 1, width: src.Len(), k: k}, values, indices, src, origins)
}

func addTopOfRows[T Number](b *builder, l rowLayout, values *gpu.Buffer[T], indices *gpu.Buffer[int64], src *gpu.Buffer[T], origins *gpu.Buffer[int64]) {
	if o := ascending[T]().reversed(); isWide[T]() {
		addFirstOfRows(b, o, l, as[uint64](values), indices, as[uint64](src), origins)
	} else {
		addFirstOfRows(b, o, l, as[uint32](values), indices, as[uint32](src), origins)
	}
}

func addTopBySorting[T Number](b *builder, values *gpu.Buffer[T], indices *gpu.Buffer[int64], src *gpu.Buffer[T]) {
	sorted, origins := temporary[T](b, src.Len()), temporary[int64](b, src.Len())
	if b.err != nil {
		return
	}
	b.then(graph.Copy(sorted, src), enumerateTask(graph.Over(origins), origins))
	addSort(b, ascending[T]().reversed(), sorted, origins)
	b.then(graph.Copy(values, sorted.Slice(0, values.Len())), graph.Copy(indices, origins.Slice(0, indices.Len())))
}

//braid:kernel
func enumerate(i kernel.Index, indices []int64) { indices[i] = int64(i) }
