package traced_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/examples/internal/traced"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func TestAFailedProgramStillLeavesItsTrace(t *testing.T) {
	s, err := sched.New(gputest.Open(t, gpu.Auto()))
	require.NoError(t, err)
	program := func(ctx context.Context) error {
		return s.Run(ctx, graph.Group(graph.Host("the task", func(context.Context) error { return errors.ErrUnsupported })))
	}
	path := filepath.Join(t.TempDir(), "trace.json")
	require.ErrorIs(t, traced.Run(t.Context(), path, program), errors.ErrUnsupported)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), `{"name":"the task","ph":"X"`)
	require.ErrorIs(t, traced.Run(t.Context(), filepath.Join(path+"-absent", "x"), program), os.ErrNotExist)
}
