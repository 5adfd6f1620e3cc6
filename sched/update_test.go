package sched_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// Batches and Late tasks put one kernel in a node that was made for another. Only CUDA can show what that loses.

// oddSource has kernels that each need something else of the driver. All fold what they saw into one word.
const oddSource = `
#if __CUDA_ARCH__ >= 900
#define IN_PAIRS __cluster_dims__(2)
#else
#define IN_PAIRS
#endif
__device__ void fold(unsigned* x, unsigned v) {
	unsigned cluster = 1;
#if __CUDA_ARCH__ >= 900
	asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
#endif
	if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z == 0)
		*x = *x * 31 + v + 3 * cluster + 5 * gridDim.x * gridDim.y * gridDim.z + 7 * blockDim.x * blockDim.y * blockDim.z;
}
struct Wide { unsigned words[1000]; };
extern "C" {
__global__ void plain(unsigned* x, unsigned v) { fold(x, v); }
__global__ void wide(unsigned* x, Wide w) { fold(x, w.words[0] + w.words[999]); }
__global__ void IN_PAIRS paired(unsigned* x, unsigned v) { fold(x, v); }
__global__ void __launch_bounds__(32) bounded(unsigned* x, unsigned v) { fold(x, v); }
__global__ void printing(unsigned* x, unsigned v) { fold(x, v + printf("%s", "")); }
__global__ void sharing(unsigned* x, unsigned v) {
	extern __shared__ volatile unsigned shared[];
	shared[15000] = v;
	fold(x, shared[15000]);
}
__global__ void stacked(unsigned* x, unsigned v) {
	volatile unsigned stack[1500];
	for (int i = 0; i < 1500; i++) stack[i] = i * v;
	fold(x, stack[v % 1500]);
}
__global__ void allocating(unsigned* x, unsigned v) {
	volatile unsigned* p = (unsigned*)malloc(4);
	if (p) *p = v;
	fold(x, p ? *p : 0);
	free((void*)p);
}
}`

func odd(name string, dims gpu.Dims, x *gpu.Buffer[uint32], v uint32) *graph.Task {
	k := &gpu.Kernel{Name: name, Source: oddSource}
	if name == "wide" {
		return graph.Launch(k, dims, x, [1000]uint32{0: v, 999: v * v})
	}
	return graph.Launch(k, dims, x, v)
}

func dimsOf(grid, block int) gpu.Dims { return gpu.Dims{Grid: [3]int{grid}, Block: [3]int{block}} }

type oddKind struct {
	name string
	dims gpu.Dims
}

var oddKinds = []oddKind{
	{"plain", gputest.One}, {"plain", gpu.Dims{Grid: [3]int{300, 5, 2}, Block: [3]int{8, 8, 16}}}, {"wide", gputest.One},
	{"bounded", dimsOf(2, 32)}, {"printing", gputest.One}, {"stacked", dimsOf(200, 64)}, {"allocating", gputest.One},
	{"sharing", gpu.Dims{Grid: [3]int{3}, Block: [3]int{1}, SharedBytes: 61 << 10}}, {"paired", dimsOf(4, 32)}, {"paired", dimsOf(6, 8)},
}

func countedCUDA(t *testing.T) (*gpu.Platform, *gputest.Counts) {
	gputest.CUDA(t) // which skips the test if there is no GPU
	backend, counts := gputest.Counted(cudart.New())
	return gputest.Open(t, backend), counts
}

// checkOddKernels has launch make so many launches on a scheduler that uses CUDA Graphs, and on one that does not.
// Each kind is in turn that of the first of them, which the nodes are made with. Random kinds follow.
func checkOddKernels(t *testing.T, first, all int, launch func(s *sched.Scheduler, tasks []*graph.Task, x *gpu.Buffer[uint32])) *gputest.Counts {
	p, counts := countedCUDA(t)
	for seed, opener := range oddKinds {
		r, kinds := rand.New(rand.NewPCG(uint64(seed), 0)), slices.Repeat([]oddKind{opener}, first)
		for len(kinds) < all {
			// A kernel in clusters goes on a stream, and must leave room for the others.
			if kind := oddKinds[r.IntN(len(oddKinds))]; kind.name != "paired" || r.IntN(8) == 0 {
				kinds = append(kinds, kind)
			}
		}
		var results [][]uint32
		for _, graphs := range []bool{true, false} {
			s, x := newScheduler(t, p, sched.Replay(graphs)), gputest.Zeros(t, p.Devices()[0], all)
			tasks := make([]*graph.Task, all)
			for i, kind := range kinds {
				tasks[i] = odd(kind.name, kind.dims, x.Slice(i, i+1), uint32(i))
			}
			launch(s, tasks, x)
			results = append(results, gputest.Read(t, x))
			require.NoError(t, s.Close())
		}
		wrong := map[string]int{}
		for i, kind := range kinds {
			if results[0][i] != results[1][i] {
				wrong[kind.name]++
			}
		}
		assert.Empty(t, wrong, "after %v", opener)
	}
	return counts
}

