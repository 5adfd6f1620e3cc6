package languagetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/kernel"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func TestKernelsGiveWhatGoGives(t *testing.T) {
	compare := func(t *testing.T, p *gpu.Platform) {
		s, err := sched.New(p)
		require.NoError(t, err)
		for _, c := range []struct {
			native func(kernel.Index, []results)
			task   func(graph.Range, gpu.Array[results]) *graph.Task
		}{{useTypes, useTypesTask}, {useFunctions, useFunctionsTask}, {useTables, useTablesTask}, {useLibraries, useLibrariesTask}} {
			want := make([]results, 8)
			out := gputest.Alloc(t, p.Devices()[0], want...)
			for i := range want {
				c.native(kernel.Index(i), want)
			}
			task := c.task(graph.Over(out), out)
			require.NoError(t, s.Run(t.Context(), graph.New().Add(task)))
			assert.Equal(t, want, gputest.Read(t, out), task.Name())
		}
	}
	gputest.Each(t, compare)
	t.Run("interpret", func(t *testing.T) {
		p, _ := gputest.Sim(t, sim.Interpret(true))
		compare(t, p)
	})
}
