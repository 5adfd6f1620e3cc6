package algo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
)

// arrays are the arguments of everyFunction. All have one element for each of x, but for those that have a comment.
type arrays struct {
	x, sorted, origins, sums, selected, keys, totals, random gpu.Array[int64]
	sum, least, place, kept, runs                            gpu.Array[int64] // one element
	top, places                                              gpu.Array[int64] // k
	counts                                                   gpu.Array[int64] // two
	keep                                                     gpu.Array[bool]
}

func (a *arrays) outputs() []*gpu.Array[int64] {
	return []*gpu.Array[int64]{&a.sum, &a.least, &a.place, &a.kept, &a.runs, &a.counts, &a.top, &a.places, &a.x, &a.sorted, &a.origins, &a.sums, &a.random, &a.selected, &a.keys, &a.totals}
}

// everyFunction downloads each output to got.
func everyFunction(a *arrays, in *[]int64, keep *[]bool, top *[]int64, got [][]int64) *graph.Graph {
	g := graph.New().Add(
		graph.UploadVar(a.x, in), graph.UploadVar(a.keep, keep), graph.UploadVar(a.top, top),
		graph.CopyVar(a.sorted, a.x), graph.CopyVar(a.origins, a.x), graph.CopyVar(a.random, a.x),
		algo.Sum(a.sum, a.x), algo.Min(a.least, a.x), algo.ArgMax(a.place, a.x), algo.Histogram(a.counts, a.x, []int64{0, 10, 50}),
		algo.TopK(a.top, a.places, a.x), algo.ExclusiveScan(a.sums, a.x), algo.Select(a.selected, a.kept, a.x, a.keep),
		algo.Uniform(a.random, 0, 1000, 1), algo.Scan(a.origins, a.origins), algo.SortPairs(a.sorted, a.origins), algo.Sort(a.random),
		algo.SumByKey(a.keys, a.totals, a.runs, a.sorted, a.origins),
	)
	for i, out := range a.outputs() {
		g.Add(graph.DownloadVar(&got[i], *out))
	}
	return g
}

func TestScratchGivesWhatBuffersGiveAndIsReplayed(t *testing.T) {
	each(t, sequential, func(r *rig) {
		varying := arrays{keep: graph.NewScratch[bool](r.device)}
		for _, out := range varying.outputs() {
			*out = graph.NewScratch[int64](r.device)
		}
		var in, top []int64
		var keep []bool
		got, want := make([][]int64, len(varying.outputs())), make([][]int64, len(varying.outputs()))
		g := everyFunction(&varying, &in, &keep, &top, got)

		for _, size := range [][2]int{{5, 2}, {0, 0}, {3 * algo.TournamentWidth, 7}, {algo.MaxRankSort + 9, algo.MaxRowK + 1}, {300, 300}} {
			n, k := size[0], size[1]
			in, keep, top = generate(n, func(int) int64 { return r.rand.Int64N(100) }), generate(n, func(i int) bool { return i%3 == 0 }), make([]int64, k)
			fixed := arrays{keep: blank[bool](r, n)}
			for i, out := range fixed.outputs() {
				*out = blank[int64](r, []int{1, 1, 1, 1, 1, 2, k, k, n}[min(i, 8)])
			}
			r.run(everyFunction(&fixed, &in, &keep, &top, want))
			gputest.Eventually(r, "these lengths are replayed", func() bool {
				before := r.scheduler.Stats().Replays
				require.NoError(r, r.scheduler.Run(r.Context(), g))
				for i := range want {
					require.Len(r, got[i], len(want[i]))
					written := []int64{int64(len(want[i])), want[3][0], want[4][0], want[4][0]}[max(i-12, 0)]
					same(r, want[i][:written], got[i][:written])
				}
				plan, err := r.scheduler.Plan(g)
				require.NoError(r, err)
				return int(r.scheduler.Stats().Replays-before) == len(plan.Segments())
			})
		}
	})
}

func TestTheKernelsOfASortRunOnScratch(t *testing.T) {
	r := newRig(t, interpreter)
	r.skipIfSlow()
	x, top, places := graph.NewScratch[int64](r.device), blank[int64](r, algo.MaxRowK+1), graph.NewScratch[int64](r.device)
	in := generate(algo.MaxRankSort+algo.SortTile, func(i int) int64 { return int64(i) })
	var got []int64
	r.run(graph.UploadVar(x, &in), algo.TopK(top, places, x), graph.DownloadVar(&got, places)) // it has the most tasks
	same(r, generate(top.Len(), func(i int) int64 { return int64(len(in) - 1 - i) }), got)
}

func TestTheLengthsOfScratchAreCheckedInEachRun(t *testing.T) {
	r := newRig(t, sequential)
	x, dst := graph.NewScratch[int32](r.device), blank[int32](r, 2)
	var in []int32
	g := graph.New().Add(graph.UploadVar(x, &in), algo.Scan(dst, x))
	in = []int32{1, 2, 3}
	require.ErrorContains(t, r.scheduler.Run(t.Context(), g), `task "algo.Scan": dst has 2 elements and src has 3`)
	in = []int32{4, 5}
	require.NoError(t, r.scheduler.Run(t.Context(), g))
	assert.Equal(t, []int32{4, 9}, get(r, dst))
	require.ErrorContains(t, algo.Sum(x, x).Check(), "dst overlaps src")
	require.ErrorContains(t, r.scheduler.Run(t.Context(), algo.Sort(x)), "keys: no earlier task")
}
