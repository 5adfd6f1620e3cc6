package pass_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/pass"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func TestAFailedPassStopsTheRequiredOnesAndIsLeftOutOfTheOptionalOnes(t *testing.T) {
	errBroken := errors.New("broken")
	adding := func(n int32, required bool, err error) pass.Pass {
		return pass.Pass{Name: "add", Required: required, Run: func(g *ir.Graph) (*ir.Graph, error) { return &ir.Graph{Lates: 10*g.Lates + n}, err }}
	}
	list := pass.List{adding(1, true, nil), adding(2, false, nil), adding(3, false, errBroken), adding(4, true, nil), adding(5, false, nil)}
	g, err := list.RunRequired(new(ir.Graph))
	require.NoError(t, err)
	assert.EqualValues(t, 1425, list.RunOptional(g).Lates)

	_, err = append(list, adding(6, true, errBroken)).RunRequired(g)
	require.ErrorIs(t, err, errBroken)
	require.ErrorContains(t, err, `the pass "add"`)
}

func TestSmallTransfersAreStaged(t *testing.T) {
	p, _ := gputest.Sim(t)
	x, err := gpu.Alloc[byte](p.Devices()[0], pass.MaxStagedBytes+1)
	require.NoError(t, err)
	host := make([]byte, x.Len())
	upload := func(n int) *graph.Task { return graph.Upload(x.Slice(0, n), host[:n]) }
	stage := func(g *graph.Graph) (before, after *ir.Graph) {
		before = gputest.Operations(t, p, g)
		text := before.String()
		after, err := pass.Table().RunRequired(before)
		require.NoError(t, err)
		require.NoError(t, after.Verify())
		assert.Equal(t, text, before.String(), "its input is unchanged")
		return before, after
	}

	_, g := stage(graph.New().Add(upload(1), upload(pass.MaxStagedBytes+1), graph.Download(host[:300], x.Slice(0, 300))))
	assert.Equal(t, `0: staged upload "upload" on 0 at 0
1: bulk transfer "upload" on 0 after [0]
2: staged download "download" on 0 at 256 after [1]
`, g.String())
	assert.Equal(t, 256+512, g.Staging.Bytes)

	_, g = stage(gputest.Chain(33, func() *graph.Task { return upload(pass.MaxStagedBytes) }))
	assert.Equal(t, 32<<20, g.Staging.Bytes)
	assert.Equal(t, ir.BulkTransfer, g.Ops[32].Kind, "the block is full")

	before, after := stage(graph.Group(gputest.Empty()))
	assert.Same(t, before, after)
}
