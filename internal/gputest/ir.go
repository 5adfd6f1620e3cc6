package gputest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/ir"
)

// Empty returns a launch that does nothing.
func Empty() *graph.Task { return graph.Launch(Spin, One, time.Duration(0)) }

// Chain returns a graph of n tasks, one after another.
func Chain(n int, task func() *graph.Task) *graph.Graph {
	g := graph.New()
	for range n {
		g.Then(task())
	}
	return g
}

// SideBySide returns a graph of n empty kernels with no edges.
func SideBySide(n int) *graph.Graph {
	g := graph.New()
	for range n {
		g.Add(Empty())
	}
	return g
}

// Operations freezes g, and returns its operations on p with their kernels loaded. No pass has run.
func Operations(t testing.TB, p *gpu.Platform, g *graph.Graph) *ir.Graph {
	t.Helper()
	frozen, err := (*dag.Graph)(g).Freeze()
	require.NoError(t, err)
	built, err := ir.Build(frozen, (*core.Platform)(p))
	require.NoError(t, err)
	_, err = built.Load()
	require.NoError(t, err)
	return built
}
