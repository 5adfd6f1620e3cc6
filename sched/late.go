package sched

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
)

// lateTask is what a binding knows of a Late task.
type lateTask struct {
	index                   int32 // in a run's choices
	readsSlice, writesSlice bool  // that it declares

	// usual and example are from a recent choice that had work. They stay as they are from the start of lowering.
	usual   form
	example driver.Op
}

// form is what a choice must share with a node of a CUDA Graph to take its place.
type form struct {
	kind      driver.OpKind // OpNone if it is no single operation
	dst, src  driver.MemoryKind
	download  bool // to Go memory, which takes an epilogue
	clustered bool
}

func (f form) updatable() bool {
	return (f.kind == driver.OpLaunch || f.kind == driver.OpCopy || f.kind == driver.OpFill) &&
		f.dst != driver.ManagedMemory && f.src != driver.ManagedMemory && !f.clustered
}

// choice is a Late task's work in one run.
type choice struct {
	made bool
	err  error

	// At most one of these three has something to do.
	op       driver.Op
	closure  func(context.Context, *core.Stream) error
	transfer core.Transfer // that goes in chunks, and blocks

	form     form
	uses     []core.Use // which keeps their addresses from being reused
	held     []*core.Allocation
	spent    int // bytes of scratch memory that are done with behind it
	stage    driver.Memory
	download []byte // for the epilogue to fill from stage
}

func (c *choice) idle() bool {
	return c.op.Kind == driver.OpNone && c.closure == nil && c.transfer.Host == nil
}

// fits reports whether the choice can be replayed by the node of t.
func (c *choice) fits(t *lateTask) bool {
	return c.err == nil && (c.idle() || c.op.Kind != driver.OpNone && c.form == t.usual)
}

func (b *binding) placeLate(t *boundTask) {
	t.role, t.late = deviceLate, &lateTask{index: b.lates}
	b.lates++
	for _, u := range t.Uses {
		if u.IsSlice() {
			t.late.readsSlice = t.late.readsSlice || u.Mode() != driver.Out
			t.late.writesSlice = t.late.writesSlice || u.Mode() != driver.In
		} else if a := u.Allocation(); a != nil {
			b.use(a.Device()) // it may copy between devices
		} else {
			b.use(u.Scratch().Device())
		}
	}
}

// choose calls a Late task's function, once in a run. Its work will follow that of stream so far.
func (e *enqueuer) choose(task int32, stream *core.Stream) *choice {
	t := &e.run.binding.tasks[task]
	c := &e.run.progress.choices[t.late.index]
	if c.made {
		return c
	}
	c.made = true
	var chosen *dag.Task
	c.err = e.callUser(task, stream, func(ctx context.Context) (err error) {
		chosen, err = t.Late(ctx)
		return err
	})
	if c.err != nil {
		return c
	}
	spec, err := chosen.Chosen()
	if err == nil {
		err = e.prepare(c, task, &spec)
		c.uses, c.op.Audit = spec.Work.Uses, e.run.binding.auditOf(t, &spec.Work)
	}
	for _, a := range e.run.spentBy(task, false) {
		c.spent += a.Bytes()
	}
	c.err = err
	return c
}

