package pass

import (
	"slices"

	"github.com/braid/braid/internal/ir"
)

const (
	// MaxStagedBytes is the largest transfer that is staged in one piece.
	MaxStagedBytes = 1 << 20
	// maxStagingBytes bounds a graph's staging block.
	maxStagingBytes  = 32 << 20
	stagingAlignment = 256
)

// stageTransfers gives each small transfer of Go memory a fixed place in the graph's staging block, while there is room.
// The device's half of the transfer is then an ordinary copy, which is part of a segment and is replayed with it.
func stageTransfers(g *ir.Graph) (*ir.Graph, error) {
	out := g
	for id := range g.Ops {
		if g.Ops[id].Kind != ir.BulkTransfer {
			continue
		}
		transfer, _ := g.Ops[id].Work.Transfer()
		size := len(transfer.Host)
		if size > MaxStagedBytes || out.Staging.Bytes+size > maxStagingBytes {
			continue
		}
		if out == g {
			out = g.With(slices.Clone(g.Ops), g.Deps)
		}
		op := &out.Ops[id]
		if op.Kind, op.StageOffset = ir.StagedDownload, int32(out.Staging.Bytes); transfer.Upload {
			op.Kind = ir.StagedUpload
		}
		out.Staging.Device = g.DeviceOf(op)
		out.Staging.Bytes += (size + stagingAlignment - 1) / stagingAlignment * stagingAlignment
	}
	return out, nil
}
