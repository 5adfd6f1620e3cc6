package main

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/poisson"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func small() options {
	return options{size: 8, source: 1, stop: poisson.Stop{Tolerance: 1e-8, MaxRounds: 100}, rewrite: true}
}

func TestTheCommand(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), gpu.Auto(), small(), &out))
	assert.Contains(t, out.String(), "Solved a grid of 8 by 8")

	o := small()
	o.rewrite = false
	out.Reset()
	require.NoError(t, run(t.Context(), gpu.Auto(), o, &out))
	assert.Contains(t, out.String(), " 0 tasks ran fused")
}

func TestFailuresAndBadFlagsAreExplained(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*options)
	}{
		{"no convergence within the limit of rounds: after 2,", func(o *options) { o.stop.MaxRounds = 2 }},
		{"NaN or infinite", func(o *options) { o.source = math.NaN() }},
		{"not positive definite", func(o *options) { o.shift = -1 }},
		{"raise -tolerance", func(o *options) { o.stop.Tolerance = 1e-18 }},
		{"the true residual is 1 after 0 rounds", func(o *options) { o.source = 1e-200 }}, // its square is zero
		{"-size goes from 1", func(o *options) { o.size = 0 }},
		{"-size goes from 1", func(o *options) { o.size = math.MaxInt }},
		{"-tolerance must be", func(o *options) { o.stop.Tolerance = 0 }},
		{"-tolerance must be", func(o *options) { o.stop.Tolerance = math.NaN() }},
		{"-rounds must be", func(o *options) { o.stop.MaxRounds = 0 }},
	} {
		o := small()
		c.change(&o)
		assert.ErrorContains(t, run(t.Context(), gpu.Auto(), o, io.Discard), c.want)
	}
}
