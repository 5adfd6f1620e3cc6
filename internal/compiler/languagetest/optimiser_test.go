package languagetest

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/kernel"
	"github.com/braid/braid/sched"
)

// edgePairs returns pairs of ints. Those with a negative or a huge one take the code for any launch.
func edgePairs() (pairs [][2]int) {
	edges := []int{0, 1, 30, 39, -2, math.MaxInt32, math.MinInt + 1}
	for _, a := range edges {
		for _, b := range edges {
			pairs = append(pairs, [2]int{a, b})
		}
	}
	return pairs
}

func panicOf(fn func()) (v any) {
	defer func() { v = recover() }()
	fn()
	return nil
}

func TestOptimisedKernelsStoreAndPanicAsGoDoes(t *testing.T) {
	const length = 40
	input := make([]int32, length)
	for i := range input {
		input[i] = int32(i*i%17 + 1)
	}
	compare := func(t *testing.T, p *gpu.Platform) {
		s, err := sched.New(p)
		require.NoError(t, err)
		x, out := gputest.Alloc(t, p.Devices()[0], input...), gputest.Alloc(t, p.Devices()[0], input...)
		for _, c := range []struct {
			native func(_ kernel.Index, a, b int, x, out []int32)
			task   func(_ graph.Range, a, b int, x, out gpu.Array[int32]) *graph.Task
		}{
			{constantsThatCancel, constantsThatCancelTask}, {indicesThatWrap, indicesThatWrapTask}, {dividesInALoop, dividesInALoopTask},
			{countsDown, countsDownTask}, {countsUnsigned, countsUnsignedTask}, {chainOfChoices, chainOfChoicesTask},
			{readsNeighbours, readsNeighboursTask}, {readsFarApart, readsFarApartTask},
		} {
			t.Run(c.task(graph.N(1), 0, 0, x, out).Name(), func(t *testing.T) {
				for _, pair := range edgePairs() {
					want := make([]int32, length)
					failure := panicOf(func() { c.native(0, pair[0], pair[1], input, want) })
					require.NoError(t, s.Run(t.Context(), graph.New().Add(graph.Fill(out, 0))))
					err := s.Run(t.Context(), graph.New().Add(c.task(graph.N(1), pair[0], pair[1], x, out)))
					if failure == nil {
						require.NoError(t, err, pair)
					} else {
						require.ErrorContains(t, err, fmt.Sprint(failure), pair)
					}
					require.Equal(t, want, gputest.Read(t, out), pair)
				}
			})
		}
	}
	withCompiledCode(t, compare)
}

func TestJoinedLoadsOf16BitsKeepOrderAndSignInAnyView(t *testing.T) {
	require.Contains(t, string(widensGroupsKernel.Image), "v4.u32")
	const groups = 5
	signed, unsigned := make([]int16, 8*groups+8), make([]uint16, 8*groups+8)
	for i := range signed {
		signed[i], unsigned[i] = int16(i*7919), uint16(i*12347)
	}
	withCompiledCode(t, func(t *testing.T, p *gpu.Platform) {
		s, err := sched.New(p)
		require.NoError(t, err)
		d, want := p.Devices()[0], make([][12]int32, groups)
		x, y, out := gputest.Alloc(t, d, signed...), gputest.Alloc(t, d, unsigned...), gputest.Alloc(t, d, want...)
		for offset := range 9 {
			for i := range kernel.Index(groups) {
				widensGroups(i, signed[offset:], unsigned[offset:], want)
			}
			task := widensGroupsTask(graph.Over(out), x.Slice(offset, x.Len()), y.Slice(offset, y.Len()), out)
			require.NoError(t, s.Run(t.Context(), graph.New().Add(task)))
			require.Equal(t, want, gputest.Read(t, out), offset)
		}
	})
}

// withCompiledCode calls compare for each back end, and for the interpreter.
func withCompiledCode(t *testing.T, compare func(*testing.T, *gpu.Platform)) {
	gputest.Each(t, compare)
	t.Run("interpret", func(t *testing.T) {
		p, _ := gputest.Sim(t, sim.Interpret(true))
		compare(t, p)
	})
}
