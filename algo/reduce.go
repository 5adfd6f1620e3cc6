package algo

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/devlib"
	"github.com/braid/braid/kernel"
)

// Sum stores the sum of src in dst[0], or zero if src is empty. Integers wrap around. Floats are added in an order that depends
// only on their number, and a NaN makes the sum NaN.
func Sum[T Number](dst, src gpu.Array[T]) *graph.Graph {
	return reduce("Sum", dst, src, bySummand[T](addSum[uint32, T], addSum[uint64, T], addSum[float32, T], addSum[float64, T]))
}

// Min stores the least element of src in dst[0]. As with the built-in min, a NaN makes the result NaN, and -0 is less than 0.
// If src is empty, the result is the largest T, which for a float is +Inf.
func Min[T Number](dst, src gpu.Array[T]) *graph.Graph {
	return extreme("Min", ascending[T]().reversed(), devlib.Min[T]{}.Identity(), dst, src)
}

// Max is like [Min], for the built-in max. If src is empty, the result is the smallest T, which for a float is -Inf.
func Max[T Number](dst, src gpu.Array[T]) *graph.Graph {
	return extreme("Max", ascending[T](), devlib.Max[T]{}.Identity(), dst, src)
}

// ArgMax stores in dst[0] the index of the first of the largest elements of src, or -1 if src is empty. Like [TopK], and unlike
// [Max], it compares as cmp.Compare does: a NaN is less than any number, and -0 equals 0.
func ArgMax[T Number](dst gpu.Array[int64], src gpu.Array[T]) *graph.Graph {
	return reduce("ArgMax", dst, src, byWord[T](addArgMax[uint32, T], addArgMax[uint64, T]))
}

func reduce[R, T any](name string, dst gpu.Array[R], src gpu.Array[T], add func(*builder, *gpu.Buffer[R], *gpu.Buffer[T])) *graph.Graph {
	b := newBuilder(name, output("dst", first(dst)), input("src", src))
	return b.build(fewTasks, func() {
		if dst, src := result(b, "dst", dst), current(b, "src", src); b.err == nil {
			add(b, dst, src)
		}
	})
}

func extreme[T Number](name string, o order, identity T, dst, src gpu.Array[T]) *graph.Graph {
	return reduce(name, dst, src, func(b *builder, dst, src *gpu.Buffer[T]) {
		if src.Len() == 0 {
			b.then(graph.Fill(dst, identity))
			return
		}
		byWord[T](addExtreme[uint32, T], addExtreme[uint64, T])(b, o.asBuiltins(), dst, src)
	})
}

func addSum[S summand, T any](b *builder, dst, src *gpu.Buffer[T]) {
	b.then(sumColumnsTask(columns(src.Len()), as[S](src), as[S](dst)))
}

func addExtreme[W word, T any](b *builder, o order, dst, src *gpu.Buffer[T]) {
	b.then(greatestKeyTask(columns(src.Len()), o, as[W](src), as[W](dst)), keysToNumbersTask(graph.Over(dst), o, as[W](dst)))
}

func addArgMax[W word, T Number](b *builder, dst *gpu.Buffer[int64], src *gpu.Buffer[T]) {
	if src.Len() == 0 {
		b.then(graph.Fill(dst, -1))
		return
	}
	o, over, key := ascending[T](), columns(src.Len()), temporary[W](b, 1)
	b.then(greatestKeyTask(over, o, as[W](src), key), findKeyTask(over, o, as[W](src), key, dst))
}

// A reduction sees each tile as rows of one element for each thread, and has an index for each column. A thread then has a whole
// column's loads in flight at once.
const (
	columnItems = 16
	columnTile  = threads * columnItems
)

func columns(n int) graph.Range { return graph.N(n/columnTile*threads + min(n%columnTile, threads)) }

// topOf returns the index of a column's first element.
func topOf(column kernel.Index) int {
	return int(column)&^(threads-1)*columnItems + int(column)&(threads-1)
}

// visitColumn calls visit with each element of a column, and its index.
func visitColumn[T any](column kernel.Index, src []T, visit func(i int, v T)) {
	var items [columnItems]T
	rest := from(src, topOf(column))
	load(items[:], rest, threads)
	for k, v := range items {
		if k*threads < len(rest) {
			visit(topOf(column)+k*threads, v)
		}
	}
}

//braid:kernel uint32 uint64 float32 float64
func sumColumns[T summand](column kernel.Index, src []T, total kernel.Sum[T]) {
	var items [columnItems]T
	load(items[:], from(src, topOf(column)), threads)
	for half := columnItems / 2; half > 0; half /= 2 { // pairwise, which is more accurate
		for k := range half {
			items[k] += items[k+half]
		}
	}
	total.Add(items[0])
}

//braid:kernel uint32 uint64
func greatestKey[W word](column kernel.Index, o order, src []W, greatest kernel.Max[W]) {
	visitColumn(column, src, func(_ int, v W) { greatest.Add(keyOf(o, v)) })
}

//braid:kernel uint32 uint64
func keysToNumbers[W word](i kernel.Index, o order, keys []W) { keys[i] = numberOf(o, keys[i]) }

//braid:kernel uint32 uint64
func findKey[W word](column kernel.Index, o order, src, key []W, index kernel.Min[int64]) {
	want := key[0]
	visitColumn(column, src, func(i int, v W) {
		if keyOf(o, v) == want {
			index.Add(int64(i))
		}
	})
}
