package sched

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/pass"
	"github.com/braid/braid/internal/replay"
)

// choice is the work that a Late task has chosen in one run.
type choice struct {
	made bool
	err  error

	// At most one of these three has something to do.
	work     driver.Op
	closure  func(context.Context, *core.Stream) error
	transfer core.Transfer // that goes in chunks, and must be waited for

	form        replay.Form
	uses        []core.Use // which keeps their addresses from being reused
	keyed       []core.Use // the memory that is part of the form's Key
	held        []*core.Allocation
	freeable    int // bytes of scratch memory that can be freed behind it
	stage       driver.Memory
	download    []byte // for the epilogue to fill from stage
	transferred bool
	refused     bool // by the driver, as the work of the task's node
}

// replayable reports whether a node of a device graph could do what was chosen.
func (c *choice) replayable() bool {
	return c.err == nil && !c.refused && !c.form.Unfit && c.transfer.Host == nil
}

func (c *choice) empty() bool {
	return c.work.Kind == driver.OpNone && c.closure == nil && c.transfer.Host == nil
}

// choose calls a Late task's function, once in a run. Its work will follow that of the stream so far.
func (t deviceTask) choose() *choice {
	c := &t.state.choices[t.op.LateIndex]
	if c.made {
		return c
	}
	c.made = true
	var chosen *dag.Task
	c.err = t.callUser(t.stream.Stream, func(ctx context.Context) (err error) {
		chosen, err = t.op.Late(ctx)
		return err
	})
	if hasAbnormalExit(c.err) {
		t.run.fail(t.id, c.err) // now, since the run may stop before the task's turn to be enqueued comes
	}
	if c.err != nil {
		return c
	}
	spec, err := chosen.Chosen()
	if err == nil {
		err = t.adopt(c, &spec)
		program := t.state.program
		c.uses, c.work.Audit = spec.Work.Uses, program.Platform.AuditOf(program.Audit, t.op.Name, &spec.Work)
	}
	for _, a := range t.freeableScratch(false) {
		c.freeable += a.Bytes()
	}
	c.err = err
	return c
}

// adopt checks what was chosen, and makes it ready to enqueue.
func (t deviceTask) adopt(c *choice, spec *dag.Spec) (err error) {
	d, w := t.device.Core(), &spec.Work
	if spec.Device != nil && spec.Device != d {
		return fmt.Errorf("it runs on %v, and chose task %q, which is for %v", d, spec.Name, spec.Device)
	}
	for _, uses := range [...][]core.Use{w.Uses, spec.Uses} {
		for _, u := range uses {
			if err := c.hold(d.Platform(), u, t.op.Uses); err != nil {
				return fmt.Errorf("it chose task %q: %w", spec.Name, err)
			}
		}
	}
	if c.closure = spec.GPU; c.closure != nil {
		// A Scratch is other memory in each run, so it cannot be part of a key. The buffer that it has can.
		if c.form.Unfit = spec.ReplayKey == "" || !d.Caps().Capture || slices.ContainsFunc(spec.Uses, core.Use.IsScratch); !c.form.Unfit {
			c.form.Key, c.keyed = keyOf(spec), spec.Uses
		}
		return nil
	}
	transfer, isTransfer := w.Transfer()
	if isTransfer {
		err = d.CheckTransfer(w)
	} else {
		err = d.Accepts(w)
	}
	if err != nil {
		return err
	}
	if w.Op.Kind == driver.OpNone && w.Kernel == nil {
		return nil
	}
	if inGoMemory := c.noteMemoryKinds(d.Platform(), w); inGoMemory {
		_, hasEpilogue := t.state.program.Plan.Epilogues[int32(t.id)]
		return c.stageTransfer(d, transfer, hasEpilogue, t.op.Varying != nil)
	}
	err = d.Bind(&c.work, w, t.op.Slot)
	c.form.Kind = c.work.Kind
	c.form.Unfit = c.work.Kind != driver.OpNone && (!isUpdatable(&c.work) || c.form.Dst == driver.ManagedMemory || c.form.Src == driver.ManagedMemory)
	return err
}

