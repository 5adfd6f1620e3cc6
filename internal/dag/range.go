package dag

import (
	"context"
	"fmt"

	"github.com/braid/braid/internal/core"
)

// Range is the indices of an Index kernel. The zero Range has none.
type Range struct {
	width, height int
	err           error
	varying       *varyingRange // nil if it is the same in each run
}

type varyingRange struct {
	uses []core.Use
	get  func(context.Context) Range
}

// NewRange returns the points with x below width and y below height.
func NewRange(width, height int) Range {
	if least := min(width, height); least < 0 {
		return InvalidRange(fmt.Errorf("its range has the negative size %d", least))
	}
	return Range{width: width, height: height}
}

// InvalidRange returns a range that makes its task a mistake.
func InvalidRange(err error) Range { return Range{err: err} }

// VaryingRange returns a range that is what get returns in each run. get reads uses.
func VaryingRange(get func(context.Context) Range, uses ...core.Use) Range {
	return Range{varying: &varyingRange{uses, get}}
}

// The functions below are not methods, since the public Range would get those.

// extents returns those of a range in the run of ctx.
func extents(ctx context.Context, r Range) (width, height int, err error) {
	if r.varying != nil {
		r = r.varying.get(ctx)
	}
	return r.width, r.height, r.err
}

func usesOf(r Range) []core.Use {
	if r.varying == nil {
		return nil
	}
	return r.varying.uses
}
