package kerneltest

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
)

// replaysFor calls check with a first case until the graph that it runs is replayed, and then with each case, all of which must be.
func replaysFor[T any](m machine, check func(T), cases ...T) {
	replays := func(c T) bool {
		before := m.s.Stats().Replays
		check(c)
		return m.s.Stats().Replays > before
	}
	gputest.Eventually(m, "the graph is replayed", func() bool { return replays(cases[0]) })
	for _, c := range cases {
		assert.True(m, replays(c), "%v is replayed", c)
	}
}

func ascending(n int, first uint32) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = first + uint32(i)
	}
	return values
}

func TestScratchIsAnArgumentLikeABuffer(t *testing.T) {
	each(t, func(m machine) {
		var in, out, sum []uint32
		var iota []int64
		var first int
		var v uint32
		x, y, total, places := graph.NewScratch[uint32](m.d), graph.NewScratch[uint32](m.d), graph.NewScratch[uint32](m.d), graph.NewScratch[int64](m.d)
		g := graph.New().Add(
			graph.UploadVar(x, &in),
			incrementTask(graph.Over(x), x),
			graph.CopyVar(y, x),
			graph.Launch(gputest.Add, gpu.Cover(0), graph.Len[int32](graph.Over(y)), graph.Var(&v), y).Cover(graph.Over(y)),
			sumOfTask(graph.Over(x), x, total),
			iota64Task(graph.Over(places), 0, places).Bind("first", &first).Size(places, graph.Over(y)),
			graph.DownloadVar(&out, y), graph.DownloadVar(&sum, total), graph.DownloadVar(&iota, places),
		)
		replaysFor(m, func(n int) {
			in, v, first = ascending(n, 0), v+1, first-3
			require.NoError(m, m.s.Run(m.Context(), g))
			require.True(m, slices.Equal(ascending(n, 1+v), out), n)
			require.Equal(m, []uint32{uint32(n * (n + 1) / 2)}, sum)
			require.Len(m, iota, n)
			require.True(m, n == 0 || iota[n-1] == int64(first+n-1))
		}, 5, 1, 0, 300_000, 257, 0, 5)
	})
}

func TestRangesAndValuesFollowVariables(t *testing.T) {
	each(t, func(m machine) {
		type run struct{ width, height, n int }
		var now run
		var in []float32
		var by float32
		var blank int32
		marks, x, counts := zeros[int32](m, 12), zeros[float32](m, 4), zeros[uint32](m, 600)
		g := graph.New().Add(
			graph.FillVar(marks, &blank), markTask(graph.N2Var(&now.width, &now.height), 0, marks).Bind("width", &now.width),
			graph.Fill(x, 1), graph.UploadVar(x, &in), scaleTask(graph.NVar(&now.n), 0, x).Bind("by", &by),
			graph.Fill(counts, 0), graph.Launch(gputest.Add, gpu.Cover(1), int32(600), uint32(1), counts).Cover(graph.NVar(&now.n)),
		)
		replaysFor(m, func(r run) {
			now, in, by, blank = r, []float32{5, 6, 7}[:r.n%4], by+1, blank+1
			require.NoError(m, m.s.Run(m.Context(), g))
			wantMarks, wantX := slices.Repeat([]int32{blank}, 12), []float32{1, 1, 1, 1}
			for i := range r.width * r.height {
				wantMarks[i] += int32(i/r.width<<16 | i%r.width)
			}
			copy(wantX, in)
			for i := range r.n {
				wantX[i] *= by
			}
			require.Equal(m, wantMarks, read(m, marks))
			require.Equal(m, wantX, read(m, x))
			require.EqualValues(m, min(r.n, 1), read(m, counts)[0])
		}, run{3, 2, 2}, run{2, 6, 4}, run{4, 0, 0}, run{0, 1, 3})
	})
}

func TestAVariableIsReadAfterWhatSetsIt(t *testing.T) {
	each(t, func(m machine) {
		pinned, err := gpu.AllocHost[int64](m.d, 1)
		require.NoError(m, err)
		for _, n := range [][]int64{{0}, pinned.Data()} {
			var first int
			count, x := zeros[int64](m, 1), zeros[uint32](m, 20)
			g := graph.New().Add(
				graph.Host("set", func(context.Context) error {
					first++
					return nil
				}).Uses(gpu.Out(graph.Var(&first))),
				iota64Task(graph.N(1), 0, count).Bind("first", &first),
				graph.Download(n, count),
				incrementTask(graph.NVar(&n[0]), x),
			)
			for range 20 {
				require.NoError(m, m.s.Run(m.Context(), g))
			}
			want := ascending(20, 1)
			slices.Reverse(want)
			assert.Equal(m, want, read(m, x))
		}
	})
}

