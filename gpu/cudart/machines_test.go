//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// These tests are about machines unlike the one that Braid is measured on. They use a fake driver.

// toolkits returns the root of each toolkit in BRAID_CUDA_INCLUDES, by its major version.
func toolkits(t *testing.T) map[int]string {
	roots := map[int]string{}
	eachHeader(t, func(_ *testing.T, h header) { roots[h.version/1000] = filepath.Dir(h.dir) })
	return roots
}

// usedToolkit tells which NVRTC and which headers compile a source, by the error that it gives.
var usedToolkit = source(`#include <cuda_runtime_api.h>
	#if __CUDACC_VER_MAJOR__ != CUDART_VERSION / 1000
	#error mixed toolkits
	#elif __CUDACC_VER_MAJOR__ == 12
	#error toolkit 12
	#else
	#error toolkit 13
	#endif`)

func TestTheToolkitSuitsTheDriverAndTheGPU(t *testing.T) {
	roots := toolkits(t)
	for _, c := range []struct {
		driver, arch int
		home, conda  string
		want         string
	}{
		{13000, 90, roots[13], roots[12], "toolkit 13"},
		{13000, 90, roots[12], roots[13], "toolkit 12"},
		{12040, 90, roots[13], roots[12], "toolkit 12"},
		{13000, 70, roots[13], roots[12], "toolkit 12"},
	} {
		t.Setenv("CUDA_HOME", c.home)
		t.Setenv("CONDA_PREFIX", c.conda)
		path := buildFake(t, fmt.Sprint("-DVERSION=", c.driver), fmt.Sprint("-DARCH=", c.arch), `-DMISSING="cuFuncGetParamInfo"`)
		assert.ErrorContains(t, gputest.Open(t, cudart.NewAt(path)).Preload(usedToolkit), c.want, "%+v", c)
	}
}

// The loader finds a library that is loaded already by its name, so this needs a process of its own.
func TestAMissingToolkitIsExplained(t *testing.T) {
	if gputest.InChild() != "" {
		fmt.Println(cudart.ToolkitVersions(), gputest.Open(t, cudart.New()).Preload(usedToolkit))
		return
	}
	roots, broken, driver := toolkits(t), t.TempDir(), buildFake(t, "-DVERSION=12020")
	require.NoError(t, os.Mkdir(filepath.Join(broken, "lib"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(broken, "lib", "libnvrtc.so.12"), []byte("not a library"), 0o600))
	for home, want := range map[string]string{roots[13]: "That of CUDA 13 would need driver 580", broken: "libnvrtc.so.12 is installed but does not load"} {
		child := gputest.Child(t, "compile")
		child.Env = append(child.Env, "BRAID_BACKEND=sim", "LD_LIBRARY_PATH="+filepath.Dir(driver), "CUDA_HOME="+home, "CUDA_PATH=", "CONDA_PREFIX=")
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), "[12] ")
		assert.Contains(t, string(out), want)
	}
}

func TestALibraryIsAbsentInTheWordsOfEitherCLibrary(t *testing.T) {
	for text, absent := range map[string]bool{
		"libcuda.so.1: cannot open shared object file: No such file or directory":                          true,
		"Error loading shared library libcuda.so.1: No such file or directory":                             true,
		"libdl.so.2: cannot open shared object file: No such file or directory":                            false,
		"Error loading shared library libdl.so.2: No such file or directory (needed by /lib/libcuda.so.1)": false,
	} {
		assert.Equal(t, absent, cudart.IsAbsent("libcuda.so.1", errors.New(text)), text)
	}
}

func TestPinnedMemoryStandsInWithoutConcurrentManagedAccess(t *testing.T) {
	for concurrent, managed := range []uintptr{0, 1} {
		path := buildFake(t, fmt.Sprint("-DCONCURRENT=", concurrent))
		p := gputest.Open(t, cudart.NewAt(path))
		d := p.Devices()[0]
		x, err := gpu.AllocManaged[int32](d, 4)
		require.NoError(t, err)
		x.Data()[3] = 1
		s, err := sched.New(p)
		require.NoError(t, err)
		require.NoError(t, s.Run(t.Context(), graph.New().Then(graph.Prefetch(x, d)).Then(graph.Prefetch(x, nil))))
		assert.Equal(t, managed, load(t, path).call("fakeManagedAllocations"))
		require.NoError(t, x.Free())
	}
}

func TestThereAreNoConditionalNodesUnderComputeSanitizer(t *testing.T) {
	path := buildFake(t, "-DVERSION=13000")
	for port, want := range map[string]bool{"": true, "49152": false} {
		t.Setenv("NV_SANITIZER_INJECTION_PORT_BASE", port)
		var caps driver.Caps
		gputest.Open(t, driver.WithCaps(cudart.NewAt(path), func(c *driver.Caps) { caps = *c }))
		assert.Equal(t, want, caps.Conditionals, "with the variable set to %q", port)
	}
}

func TestAnErrorThatLastsLosesTheDevice(t *testing.T) {
	const unknown, terminated = 999, 810
	for _, c := range []struct {
		launches, queries uintptr
		lost              bool
	}{{terminated, 0, true}, {unknown, unknown, true}, {unknown, 0, false}} {
		path := buildFake(t)
		d, fake := gputest.Open(t, cudart.NewAt(path)).Devices()[0], load(t, path)
		s := gputest.Stream(t, d)
		fake.call("fakeFail", c.launches, c.queries)
		err := s.Launch(gputest.Poke, gputest.One, uintptr(0), uint32(0))
		fake.call("fakeFail", 0, 0)
		require.ErrorContains(t, err, fmt.Sprintf("(%d)", c.launches))
		assert.Equal(t, c.lost, errors.Is(err, gpu.ErrDeviceLost), "%+v", c)
		assert.Equal(t, c.lost, errors.Is(d.Err(), gpu.ErrDeviceLost), "%+v", c)
	}
}

func TestACopyNeedsNoPeerAccess(t *testing.T) {
	path := buildFake(t, "-DPEER_ERROR=711") // too many peers
	d := gputest.Open(t, cudart.NewAt(path)).Devices()
	x, err1 := gpu.Alloc[byte](d[0], 1)
	y, err2 := gpu.Alloc[byte](d[1], 1)
	require.NoError(t, errors.Join(err1, err2, gpu.Copy(gputest.Stream(t, d[1]), y, x)))
	assert.EqualValues(t, 1, load(t, path).call("fakePeerCopies"))
}

func TestPTXThatDefeatsTheOptimiserIsLoadedUnoptimised(t *testing.T) {
	p := gputest.Open(t, cudart.NewAt(buildFake(t)))
	named := func(name string) *gpu.Kernel {
		return &gpu.Kernel{Name: name, Image: []byte(".version 6.3\n.target sm_70\n.address_size 64\n.visible .entry " + name + "() { ret; }")}
	}
	require.NoError(t, p.Preload(named("ballots")))
	assert.ErrorContains(t, p.Preload(named("hopeless")), "Register allocation failed")
}
