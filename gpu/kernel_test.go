package gpu_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/gputest"
)

type pair struct {
	Small int8
	Large float64
}

var gather = &gpu.Kernel{
	Name: "gather",
	Source: `struct Pair { signed char small; double large; };
	extern "C" __global__ void gather(bool a, const short* b, double c, unsigned char d, Pair e, float4 f, long long g, double* out) {
		double all[] = {double(a), double(b[0]), c, double(d), double(e.small), e.large, f.x, f.w, double(g)};
		for (int i = 0; i < 9; i++) out[i] = all[i];
	}`,
	Sim: func(a bool, b []int16, c float64, d uint8, e pair, f [4]float32, g int64, out []float64) {
		copy(out, []float64{map[bool]float64{true: 1}[a], float64(b[0]), c, float64(d), float64(e.Small), e.Large, float64(f[0]), float64(f[3]), float64(g)})
	},
}

func TestMixedArgumentsUnderAnEagerCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		s, b, out := gputest.Stream(t, d), gputest.Alloc[int16](t, d, 0, -2), gputest.Alloc(t, d, make([]float64, 9)...)
		got := make([]float64, 9)
		for i := range int64(100) {
			require.NoError(t, s.Launch(gather, gputest.One, true, gpu.In(b.Slice(1, 2)), 3.5, uint8(4), pair{-5, 6.5}, [4]float32{7, 0, 0, 8}, i<<40, gpu.Out(out)))
			require.NoError(t, gpu.Download(s, got, out))
			require.Equal(t, []float64{1, -2, 3.5, 4, -5, 6.5, 7, 8, float64(i << 40)}, got)
		}
	})
}

func TestGeometryAndLargeSharedMemory(t *testing.T) {
	geometry := &gpu.Kernel{
		Name: "geometry",
		Source: `#include <cuda_fp16.h>
		extern "C" __global__ void geometry(int* out) {
			unsigned shared;
			asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
			unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared};
			for (int i = 0; i < 7; i++) out[i] = all[i];
		}`,
		Sim: func(d gpu.Dims, out []int32) {
			for i, v := range slices.Concat(d.Grid[:], d.Block[:], []int{d.SharedBytes}) {
				out[i] = int32(v)
			}
		},
	}
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		s, out, got := gputest.Stream(t, d), gputest.Alloc(t, d, make([]int32, 7)...), make([]int32, 7)
		for dims, want := range map[gpu.Dims][]int32{
			{Grid: [3]int{2, 3, 4}, Block: [3]int{5, 6, 7}, SharedBytes: 128}: {2, 3, 4, 5, 6, 7, 128},
			{Grid: [3]int{2}, Block: [3]int{3}, SharedBytes: 64 << 10}:        {2, 1, 1, 3, 1, 1, 64 << 10},
			gpu.Cover(257):      {2, 1, 1, 256, 1, 1, 0},
			gpu.Cover2D(33, 17): {2, 3, 1, 32, 8, 1, 0},
			gpu.Cover(0):        make([]int32, 7),
			gpu.Cover2D(5, 0):   make([]int32, 7),
		} {
			require.NoError(t, errors.Join(gpu.Fill(s, out, 0), s.Launch(geometry, dims, out), gpu.Download(s, got, out)))
			assert.Equal(t, want, got, "%v", dims)
		}
	})
}

func TestBadLaunches(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		s, x := gputest.Stream(t, d), gputest.Zeros(t, d, 1)
		add := func(args ...any) error { return s.Launch(gputest.Add, gputest.One, args...) }
		shaped := func(dims gpu.Dims) error { return s.Launch(gputest.Add, dims, int32(1), uint32(1), x) }
		n, v := int32(1), uint32(1)
		for want, err := range map[string]error{
			"argument 1 is of type int, whose size is not fixed: write int32(x) or int64(x)": add(1, v, x),
			"argument 2 is of type uint, whose size is not fixed: write uint32(x)":           add(n, uint(1), x),
			"has an int or uint in it":                        add(struct{ N int }{}, v, x),
			"has pointers in it":                              add(&n, v, x),
			"is a Go slice":                                   add(n, v, []uint32{0}),
			"is Go memory":                                    add(n, v, gpu.Mem([]uint32{0})),
			"argument 3 is nil":                               add(n, v, nil),
			"argument 3 is a nil buffer":                      add(n, v, (*gpu.Buffer[uint32])(nil)),
			"argument 1 is a nil buffer":                      add(gpu.In(nil), v, x),
			"takes 3 arguments, and 2 were given":             add(n, v),
			"is of type float32, and its Sim takes uint32":    add(n, float32(1), x),
			"a buffer of int32, and its Sim takes []uint32":   add(n, v, gputest.Alloc[int32](t, d, 0)),
			"more than 4096 bytes":                            add([4097]byte{}),
			"the grid [-1 1 1] is negative":                   shaped(gpu.Cover(-1)),
			"larger than [2147483647 65535 65535]":            shaped(gpu.Cover(math.MaxInt)),
			"the block has no threads":                        shaped(gpu.Dims{Grid: [3]int{1}}),
			"has 2048 threads":                                shaped(gpu.Dims{Grid: [3]int{1}, Block: [3]int{64, 32}}),
			"the kernel is nil":                               s.Launch(nil, gputest.One),
			"has no Name":                                     s.Launch(&gpu.Kernel{Source: "x"}, gputest.One),
			"has no Source, Image or Sim":                     s.Launch(&gpu.Kernel{Name: "k"}, gputest.One),
			"must be a function with fixed parameters and no": s.Launch(&gpu.Kernel{Name: "k", Sim: func() error { return nil }}, gputest.One),
		} {
			require.ErrorContains(t, err, want)
		}
		assert.Equal(t, []uint32{0}, gputest.Read(t, x))
	})
}

