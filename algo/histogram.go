package algo

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// Histogram sets each counts[i] to the number of elements x of src for which edges[i] <= x < edges[i+1]. NaNs, and elements that
// are in no bin, are not counted. There is one more edge than there are counts, and at least two. The edges are copied now. They
// must increase, and may be infinite.
func Histogram[T Number](counts gpu.Array[int64], src gpu.Array[T], edges []T) *graph.Graph {
	b := newBuilder("Histogram", output("counts", counts), input("src", src))
	if counts, ok := counts.(*gpu.Buffer[int64]); ok {
		b.require(counts.Len() > 0, "counts is empty, and there must be a bin")
		b.require(len(edges) == counts.Len()+1, "the %d bins of counts need %d edges, and there are %d", counts.Len(), counts.Len()+1, len(edges))
	}
	b.require(len(edges) > 1, "there are %d edges, and one bin needs two", len(edges))
	for i := 1; i < len(edges) && b.err == nil; i++ {
		if increases := edges[i-1] < edges[i]; !increases {
			b.require(false, "the edges must increase, but edge %d is %v and edge %d is %v", i-1, edges[i-1], i, edges[i])
		}
	}
	return byWord[T](histogram[uint32, T], histogram[uint64, T])(b, counts, src, edges)
}

const (
	// sharedBins is the most bins that a block counts in shared memory, where atomics are much quicker.
	sharedBins      = 4096
	histogramBlocks = 1024
)

func histogram[W word, T Number](b *builder, counts gpu.Array[int64], src gpu.Array[T], edges []T) *graph.Graph {
	o, keys := ascending[T](), make([]W, len(edges))
	for i, edge := range edges {
		keys[i] = keyOf(o, wordOf[W](edge))
	}
	var onDevice *gpu.Buffer[W]
	if b.err == nil && !b.sequential() {
		onDevice = temporary[W](b, len(keys))
		b.then(graph.Upload(onDevice, keys))
	}
	return b.build(fewTasks, func() {
		if counts, src := sized(b, "counts", counts, len(keys)-1), current(b, "src", src); b.err == nil {
			addHistogram(b, o, counts, as[W](src), keys, onDevice)
		}
	})
}

// addHistogram takes the keys of the edges, and a buffer of them unless it is sequential.
func addHistogram[W word](b *builder, o order, counts *gpu.Buffer[int64], src *gpu.Buffer[W], keys []W, onDevice *gpu.Buffer[W]) {
	b.then(graph.Fill(counts, 0))
	if b.sequential() {
		b.thenCall(func(counts []int64, src []W) {
			for _, v := range src {
				if bin, ok := binOf(keys, keyOf(o, v)); ok {
					counts[bin]++
				}
			}
		}, counts, gpu.In(src))
		return
	}
	b.then(countBinsTask(blocks(min(divideUp(src.Len(), sharedBins), histogramBlocks)), o, counts, src, onDevice))
}

// binOf is a binary search that takes as many steps for any key.
func binOf[W word](edges []W, key W) (bin int, ok bool) {
	for n := len(edges) - 1; n > 1; n -= n >> 1 {
		if middle := bin + n>>1; edges[middle] <= key {
			bin = middle
		}
	}
	return bin, edges[0] <= key && key < edges[len(edges)-1]
}

//braid:kernel uint32 uint64
func countBins[W word](t kernel.Thread, o order, counts []int64, src, edges []W) {
	own := kernel.Shared[[sharedBins]uint32](t)[:min(len(counts), sharedBins)]
	for bin := threadOf(t); bin < len(own); bin += threads {
		own[bin] = 0
	}
	t.Sync()
	for i := t.Global().X; i < len(src); i += t.GridSize().X * threads {
		switch bin, ok := binOf(edges, keyOf(o, src[i])); {
		case ok && bin < len(own):
			kernel.AtomicAdd(&own[bin], 1)
		case ok:
			kernel.AtomicAdd(&counts[bin], 1)
		}
	}
	t.Sync()
	for bin := threadOf(t); bin < len(own); bin += threads {
		if own[bin] > 0 {
			kernel.AtomicAdd(&counts[bin], int64(own[bin]))
		}
	}
}
