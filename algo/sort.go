package algo

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
)

// Sort sorts keys in ascending order, as cmp.Compare orders them: NaNs are equal and first, and -0 equals 0. It is stable, and
// changes no key's bits. Its temporary memory is a copy of the keys, and up to half a byte for each.
//
// A run that is cancelled may leave the keys in another order, but loses none.
func Sort[K Number](keys gpu.Array[K]) *graph.Graph {
	b := newBuilder("Sort", output("keys", keys))
	return b.build(sortTasks, func() {
		if keys := current(b, "keys", keys); b.err == nil {
			addSort(b, ascending[K](), keys, keys.Slice(0, 0))
		}
	})
}

// SortPairs is like [Sort], and moves each value with its key. The buffers have the same length, and V is any type of 4 or 8 bytes.
func SortPairs[K Number, V any](keys gpu.Array[K], values gpu.Array[V]) *graph.Graph {
	b := newBuilder("SortPairs", output("keys", keys), output("values", values))
	requireWords(b, "values", values)
	return b.build(sortTasks, func() {
		keys, values := current(b, "keys", keys), current(b, "values", values)
		if b.requireSameLength("values", values.Len(), "keys", keys.Len()); b.err == nil {
			addSort(b, ascending[K](), keys, values)
		}
	})
}

// addSort takes no values, or one for each key.
func addSort[K, V any](b *builder, o order, keys *gpu.Buffer[K], values *gpu.Buffer[V]) {
	switch {
	case isWide[K]() && isWide[V]():
		addSortOfWords[uint64](b, o, as[uint64](keys), as[uint64](values))
	case isWide[K]():
		addSortOfWords[uint64](b, o, as[uint64](keys), as[uint32](values))
	case isWide[V]():
		addSortOfWords[uint64](b, o, as[uint32](keys), as[uint64](values))
	default:
		addSortOfWords[uint32](b, o, as[uint32](keys), as[uint32](values))
	}
}

// addSortOfWords takes the wider of K and V first.
func addSortOfWords[Wider, K, V word](b *builder, o order, keys *gpu.Buffer[K], values *gpu.Buffer[V]) {
	switch {
	case b.sequential():
		b.thenCall(func(keys []K, values []V) { sortSequentially(o, keys, values) }, keys, values)
	case keys.Len() <= maxRankSort:
		addRankSort(b, o, keys, values)
	default:
		addRadixSort[Wider](b, o, keys, values)
	}
}

// sortSequentially is a radix sort too.
func sortSequentially[K, V word](o order, keys []K, values []V) {
	otherKeys, otherValues := make([]K, len(keys)), make([]V, len(values))
	for shift := uint32(0); shift < uint32(8*sizeOf[K]()); shift += digitBits {
		var offsets [radix]int
		for _, key := range keys {
			offsets[digitOf(o, key, shift)]++
		}
		sum := 0
		for digit, count := range offsets {
			offsets[digit], sum = sum, sum+count
		}
		for i, key := range keys {
			to := &offsets[digitOf(o, key, shift)]
			if otherKeys[*to] = key; len(values) > 0 {
				otherValues[*to] = values[i]
			}
			*to++
		}
		keys, otherKeys, values, otherValues = otherKeys, keys, otherValues, values
	}
}