// prepare checks what was chosen, and readies it.
func (e *enqueuer) prepare(c *choice, task int32, spec *dag.Spec) (err error) {
	t, w := &e.run.binding.tasks[task], &spec.Work
	d := t.pool.device
	if spec.Device != nil && spec.Device != d {
		return fmt.Errorf("it runs on %v, and chose task %q, which is for %v", d, spec.Name, spec.Device)
	}
	for _, uses := range [...][]core.Use{w.Uses, spec.Uses} {
		for _, u := range uses {
			if err := c.keep(d.Platform(), u, t.Uses); err != nil {
				return fmt.Errorf("it chose task %q: %w", spec.Name, err)
			}
		}
	}
	if c.closure = spec.GPU; c.closure != nil {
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
	inGoMemory := false
	if w.Op.Kind == driver.OpCopy || w.Op.Kind == driver.OpFill {
		kinds := [2]driver.MemoryKind{}
		for i, u := range w.Uses {
			if a := d.Platform().Backing(u); a != nil {
				kinds[i] = a.Kind()
			} else {
				kinds[i], inGoMemory = driver.PinnedMemory, true
			}
		}
		c.form.dst, c.form.src = kinds[0], kinds[1]
	}
	if inGoMemory {
		_, hasEpilogue := e.run.program.Epilogues[task]
		return c.stageTransfer(d, transfer, hasEpilogue)
	}
	c.op, err = d.Bind(w)
	c.form.kind, c.form.clustered = c.op.Kind, c.op.Is(driver.Clustered)
	return err
}

// keep holds the memory of u until the run ends, if the task may use it.
func (c *choice) keep(p *core.Platform, u core.Use, declared []core.Use) error {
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

// stageTransfer turns a small transfer of Go memory into a copy of pinned memory. A download without an epilogue
// must instead end before anything more is enqueued.
func (c *choice) stageTransfer(d *core.Device, t core.Transfer, hasEpilogue bool) (err error) {
	if len(t.Host) > maxStagedBytes {
		c.transfer = t
		return nil
	}
	if c.form.kind, c.form.download = driver.OpCopy, !t.Upload; !t.Upload && !hasEpilogue {
		c.transfer = t
		return nil
	}
	stage, err := d.BorrowStaging(len(t.Host))
	if err != nil {
		return err
	}
	if c.stage, c.op = stage, t.Through(stage.Addr); t.Upload {
		copy(core.HostBytes(stage), t.Host)
	} else {
		c.download = t.Host
	}
	return nil
}

// runLate enqueues a Late task on a stream.
func (e *enqueuer) runLate(task int32, stream *core.Stream) error {
	switch c := e.choose(task, stream); {
	case c.err != nil || c.idle():
		return c.err
	case c.closure != nil:
		return e.callUser(task, stream, func(ctx context.Context) error { return c.closure(ctx, stream) })
	case c.op.Kind == driver.OpNone:
		return stream.Transfer(c.transfer, !c.transfer.Upload)
	default:
		return stream.Device().Check(e.calls.Enqueue(stream.Handle(), &c.op))
	}
}

// updateNodes puts this run's choices into the segment's CUDA Graph. It stops at the first that does not fit, so the
// rest are made in their turn, and the failure of one is reported in its turn.
func (e *enqueuer) updateNodes() (fit bool) {
	l, spent := e.segment.lowered, 0
	for _, task := range e.segment.lates {
		if e.run.stopped() || e.hoards(task, spent) {
			return false
		}
		c, node := e.choose(task, e.stream(0)), l.lates[task]
		if spent += c.spent; !c.fits(e.run.binding.tasks[task].late) {
			return false
		}
		var err error
		if c.idle() != node.disabled {
			if err = e.calls.EnableNode(l.graph, node.handle, node.disabled); err == nil {
				node.disabled = c.idle()
			}
		}
		if err == nil && !c.idle() {
			err = e.calls.UpdateNode(l.graph, node.handle, &c.op)
		}
		if l.device.Check(err) != nil {
			return false // streams have no such limits, and will meet a fault too
		}
	}
	return len(e.segment.lates) == 0 || !e.run.stopped()
}

// allFit reports whether the segment's choices in this run could have been replayed.
func (e *enqueuer) allFit() bool {
	spent := 0
	for _, task := range e.segment.lates {
		t := e.run.binding.tasks[task].late
		c := &e.run.progress.choices[t.index]
		if !c.fits(t) || e.hoards(task, spent) {
			return false
		}
		spent += c.spent
	}
	return true
}

// retireChoices gives back what a run's choices borrowed, and lets lowering learn from them.
func (r *Run) retireChoices() {
	b := r.binding
	if b.lates == 0 {
		return
	}
	learn := r.err == nil && b.undecided()
	for i := range r.program.segments {
		s := &r.program.segments[i]
		for _, task := range s.lates {
			t := b.tasks[task].late
			c := &r.progress.choices[t.index]
			if learn && !c.idle() {
				t.usual, t.example = c.form, c.op
			}
			for _, a := range c.held {
				a.Drop()
			}
			if c.stage.Bytes > 0 {
				s.pool.device.ReturnStaging(c.stage)
			}
			clear(c.held)
			*c = choice{held: c.held[:0]}
		}
	}
}

// placeholder returns work for a Late task's node, which is replaced before every launch. The driver checks the
// addresses of a copy or a fill, and those of the example may have been freed.
func (t *lateTask) placeholder(spare *spareMemory) *driver.Op {
	if t.usual.kind == driver.OpLaunch {
		return &t.example
	}
	const half = spareBytes / 2
	return &driver.Op{Kind: t.usual.kind, Dst: spare.at(t.usual.dst), Src: spare.at(t.usual.src) + half, Bytes: half, Width: t.example.Width}
}

const spareBytes = 512

// spareMemory is what placeholders point to. Nothing reads or writes it.
type spareMemory [2]*core.Buffer[byte] // of device and of pinned memory

func (m *spareMemory) at(kind driver.MemoryKind) driver.Ptr { return core.UseOf(m[kind]).Addr() }
