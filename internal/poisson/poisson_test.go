package poisson

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/kernel"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// solve runs the graph twice, so that the second run finds what the first left.
func solve[T kernel.Float](t *testing.T, problem Problem[T], stop Stop, opts ...sched.Option) ([]T, Status, error) {
	p := gputest.Open(t, gpu.Auto())
	s, err := sched.New(p, opts...)
	require.NoError(t, err)
	solver, err := New(t.Context(), s, p.Devices()[0], problem, stop)
	require.NoError(t, err)
	defer func() { require.NoError(t, solver.Close()) }()
	require.NoError(t, s.Prepare(t.Context(), solver.Graph))
	for range 2 {
		require.NoError(t, s.Run(t.Context(), solver.Graph))
	}
	return solver.Result(t.Context())
}

// uneven has no symmetry that could hide a wrong neighbour.
func uneven(side int) Problem[float64] {
	p := Uniform(side, 0.0)
	for i := range p.Source {
		p.Source[i] = float64(i*i%11 - 3)
	}
	return p
}

func TestItConvergesToTheSameBitsWithAndWithoutRewriting(t *testing.T) {
	for _, side := range []int{1, 2, 17} { // the last has two blocks
		problem, stop := uneven(side), Stop{1e-6, 100}
		x, status, err := solve(t, problem, stop)
		require.NoError(t, err)
		assert.LessOrEqual(t, problem.Residual(x), stop.Tolerance)

		plainX, plainStatus, err := solve(t, problem, stop, sched.Rewrite(false))
		require.NoError(t, err)
		assert.Equal(t, plainX, x)
		assert.Equal(t, plainStatus, status)
	}
}

func TestAKnownSolution(t *testing.T) {
	x, _, err := solve(t, Uniform[float32](3, 16), Stop{1e-6, 9})
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float32{11, 14, 11, 14, 18, 14, 11, 14, 11}, x, 1e-4)
}

func TestWhereTheLoopEnds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Problem[float64])
		want   error
		rounds int
	}{
		"no source":            {func(p *Problem[float64]) { clear(p.Source) }, nil, 0},
		"too few rounds":       {func(*Problem[float64]) {}, ErrRoundLimit, 3},
		"a NaN in the source":  {func(p *Problem[float64]) { p.Source[7] = math.NaN() }, ErrNotFinite, 0},
		"an infinite source":   {func(p *Problem[float64]) { p.Source[7] = math.Inf(-1) }, ErrNotFinite, 0},
		"a NaN in the matrix":  {func(p *Problem[float64]) { p.Shift = math.NaN() }, ErrNotFinite, 1},
		"an overflow":          {func(p *Problem[float64]) { p.Shift = 1e307 }, ErrNotFinite, 1},
		"an indefinite matrix": {func(p *Problem[float64]) { p.Shift = -7 }, ErrBreakdown, 1},
	} {
		t.Run(name, func(t *testing.T) {
			problem := uneven(6)
			c.change(&problem)
			_, status, err := solve(t, problem, Stop{1e-8, 3})
			require.ErrorIs(t, err, c.want)
			assert.Equal(t, c.rounds, status.Rounds)
		})
	}
}

func TestASourceOfTheWrongLengthIsRefused(t *testing.T) {
	_, err := New(t.Context(), nil, nil, Problem[float64]{Side: 3, Source: make([]float64, 8)}, Stop{})
	require.ErrorContains(t, err, "the side 3 and 8 sources")
}