// isUpdatable reports whether a node of a device graph can be given this work in place of other work.
func isUpdatable(work *driver.Op) bool {
	return work.Kind == driver.OpCopy || work.Kind == driver.OpFill || work.Kind == driver.OpLaunch && !work.Is(driver.Clustered|driver.Cooperative)
}

// keyOf returns a closure's key, and behind it the memory that the closure declares.
func keyOf(spec *dag.Spec) string {
	key := append(make([]byte, 0, 256), spec.ReplayKey...)
	for _, u := range spec.Uses {
		key = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(key, uint64(u.Addr())), uint64(u.Bytes()))
	}
	return string(binary.LittleEndian.AppendUint32(key, uint32(len(spec.Uses))))
}

// noteMemoryKinds sets the kinds of memory in the form of a copy or a fill. Go memory counts as the pinned memory that it
// passes through.
func (c *choice) noteMemoryKinds(p *core.Platform, w *core.Work) (inGoMemory bool) {
	if w.Op.Kind != driver.OpCopy && w.Op.Kind != driver.OpFill {
		return false
	}
	var kinds [2]driver.MemoryKind
	for i, u := range w.Uses {
		if a := p.Backing(u); a != nil {
			kinds[i] = a.Kind()
		} else {
			kinds[i], inGoMemory = driver.PinnedMemory, true
		}
	}
	c.form.Dst, c.form.Src = kinds[0], kinds[1]
	return inGoMemory
}

// hold keeps the memory of u until the run ends. It fails unless the task may use that memory.
func (c *choice) hold(p *core.Platform, u core.Use, declared []core.Use) error {
	if !u.Within(declared) && (!u.IsSlice() || slices.ContainsFunc(declared, u.Overlaps)) {
		return errUndeclared
	}
	a := p.Backing(u)
	if a == nil {
		return nil
	}
	if err := p.Owns(a); err != nil {
		return err
	}
	if err := a.Extend(); err != nil {
		return err
	}
	if u.Scratch() != nil {
		a.Drop() // it is freed behind this task at the earliest
	} else {
		c.held = append(c.held, a)
	}
	return nil
}

// maxStagedVarying takes the place of pass.MaxStagedBytes for a transfer that follows a variable. One that is not staged keeps its
// whole segment from being replayed.
const maxStagedVarying = 16 << 20

// stageTransfer turns a small transfer of Go memory into a copy of pinned memory. A download without an epilogue must
// instead end before anything more is enqueued.
func (c *choice) stageTransfer(d *core.Device, t core.Transfer, hasEpilogue, varying bool) (err error) {
	if len(t.Host) > maxStagedVarying || len(t.Host) > pass.MaxStagedBytes && !varying {
		c.transfer, c.form.Unfit = t, true
		return nil
	}
	c.form.Unfit = c.form.Dst == driver.ManagedMemory || c.form.Src == driver.ManagedMemory
	if c.form.Kind, c.form.Download = driver.OpCopy, !t.Upload; !t.Upload && !hasEpilogue {
		c.transfer = t
		return nil
	}
	if c.stage, err = d.BorrowStaging(len(t.Host)); err != nil {
		return err
	}
	if c.work = t.Through(c.stage.Addr); t.Upload {
		copy(core.HostBytes(c.stage), t.Host)
	} else {
		c.download = t.Host
	}
	return nil
}

// enqueueChoice enqueues a Late task on its stream, and returns what launch.Owner's Enqueue does.
func (t deviceTask) enqueueChoice() (wait func(), err error) {
	switch c := t.choose(); {
	case c.err != nil || c.empty() || c.transferred:
		return nil, c.err
	case c.closure != nil:
		return nil, t.enqueueClosure(c.closure, c.keyed)
	case c.work.Kind != driver.OpNone:
		return nil, t.device.Core().Check(t.calls.Enqueue(t.stream.Handle(), &c.work))
	default:
		device, stream, slot, ctx := t.device, t.stream, t.op.Slot, t.run.root().context.tasks
		return func() {
			lent := stream.Lend(slot) // so that no download follows a panic
			defer lent.EndLoan()
			c.transferred, c.err = true, device.TransferOn(ctx, lent, c.transfer)
		}, nil
	}
}
