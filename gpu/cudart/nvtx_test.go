//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestTasksAreNVTXRangesWhileAToolListens(t *testing.T) {
	if path := gputest.InChild(); path != "" {
		p, err := gpu.Open(cudart.NewAt(path))
		require.NoError(t, err)
		defer p.Close()
		s, err := sched.New(p)
		require.NoError(t, err)
		require.NoError(t, s.Run(t.Context(), graph.New().Then(graph.Host("100%s", func(context.Context) error { return nil })).
			Then(graph.GPU("device", func(context.Context, *gpu.Stream) error { return nil }))))
		return
	}
	path := buildFake(t, "-DNVTX")
	require.NoError(t, os.Symlink(path, filepath.Join(filepath.Dir(path), "libnvtx3interop.so.1")))
	for _, tool := range []string{"", "a tool"} {
		child := gputest.Child(t, path)
		child.Env = append(child.Env, "BRAID_BACKEND=sim", "CUDA_HOME=", "CUDA_PATH=", "LD_LIBRARY_PATH="+filepath.Dir(path), "NVTX_INJECTION64_PATH="+tool)
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		if tool == "" {
			assert.NotContains(t, string(out), "[")
		} else {
			assert.Contains(t, string(out), "[100%s][device]")
		}
	}
}
