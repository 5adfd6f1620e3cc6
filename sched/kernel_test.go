package sched_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// A __constant__ table is a buffer like any other. The launch names it last, so that it follows the upload.
func Example_variable() {
	lookUp := &gpu.Kernel{
		Name: "lookUp",
		Source: `__constant__ float table[4];
			__global__ void lookUp(float* out) { out[threadIdx.x] = table[2 * threadIdx.x]; }`,
		Sim: func(out, table []float32) { out[0], out[1] = table[0], table[2] },
	}
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	d := p.Devices()[0]
	out, result := must(gpu.Alloc[float32](d, 2)), make([]float32, 2)

	table := must(gpu.Variable[float32](d, lookUp, "table", 4))
	g := graph.New().Add(
		graph.Upload(table, []float32{10, 20, 30, 40}),
		graph.Launch(lookUp, gpu.Dims{Grid: [3]int{1}, Block: [3]int{2}}, gpu.Out(out), gpu.In(table)),
		graph.Download(result, out),
	)
	fmt.Println(must(sched.New(p)).Run(context.Background(), g), result)
	// Output: <nil> [10 30]
}

func TestKernelsOfOneSourceShareItsVariablesInReplaysToo(t *testing.T) {
	const text = `static __constant__ unsigned step[2];
		namespace ns { __device__ unsigned total; }
		__global__ void first() { ns::total += step[0]; }
		template <int I> __global__ void other() { ns::total += step[I]; }
		template __global__ void other<1>();`
	first := &gpu.Kernel{Name: "first", Source: text, Sim: func(step, total []uint32) { total[0] += step[0] }}
	second := &gpu.Kernel{Name: "other<1>", Source: text, Sim: func(step, total []uint32) { total[0] += step[1] }}
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		step, total := must(gpu.Variable[uint32](d, first, "step", 2)), must(gpu.Variable[uint32](d, second, "ns::total", 1))
		in, out, want := make([]uint32, 2), []uint32{0}, uint32(0)
		g := graph.New().Add(graph.Upload(step, in), graph.Launch(first, gputest.One, gpu.In(step), total),
			graph.Launch(second, gputest.One, gpu.In(step), total), graph.Download(out, total))
		for round := range uint32(6) {
			in[0], in[1], want = round, 100*round, want+101*round
			require.NoError(t, run(t, s, g))
			require.Equal(t, want, out[0])
			s.AwaitBuilds()
		}
		assert.Positive(t, s.Stats().Replays)

		require.NoError(t, total.Free())
		assert.Equal(t, out, gputest.Read(t, must(gpu.Variable[uint32](d, first, "ns::total", 1))), "Free leaves the variable")
		_, err := gpu.Variable[uint64](d, first, "step", 2)
		require.ErrorContains(t, err, `kernel "first": variable "step" has 8 bytes, and 2 elements of uint64 have 16`)
		if !d.Simulated() {
			_, err := gpu.Variable[uint32](d, first, "absent", 1)
			require.ErrorContains(t, err, "no __constant__ or __device__ variable of that name")
			apart := &gpu.Kernel{Name: "other<0>", Source: text}
			require.ErrorContains(t, run(t, s, graph.Group(graph.Launch(apart, gputest.One, step))), "another instance of a template")
		}
	})
}

// Each block writes its own word, and then reads the next block's.
var rotate = &gpu.Kernel{Name: "rotate", Cooperative: true, Source: `#include <cooperative_groups.h>
	__global__ void rotate(unsigned* words, unsigned* sum) {
		if (threadIdx.x == 0) words[blockIdx.x]++;
		cooperative_groups::this_grid().sync();
		if (threadIdx.x == 0) atomicAdd(sum, words[(blockIdx.x + 1) % gridDim.x]);
	}`, Sim: func(words, sum []uint32) {
	for i := range words {
		words[i]++
		sum[0] += words[i]
	}
}}

func TestCooperativeKernelsRunEveryWay(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		dims := gpu.Dims{Block: [3]int{256}}
		blocks := must(d.ResidentBlocks(rotate, dims))
		require.Greater(t, blocks, 1)
		dims.Grid[0] = blocks
		var sums []*gpu.Buffer[uint32]
		launch := func() (*gpu.Kernel, gpu.Dims, any, any) {
			sums = append(sums, gputest.Zeros(t, d, 1))
			return rotate, dims, gputest.Zeros(t, d, blocks), sums[len(sums)-1]
		}
		k, _, words, sum := launch()
		chosen := late(func() *graph.Task { return graph.Launch(k, dims, words, sum) }, words.(gpu.Access), sum.(gpu.Access))
		graphs := []*graph.Graph{graph.Group(graph.Launch(launch())), graph.Group(graph.Launch(launch()), graph.Launch(launch())), graph.Group(chosen)}
		const rounds = 6
		for range rounds {
			var runs []*sched.Run
			for _, g := range graphs {
				runs = append(runs, s.Submit(t.Context(), g))
			}
			awaitAll(t, runs)
			s.AwaitBuilds()
		}
		for i, sum := range sums {
			assert.Equal(t, []uint32{uint32(blocks * rounds * (rounds + 1) / 2)}, gputest.Read(t, sum), "launch %d", i)
		}
		assert.Equal(t, 1, replaysIn(t, s, graphs[1]))

		dims.Grid[0]++
		require.ErrorContains(t, run(t, s, graph.Group(graph.Launch(launch()))), fmt.Sprintf("has room for %d: see Device.ResidentBlocks", blocks))
	})
}

func TestAPointerIsNullExactlyWhereSimGetsNil(t *testing.T) {
	isNull := &gpu.Kernel{
		Name: "isNull", Source: `__global__ void isNull(const unsigned* p, bool* out) { *out = p == nullptr; }`,
		Sim: func(p []uint32, out []bool) { out[0] = p == nil },
	}
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, out := gputest.Zeros(t, d, 2), gputest.Alloc(t, d, false)
		for i, c := range []struct {
			arg  any
			null bool
		}{{gpu.Null, true}, {x, false}, {must(gpu.Alloc[uint32](d, 0)), true}, {x.Slice(2, 2), false}} {
			require.NoError(t, run(t, s, graph.Group(graph.Launch(isNull, gputest.One, c.arg, out))))
			assert.Equal(t, []bool{c.null}, gputest.Read(t, out), "case %d", i)
		}
		require.ErrorContains(t, graph.Group(graph.Launch(isNull, gputest.One, nil, out)).Check(), "pass gpu.Null")
		require.ErrorContains(t, graph.Group(graph.Launch(isNull, gpu.Cover2D(1, 524_281), x, out)).Check(), "Cover2D covers at most 524,280 rows")
	})
}
