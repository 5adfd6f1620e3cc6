package graph

import (
	"context"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

// Range is the indices for which a Go kernel that takes a kernel.Index is called. The zero Range has none.
type Range dag.Range

// Range2 is the points for which a Go kernel that takes a kernel.Index2 is called. The zero Range2 has none.
type Range2 dag.Range

// N returns the indices 0 to n-1. With none, a reduction still stores a result, such as zero for a sum.
// A negative n is a mistake.
func N(n int) Range { return Range(dag.NewRange(n, 1)) }

// N2 returns the points with an X from 0 to width-1, and a Y from 0 to height-1.
func N2(width, height int) Range2 { return Range2(dag.NewRange(width, height)) }

// Over returns one index for each element of a buffer, or for each that scratch memory has in a run.
func Over(b gpu.Access) Range {
	u := core.UseOf(b)
	if !u.IsScratch() {
		return Range(rangeOver(u))
	}
	return Range(dag.VaryingRange(func(ctx context.Context) dag.Range {
		now, err := u.Current(ctx)
		if err != nil {
			return dag.InvalidRange(fmt.Errorf("the argument of Over: %w", err))
		}
		return rangeOver(now)
	}, reads(b)))
}

func rangeOver(u core.Use) dag.Range {
	n, err := u.Len()
	if err != nil {
		return dag.InvalidRange(fmt.Errorf("the argument of Over %w", err))
	}
	return dag.NewRange(n, 1)
}
