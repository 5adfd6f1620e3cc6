//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/internal/gputest"
)

func countParams(image []byte) map[string]int {
	counts := map[string]int{}
	for symbol, k := range cudart.ReadKernels(image) {
		if k.Params != nil {
			counts[symbol] = len(k.Params)
		}
	}
	return counts
}

func TestParametersAreCountedInPTXAndCubins(t *testing.T) {
	nvcc, dir := gputest.Tool(t, cmp.Or(os.Getenv("NVCC"), "nvcc")), t.TempDir()
	source, image := filepath.Join(dir, "kernels.cu"), filepath.Join(dir, "image")
	require.NoError(t, os.WriteFile(source, []byte(`
		struct Wide { char bytes[3000]; };
		__noinline__ __device__ int helper(int a, int b) { return a * b; }
		extern "C" __global__ void none() {}
		extern "C" __global__ void three(char unused, Wide w, int* out) { *out = helper(w.bytes[*out], 2); }`), 0o600))
	for _, form := range []string{"-ptx", "-cubin"} {
		out, err := exec.CommandContext(t.Context(), nvcc, form, "-arch=sm_90", "-o", image, source).CombinedOutput()
		require.NoError(t, err, "%s", out)
		code, err := os.ReadFile(image)
		require.NoError(t, err)
		assert.Subset(t, countParams(code), map[string]int{"none": 0, "three": 3}, form)
		assert.NotContains(t, countParams(code[:100]), "three")
	}
	assert.Equal(t, map[string]int{"k": 1}, countParams([]byte(".entry k(/* (x) */ .param .u32 a // .param\n) {}\n// .entry k()")))
}
