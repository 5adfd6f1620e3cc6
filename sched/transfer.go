package sched

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// A small transfer of Go memory has a place in its graph's block of pinned memory, so that its device copy is
// part of a segment. A large one goes in parts, on several goroutines, since one core cannot feed the bus.
const (
	maxStagedBytes   = 1 << 20
	maxStagingBytes  = 32 << 20
	stagingAlignment = 256

	partBytes        = 8 << 20
	partsPerTransfer = 4
	partsPerDevice   = 8 // which bounds the pinned memory in use
)

// staging describes the block that each run of a graph needs.
type staging struct {
	device *core.Device
	bytes  int
}

func (b *binding) placeTransfer(t *boundTask, transfer core.Transfer) {
	slice := t.Work.Uses[0]
	if t.role = stagedDownload; transfer.Upload {
		slice, t.role = t.Work.Uses[1], stagedUpload
	}
	switch size := len(transfer.Host); {
	case b.scheduler.platform.Backing(slice) != nil:
		t.role = deviceOp // the device can reach it
	case size > maxStagedBytes || b.staging.bytes+size > maxStagingBytes:
		t.role = bulkTransfer
	default:
		t.offset = int32(b.staging.bytes)
		b.staging = staging{t.pool.device, b.staging.bytes + (size+stagingAlignment-1)/stagingAlignment*stagingAlignment}
	}
}

// operation returns the work that a device task enqueues, given the run's staging block.
func (b *binding) operation(t *boundTask, stage driver.Memory) *driver.Op {
	if t.role == deviceOp && b.audit == nil {
		return &t.op
	}
	op := t.op
	if t.role != deviceOp {
		transfer, _ := t.Work.Transfer()
		op = transfer.Through(stage.Addr + driver.Ptr(t.offset))
	}
	op.Audit = b.auditOf(t, &t.Work)
	return &op
}

// tryStage gives the run its staging block, if that takes no call to the device.
func (r *Run) tryStage() (ok bool) {
	switch s := r.binding.staging; {
	case s.bytes == 0:
	case r.program.replay != nil:
		r.progress.stage = r.program.replay.stage
	default:
		r.progress.stage, ok = s.device.TryBorrowStaging(s.bytes)
		return ok
	}
	return true
}

func (r *Run) borrowStage() (err error) {
	if s := r.binding.staging; !r.tryStage() {
		var stage driver.Memory
		if stage, err = s.device.BorrowStaging(s.bytes); err == nil {
			r.progress.stage = stage
		}
	}
	return err
}

func (r *Run) returnStage() {
	if r.program.replay == nil && r.progress.stage.Bytes > 0 {
		r.binding.staging.device.ReturnStaging(r.progress.stage)
	}
	r.progress.stage = driver.Memory{}
}

func (r *Run) stage(t *boundTask) {
	transfer, _ := t.Work.Transfer()
	copy(core.HostBytes(r.progress.stage)[t.offset:], transfer.Host)
}

// stagedFor returns the slice that a task with an epilogue downloads to, if any, and where the device put the data.
func (r *Run) stagedFor(t *boundTask) (dst, staged []byte) {
	if t.role == deviceLate {
		c := &r.progress.choices[t.late.index]
		return c.download, core.HostBytes(c.stage)
	}
	transfer, _ := t.Work.Transfer()
	return transfer.Host, core.HostBytes(r.progress.stage)[t.offset:]
}

// transfer carries out a large upload or download, and waits for it.
func (p *pool) transfer(ctx context.Context, w *core.Work) error {
	whole, _ := w.Transfer()
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(partsPerTransfer, (len(whole.Host)+partBytes-1)/partBytes) {
		group.Go(func() error {
			for {
				lo := int(next.Add(partBytes)) - partBytes
				if lo >= len(whole.Host) {
					return nil
				}
				if err := p.transferPart(ctx, whole.Part(lo, lo+partBytes)); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

func (p *pool) transferPart(ctx context.Context, part core.Transfer) error {
	if err := p.parts.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.parts.Release(1)
	const load = 8 // its copies and their events
	streams := p.borrow(nil, demand{ordinary: 1}, load)
	defer p.giveBack(streams, load)
	return streams[0].Transfer(part, true)
}
