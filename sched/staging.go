package sched

import (
	"sync"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

// stagingBlock is the pinned memory that a run's small transfers of Go memory pass through. A run borrows it only when the
// first of those is launched, so runs that wait for the device hold none.
type stagingBlock struct {
	need ir.Staging
	kept bool // the memory is the replay's, whose nodes hold its address

	mu     sync.Mutex    // held while memory is borrowed
	memory driver.Memory // set before any segment that needs it is enqueued
}

// tryBorrow reports whether the block is there, or could be had with no call to the device.
func (b *stagingBlock) tryBorrow() (ok bool) {
	if b.kept {
		return true
	}
	if !b.mu.TryLock() {
		return false
	}
	defer b.mu.Unlock()
	if b.memory.Bytes == 0 {
		b.memory, _ = b.need.Device.TryBorrowStaging(b.need.Bytes)
	}
	return b.memory.Bytes > 0
}

func (b *stagingBlock) borrow() (err error) {
	if b.kept {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memory.Bytes == 0 {
		b.memory, err = b.need.Device.BorrowStaging(b.need.Bytes)
	}
	return err
}

// release is called when the run has ended.
func (b *stagingBlock) release() {
	if !b.kept && b.memory.Bytes > 0 {
		b.need.Device.ReturnStaging(b.memory)
		b.memory = driver.Memory{}
	}
}

// ends returns the Go memory of a staged transfer, and its place in the block.
func (b *stagingBlock) ends(op *ir.Op) (host, staged []byte) {
	transfer, _ := op.Work.Transfer()
	return transfer.Host, core.HostBytes(b.memory)[op.StageOffset:]
}
