package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func tiled(t tiling) (method, []float64) {
	values := make([]float64, t.size())
	problem(t.n).sweep(func(row, col int, _ []float64) { values[t.index(row, col)] = problem(t.n).at(row, col) })
	return method{size: t.size(), index: t.index, graph: t.factorise}, values
}

func TestTheFactorMatchesLAPACKs(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		for _, shape := range []tiling{{1, 1}, {7, 2}, {50, 16}, {165, 140}} {
			m, values := tiled(shape)
			_, err := m.measure(t.Context(), p, values, 1, true)
			require.NoError(t, err)

			a, n := mat.NewSymDense(shape.n, nil), problem(shape.n)
			n.sweep(func(row, col int, _ []float64) { a.SetSym(row, col, n.at(row, col)) })
			var reference mat.Cholesky
			require.True(t, reference.Factorize(a))
			var want mat.TriDense
			reference.LTo(&want)
			got := mat.NewTriDense(shape.n, mat.Lower, nil)
			n.sweep(func(row, col int, _ []float64) { got.SetTri(row, col, values[shape.index(row, col)]) })
			assert.True(t, mat.EqualApprox(&want, got, 1e-12), "%+v", shape)

			assert.Less(t, n.residual(got.At), 1e-14)
			got.SetTri(shape.n-1, 0, got.At(shape.n-1, 0)+1e-6)
			assert.Greater(t, n.residual(got.At), 1e-9, "one wrong element shows")
		}
	})
}

func TestAMatrixThatIsNotPositiveDefiniteIsRefused(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		m, values := tiled(tiling{20, 8})
		values[m.index(13, 13)] = -1
		_, err := m.measure(t.Context(), p, values, 1, true)
		require.ErrorContains(t, err, "not positive definite")
	})
}

func TestTheCommand(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), gpu.Auto(), options{n: 40, tile: 16, runs: 1}, &out))
	assert.Contains(t, out.String(), "tiles, on one stream")
	for want, o := range map[string]options{"-n is": {n: -1, runs: 1}, "-tile is at least 8": {n: 1000, tile: 7, runs: 1}, "-runs is": {n: 10}} {
		require.ErrorContains(t, run(t.Context(), gpu.Auto(), o, &out), want)
	}
}