func TestCodeIsLoadedOnceHoweverManyAsk(t *testing.T) {
	p, backend := gputest.Sim(t, sim.KeepLog())
	before := len(backend.Log())
	var group errgroup.Group
	for i := range 32 {
		group.Go(func() error {
			return p.Preload(&gpu.Kernel{Name: []string{"a", "b"}[i%2], Image: []byte("the same code"), Sim: func() {}})
		})
	}
	require.NoError(t, group.Wait())
	var calls []string
	for _, c := range backend.Log()[before:] {
		calls = append(calls, c.Name)
	}
	assert.Equal(t, []string{"cuModuleLoadDataEx", "cuModuleGetFunction", "cuModuleGetFunction"}, calls)
}

func TestEveryFormOfCodeRunsOnCUDA(t *testing.T) {
	d := gputest.CUDA(t).Devices()[0]
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "k.cu"), []byte(gputest.Source), 0o600))
	compile := func(form string) []byte {
		nvcc := exec.CommandContext(t.Context(), gputest.Tool(t, "nvcc"), "-"+form, "-arch=native", "-o", form, "k.cu")
		nvcc.Dir = dir
		out, err := nvcc.CombinedOutput()
		require.NoError(t, err, "%s", out)
		image, err := os.ReadFile(filepath.Join(dir, form))
		require.NoError(t, err)
		return image
	}
	cubin, fatbin, s, x := compile("cubin"), compile("fatbin"), gputest.Stream(t, d), gputest.Zeros(t, d, 1)
	var group errgroup.Group
	for _, k := range slices.Repeat([]*gpu.Kernel{
		{Name: "add", Source: gputest.Source}, {Name: "add", Image: gputest.PTX}, {Name: "add", Image: cubin}, {Name: "add", Image: fatbin},
	}, 8) {
		group.Go(func() error { return s.Launch(k, gputest.One, int32(1), uint32(1), x) })
	}
	require.NoError(t, errors.Join(group.Wait(), s.Synchronize(t.Context())))
	assert.Equal(t, []uint32{32}, gputest.Read(t, x))

	for want, k := range map[string]*gpu.Kernel{
		`k.cu(2): error: identifier "oops" is undefined`: {Name: "k", Source: "\n__global__ void k() { oops; }"},
		"no kernel of that name. It has k (_Z1kv)":       {Name: "other", Source: "__global__ void k() {}"},
		"runs only on the simulator":                     {Name: "k", Sim: func() {}},
		"the PTX is newer than this driver":              {Name: "add", Image: bytes.Replace(gputest.PTX, []byte(".version 8.0"), []byte(".version 99.9"), 1)},
		"ptxas":                                          {Name: "add", Image: bytes.Replace(gputest.PTX, []byte("ret;"), []byte("oops;"), 1)},
		"a cubin that was cut short":                     {Name: "add", Image: cubin[:len(cubin)-1]},
		"a fatbin that was cut short":                    {Name: "add", Image: fatbin[:len(fatbin)/2]},
		"is not PTX, a cubin or a fatbin":                {Name: "add", Image: []byte(gputest.Source)},
	} {
		assert.ErrorContains(t, d.Preload(k), want)
	}
	require.ErrorContains(t, s.Launch(&gpu.Kernel{Name: "add", Image: cubin}, gputest.One, x), "its code takes 3 arguments, and 1 were given")
}

func TestACopyOfLoadedCodeIsReadOnlyOnce(t *testing.T) {
	p, _ := gputest.Sim(t)
	d := p.Devices()[0]
	cost := func(k *gpu.Kernel) float64 {
		return testing.AllocsPerRun(10, func() { require.NoError(t, d.Preload(k)) })
	}
	again := *gputest.Add
	again.Image = slices.Clone(again.Image)
	assert.InDelta(t, cost(gputest.Add), cost(&again), 0.5, "reading an image copies it")
}