func TestAnyKernelDoesInABatchWhatItDoesAlone(t *testing.T) {
	counts := checkOddKernels(t, batchLength, 50*batchLength, func(s *sched.Scheduler, tasks []*graph.Task, _ *gpu.Buffer[uint32]) {
		g := graph.New()
		for _, task := range tasks {
			g.Then(task)
		}
		require.NoError(t, run(t, s, g))
	})
	assert.GreaterOrEqual(t, int(counts.GraphLaunches.Load()), 16*len(oddKinds), "CUDA takes these kernels")
}

func TestABatchFollowsTheDevicesStackLimit(t *testing.T) {
	p, counts := countedCUDA(t)
	s, d := newScheduler(t, p), p.Devices()[0]
	before, usual := buildChainGraphs(t, s, counts), must(d.Limit(gpu.LimitStackSize))
	require.NoError(t, d.SetLimit(gpu.LimitStackSize, 16<<10))
	defer func() { require.NoError(t, d.SetLimit(gpu.LimitStackSize, usual)) }()
	deep := &gpu.Kernel{Name: "deep", Source: `
		__device__ __noinline__ unsigned sum(unsigned n) {
			volatile unsigned frame[16];
			frame[n % 16] = n;
			unsigned below = n ? sum(n - 1) : 0;
			return below + frame[n % 16];
		}
		extern "C" __global__ void deep(unsigned* x, unsigned n) { atomicAdd(x, sum(n)); }`}
	x := gputest.Zeros(t, d, 1)
	require.NoError(t, run(t, s, chain(3*batchLength, func() *graph.Task { return graph.Launch(deep, dimsOf(100, 64), x, uint32(80)) })))
	assert.Equal(t, []uint32{3 * batchLength * 6400 * (80 * 81 / 2)}, gputest.Read(t, x))
	assert.Equal(t, before+3, counts.GraphLaunches.Load())
}

func TestAnyKernelThatLateChoosesDoesInAReplayWhatItDoesAlone(t *testing.T) {
	built := 0
	checkOddKernels(t, 5, 200, func(s *sched.Scheduler, tasks []*graph.Task, x *gpu.Buffer[uint32]) {
		var next *graph.Task
		g := graph.Group(late(func() *graph.Task { return next }, x), emptyKernel())
		for _, next = range tasks {
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
		}
		built += int(min(s.Stats().Replays, 1))
	})
	assert.GreaterOrEqual(t, built, len(oddKinds)-2, "all but those in clusters")
}

func TestALaunchThatTheDriverRefusesIsNamedThoughItWasToBeBatched(t *testing.T) {
	p := gputest.CUDA(t)
	for name, dims := range map[string]gpu.Dims{"bounded": dimsOf(1, 64), "paired": dimsOf(3, 1)} {
		for _, at := range []int{0, 5, batchLength + 5} {
			var outcomes []string
			for _, batched := range []bool{true, false} {
				s, x, g := newScheduler(t, p, sched.Replay(batched)), gputest.Zeros(t, p.Devices()[0], 1), graph.New()
				for i := range 3 * batchLength {
					if i == at {
						g.Then(odd(name, dims, x, 1).Named("culprit"))
					}
					g.Then(odd("plain", gputest.One, x, uint32(i)))
				}
				err := run(t, s, g)
				if name == "bounded" { // only some devices have clusters
					require.ErrorContains(t, err, "culprit")
				}
				outcomes = append(outcomes, fmt.Sprint(err, gputest.Read(t, x)))
				require.NoError(t, s.Close())
			}
			assert.Equal(t, outcomes[1], outcomes[0], "%s at %d", name, at)
		}
	}
}
