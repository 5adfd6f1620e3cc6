package algo

import (
	"math/bits"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// Select copies each src[i] for which keep[i] is true to the start of dst, in order, and stores their number in count[0].
// The rest of dst stays as it is. dst is at least as long as src, and T is any type of 4 or 8 bytes.
func Select[T any](dst gpu.Array[T], count gpu.Array[int64], src gpu.Array[T], keep gpu.Array[bool]) *graph.Graph {
	b := newBuilder("Select", output("dst", dst), output("count", first(count)), input("src", src), input("keep", keep))
	requireWords(b, "dst", dst)
	requireWords(b, "src", src)
	add := byWord[T](addSelect[uint32, T], addSelect[uint64, T])
	return b.build(fewTasks, func() {
		src, keep, count := current(b, "src", src), current(b, "keep", keep), result(b, "count", count)
		dst := sized(b, "dst", dst, src.Len())
		b.requireSameLength("keep", keep.Len(), "src", src.Len())
		if b.requireRoom("dst", dst.Len(), "src", src.Len()); b.err == nil {
			add(b, dst.Slice(0, src.Len()), count, src, keep)
		}
	})
}

// addSelect selects the indices themselves if src is empty.
func addSelect[W word, T any](b *builder, dst *gpu.Buffer[T], count *gpu.Buffer[int64], src *gpu.Buffer[T], keep *gpu.Buffer[bool]) {
	if b.sequential() {
		b.thenCall(selectSequentially[W], gpu.Out(as[W](dst)), gpu.Out(count), gpu.In(as[W](src)), gpu.In(keep))
		return
	}
	tiles := max(divideUp(keep.Len(), selectTile), 1)
	b.then(selectTilesTask(blocks(tiles), as[W](dst), count, as[W](src), as[uint8](keep), newStatus[uint64](b, tiles)))
}

const (
	selectItems = 20
	selectTile  = threads * selectItems
)

// selectTiles gives each warp consecutive elements, of which it packs the kept ones in shared memory.
//
//braid:kernel uint32 uint64
func selectTiles[W word](t kernel.Thread, dst []W, count []int64, src []W, keep []uint8, status []uint64) {
	tile := takeTile(t, status)
	mine := tile*selectTile + warpOf(t)*warpSize*selectItems + laneOf(t)
	var items [selectItems]W
	var flags [selectItems]uint8
	load(flags[:], from(keep, mine), warpSize)
	load(items[:], from(src, mine), warpSize)
	var kept uint32 // a bit for each item; the assembler would else load each flag only when its ballot comes
	for k, flag := range flags {
		kept |= uint32(min(flag, 1)) << k
	}
	if len(src) == 0 {
		for k := range selectItems {
			items[k] = W(mine + k*warpSize)
		}
	}

	staged, n := &kernel.Shared[[warps][warpSize * selectItems]W](t)[warpOf(t)], uint32(0)
	for k := range selectItems {
		isKept := kept&(1<<k) != 0
		lanes := kernel.Ballot(t, isKept)
		if isKept {
			staged[min(n+countBelow(t, lanes), uint32(len(staged)-1))] = items[k]
		}
		n += uint32(bits.OnesCount32(lanes))
	}
	counts := kernel.Shared[[warps]uint32](t)
	if laneOf(t) == 0 {
		counts[warpOf(t)] = n
	}
	t.Sync()

	var before, total uint32
	for warp := range warps {
		if warp == warpOf(t) {
			before = total
		}
		total += counts[warp]
	}
	prefix := int(lookBack(t, status, tile, uint64(total)))
	out := from(dst[prefix+int(before):][:n], laneOf(t))
	for k := range selectItems {
		if k*warpSize < len(out) {
			out[k*warpSize] = staged[k*warpSize+laneOf(t)]
		}
	}
	if tile == t.GridSize().X-1 && threadOf(t) == 0 {
		count[0] = int64(prefix) + int64(total)
	}
}

func selectSequentially[W word](dst []W, count []int64, src []W, keep []bool) {
	n := 0
	for i, kept := range keep {
		if !kept {
			continue
		}
		if dst[n] = W(i); len(src) > 0 {
			dst[n] = src[i]
		}
		n++
	}
	count[0] = int64(n)
}