func TestTasksThatVaryWorkInBodiesAndFromLate(t *testing.T) {
	each(t, func(m machine) {
		x, in := graph.NewScratch[uint32](m.d), []uint32{1, 2}
		var out []uint32
		m.must(
			graph.UploadVar(x, &in),
			graph.Repeat("thrice", 3, graph.Group(incrementTask(graph.Over(x), x))),
			graph.Late("late", func(context.Context) (*graph.Task, error) { return incrementTask(graph.N(1), x), nil }).Uses(x),
			graph.DownloadVar(&out, x),
		)
		assert.Equal(m, []uint32{5, 5}, out)
	})
}

func TestTheUsesOfTasksThatVaryAreInferred(t *testing.T) {
	each(t, func(m machine) {
		x, one := graph.NewScratch[uint32](m.d), 1
		sum := func() *graph.Task { return sumOfTask(graph.NVar(&one), x, zeros[uint32](m, 1)) }
		adding := func() *graph.Task { return incrementTask(graph.Over(zeros[uint32](m, 1)), x) }
		require.NoError(m, graph.Group(sum(), sum()).Check())
		require.ErrorContains(m, graph.Group(sum(), adding()).Check(), "conflict")
		require.NoError(m, graph.Group(adding().Override(gpu.Atomic(x)), adding().Override(gpu.Atomic(x))).Check())
	})
}

func TestMistakesInTasksThatVary(t *testing.T) {
	each(t, func(m machine) {
		x, floats, buffer := graph.NewScratch[uint32](m.d), graph.NewScratch[float32](m.d), zeros[uint32](m, 2)
		negative, huge, three, by := -1, math.MaxInt32+1, []uint32{1, 2, 3}, float32(0)
		for want, task := range map[string]*graph.Task{
			`Bind("bye"): the kernel has no parameter`:  scaleTask(graph.N(1), 0, floats).Bind("bye", &by),
			"it takes a *float32, and was given a *int": scaleTask(graph.N(1), 0, floats).Bind("by", &huge),
			"and was given a float32":                   scaleTask(graph.N(1), 0, floats).Bind("by", by),
			"the pointer is nil":                        scaleTask(graph.N(1), 0, floats).Bind("by", (*float32)(nil)),
			"pass graph.Var to Launch":                  graph.Launch(gputest.Add, gputest.One, int32(1), uint32(1), buffer).Bind("v", &by),
			"Cover: the task is not a launch":           graph.Fill(buffer, 1).Cover(graph.N(1)),
			"Cover: the task follows a range already":   markTask(graph.N2Var(&huge, &huge), 0, zeros[int32](m, 1)).Cover(graph.N(1)),
			"only scratch memory can be given a length": incrementTask(graph.N(1), buffer).Size(buffer, graph.N(1)),
			"not an argument that the task writes":      sumOfTask(graph.N(1), x, buffer).Size(x, graph.N(1)),
			"is a buffer of float32":                    graph.Launch(incrementKernel, gpu.Indices(1), floats),
			"whose size is not fixed":                   graph.Launch(gputest.Add, gputest.One, graph.Var(&huge), uint32(1), x),
			"to choose among buffers, use graph.Late":   graph.Launch(gputest.Add, gputest.One, int32(1), uint32(1), graph.Var(&buffer)),
			"a buffer or a pointer is nil":              graph.UploadVar(x, nil),
			"the argument of NVar is nil":               incrementTask(graph.NVar[int](nil), x),
		} {
			require.ErrorContains(m, graph.Group(task).Check(), want)
		}
		for want, task := range map[string]*graph.Task{
			"has given the scratch memory a length":               incrementTask(graph.Over(x), x),
			"its range has the negative size -1":                  incrementTask(graph.NVar(&negative), buffer),
			"the source has 3 elements, and the destination only": graph.UploadVar(buffer, &three),
			"the length 2147483648 is too large for int32":        graph.Launch(gputest.Add, gputest.One, graph.Len[int32](graph.NVar(&huge)), uint32(1), buffer),
		} {
			require.ErrorContains(m, m.run(task), want)
		}
		err := m.run(graph.FillVar(x, new(uint32)).Size(x, graph.N(2)), incrementTask(graph.N(3), x))
		require.ErrorContains(m, err, "index out of range [2] with length 2")
	})
}
