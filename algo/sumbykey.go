package algo

import (
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/kernel"
)

// SumByKey adds up the values of each run of consecutive equal keys. It stores the runs' first keys at the start of runKeys, their
// sums at the start of sums, and their number in count[0]. The rest of runKeys and sums stays as it is, and both are at least as
// long as keys. For one sum for each key, call [SortPairs] first.
//
// Keys are equal if cmp.Compare says so: all NaNs are, and so are -0 and 0. Values are added as by [Sum], and those of one run have
// no effect on another's sum. The temporary memory is about 10 bytes for each key.
func SumByKey[K, V Number](runKeys gpu.Array[K], sums gpu.Array[V], count gpu.Array[int64], keys gpu.Array[K], values gpu.Array[V]) *graph.Graph {
	b := newBuilder("SumByKey", output("runKeys", runKeys), output("sums", sums), output("count", first(count)), input("keys", keys), input("values", values))
	findRuns := byWord[K](addFindRuns[uint32, K], addFindRuns[uint64, K])
	sumRuns := bySummand[V](addSumRuns[uint32, V], addSumRuns[uint64, V], addSumRuns[float32, V], addSumRuns[float64, V])
	return b.build(sumByKeyTasks, func() {
		keys, values, count := current(b, "keys", keys), current(b, "values", values), result(b, "count", count)
		runKeys, sums := sized(b, "runKeys", runKeys, keys.Len()), sized(b, "sums", sums, keys.Len())
		b.requireSameLength("values", values.Len(), "keys", keys.Len())
		b.requireRoom("runKeys", runKeys.Len(), "keys", keys.Len())
		b.requireRoom("sums", sums.Len(), "keys", keys.Len())
		if starts := temporary[uint64](b, keys.Len()); b.err == nil {
			findRuns(b, runKeys.Slice(0, keys.Len()), starts, count, keys)
			sumRuns(b, sums.Slice(0, keys.Len()), starts, count, values)
		}
	})
}

func addFindRuns[W word, K Number](b *builder, runKeys *gpu.Buffer[K], starts *gpu.Buffer[uint64], count *gpu.Buffer[int64], keys *gpu.Buffer[K]) {
	isStart := temporary[bool](b, keys.Len())
	if b.err != nil {
		return
	}
	b.then(markRunsTask(graph.Over(keys), ascending[K](), isStart, as[W](keys)))
	addSelect[W](b, runKeys, count, keys, isStart)
	addSelect[uint64](b, starts, count, temporary[uint64](b, 0), isStart)
}

// fanOut is how many elements of one level of a sum tree are added for an element of the next.
const fanOut = 16

// addSumRuns builds a tree of sums over the values, so that one thread can add up a run of any length. The levels above the values
// lie one after another, and leave out the elements at the end that fill no group.
func addSumRuns[S summand, V any](b *builder, sums *gpu.Buffer[V], starts *gpu.Buffer[uint64], count *gpu.Buffer[int64], values *gpu.Buffer[V]) {
	tree := temporary[S](b, values.Len()/(fanOut-1))
	if b.err != nil {
		return
	}
	for level, used := as[S](values), 0; level.Len() >= fanOut; {
		next := tree.Slice(used, used+level.Len()/fanOut)
		b.then(sumGroupsTask(graph.Over(next), next, level))
		level, used = next, used+next.Len()
	}
	b.then(sumRunsTask(graph.Over(values), as[S](sums), starts, count, as[S](values), tree))
}

//braid:kernel uint32 uint64
func markRuns[W word](i kernel.Index, o order, isStart []bool, keys []W) {
	isStart[i] = i == 0 || keyOf(o, keys[i]) != keyOf(o, keys[i-1])
}

//braid:kernel uint32 uint64 float32 float64
func sumGroups[T summand](i kernel.Index, sums, level []T) {
	var sum T
	for _, v := range (*[fanOut]T)(level[i*fanOut:]) {
		sum += v
	}
	sums[i] = sum
}

// sumRuns adds the ends of a run that fill no group, and leaves the rest to the next level.
//
//braid:kernel uint32 uint64 float32 float64
func sumRuns[T summand](run kernel.Index, sums []T, starts []uint64, count []int64, level, tree []T) {
	if int64(run) >= count[0] {
		return
	}
	lo, hi := starts[run], uint64(len(level))
	if int64(run)+1 < count[0] {
		hi = starts[run+1]
	}
	var sum T
	for ; lo < hi; lo, hi = lo/fanOut, hi/fanOut {
		for ; lo < hi && lo%fanOut != 0; lo++ {
			sum += level[lo]
		}
		for ; lo < hi && hi%fanOut != 0; hi-- {
			sum += level[hi-1]
		}
		level, tree = tree[:len(level)/fanOut], tree[len(level)/fanOut:]
	}
	sums[run] = sum
}
