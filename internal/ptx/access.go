package ptx

import (
	"fmt"

	"github.com/braid/braid/internal/ptx/race"
	"github.com/braid/braid/internal/ptx/syntax"
)

// access describes how an instruction touches memory.
type access struct {
	space  syntax.Space
	base   register
	offset uint64
	size   int // a power of two
	kind   race.Kind
	// inKernel is set if the instruction is the kernel's own, so that base has an origin.
	inKernel bool
}

// address decodes an operand such as [%rd1+4].
func (d *decoder) address(o syntax.Operand, space syntax.Space, size int, kind race.Kind) *access {
	a := &access{space: space, size: size, kind: kind, inKernel: d.fn.syntax.Kernel}
	if o.Kind != syntax.Address || len(o.Items) != 1 {
		d.failf("%.100s needs an address, such as [%%rd1+4]", d.in.Name())
		return a
	}
	base, width := o.Items[0], u64Type
	if space == syntax.Shared || space == syntax.Local {
		width = u32Type
	}
	if base.Kind == syntax.Name {
		a.offset, base.Value = base.Value, 0
	}
	if v := d.in.Scope.Variable(base.Name); v != nil && v.Space != syntax.Register {
		if a.space = v.Space; space != v.Space && space != syntax.Generic {
			d.failf("%.80s is not in the state space of %.100s", v.Name, d.in.Name())
		}
	}
	a.base = d.source(base, width)
	return a
}

// target returns the area that an access must stay within, or nil if that is not known.
func (w *warp) target(a *access) *area {
	if a.inKernel {
		if o := w.grid.origins[a.base]; o >= 0 {
			return w.grid.targets[o]
		}
	}
	return nil
}

// location is where an address leads.
type location struct {
	*region // nil if nowhere
	// start and size are those of the argument or variable within the region, and offset is from start.
	start, size, offset int
}

// spaceOf returns the space that an address is in: Global, Shared, Local, or Param for a kernel's parameters.
func spaceOf(space syntax.Space, address uint64) syntax.Space {
	switch {
	case space == syntax.Shared || space == syntax.Local:
		return space
	case space == syntax.Global || space == syntax.Const:
		return syntax.Global
	case address&windowMask == paramWindow:
		return syntax.Param
	case address&windowMask == localWindow || space == syntax.Param:
		return syntax.Local
	case address&windowMask == sharedWindow:
		return syntax.Shared
	}
	return syntax.Global
}

// locate returns the region and the offset in it for a lane's access. If the access is not allowed, it halts the
// launch and returns nil.
func (w *warp) locate(a *access, target *area, lane int, address uint64) (*region, int) {
	aligned := address&uint64(a.size-1) == 0
	if target != nil && aligned && target.holds(address, a.size) && (!target.readOnly || a.kind&race.Write == 0) {
		return &target.region, int(address - target.base)
	}
	var l location
	readOnly := false
	switch spaceOf(a.space, address) {
	case syntax.Shared:
		if slot, offset := slotOf(address); slot >= 0 && slot < len(w.block.shared) {
			l = location{&w.block.shared[slot], 0, len(w.block.shared[slot].data), offset}
		}
	case syntax.Local:
		l, _ = w.locateLocal(lane, address)
	case syntax.Param:
		l, readOnly = location{&w.grid.params, 0, len(w.grid.params.data), int(address - paramWindow)}, true
	default:
		if in := w.globalArea(a, target, address); in != nil {
			l, readOnly = location{&in.region, int(in.start - in.base), int(in.end - in.start), int(address - in.start)}, in.readOnly
		}
	}
	switch {
	case l.region == nil || l.offset < 0 || l.offset > l.size-a.size:
		w.failf(lane, "%s: that is out of bounds%s", w.describe(a, lane, address), w.boundsAdvice(a, address))
	case !aligned:
		w.failf(lane, "%s: that is misaligned, since the address must be a multiple of %d", w.describe(a, lane, address), a.size)
	case readOnly && a.kind&race.Write != 0:
		w.failf(lane, "%s: that is declared as In, so declare it as Out or InOut", w.describe(a, lane, address))
	default:
		return l.region, l.start + l.offset
	}
	return nil, 0
}

// globalArea returns the area by which an access to global memory is judged, or nil.
func (w *warp) globalArea(a *access, target *area, address uint64) *area {
	if target != nil && (!target.holds(address, a.size) || !target.readOnly || a.kind&race.Write == 0) {
		return target
	}
	// Bytes of an In may be written if another argument that has them allows it.
	if found := w.grid.areaAt(address, a.size); found != nil {
		return found
	}
	return w.grid.nearestBuffer(address)
}

// locateLocal also returns the variable, which is nil for parameters.
func (w *warp) locateLocal(lane int, address uint64) (location, *syntax.Variable) {
	slot, offset := slotOf(address)
	f := w.frame
	for f != nil && f.firstSlot > slot {
		f = f.caller
	}
	if f == nil || slot-f.firstSlot >= len(f.locals) {
		return location{}, nil
	}
	slot -= f.firstSlot
	if slot == 0 {
		return location{&f.locals[0], lane * laneStride(f.fn.paramBytes), f.fn.paramBytes, offset}, nil
	}
	v := f.fn.locals[slot-1]
	return location{&f.locals[slot], lane * laneStride(v.Bytes), v.Bytes, offset}, v
}

// describe returns words such as "reads 4 bytes at offset 8 of argument 2, which has 8 bytes".
func (w *warp) describe(a *access, lane int, address uint64) string {
	var name string
	var size, offset int
	switch spaceOf(a.space, address) {
	case syntax.Shared:
		var slot int
		if slot, offset = slotOf(address); slot == 0 {
			name, size = "dynamic shared memory", w.grid.SharedBytes
		} else if slot > 0 && slot < len(w.block.shared) {
			name, size = "the shared variable "+w.grid.kernel.shared[slot].Name, len(w.block.shared[slot].data)
		}
	case syntax.Local:
		if l, v := w.locateLocal(lane, address); v != nil {
			name, size, offset = "the local variable "+v.Name, l.size, l.offset
		}
	case syntax.Param:
		name, size, offset = "the kernel's parameters", len(w.grid.params.data), int(address-paramWindow)
	default:
		if in := w.globalArea(a, w.target(a), address); in != nil {
			name, size, offset = in.name(), int(in.end-in.start), int(address-in.start)
		}
	}
	what := fmt.Sprintf("%s %s", verb(a.kind), byteCount(a.size))
	if name == "" {
		return fmt.Sprintf("%s at the address %#x", what, address)
	}
	return fmt.Sprintf("%s at offset %d of %s, which has %s", what, offset, name, byteCount(size))
}

func byteCount(n int) string {
	if n == 1 {
		return "1 byte"
	}
	return fmt.Sprint(n, " bytes")
}

func verb(kind race.Kind) string {
	verb := "reads"
	if kind&race.Write != 0 {
		verb = "writes"
	}
	if kind&race.Strong != 0 {
		return "atomically " + verb
	}
	return verb
}

func (w *warp) boundsAdvice(a *access, address uint64) string {
	const nearNull = 1 << 20
	switch slot, _ := slotOf(address); {
	case spaceOf(a.space, address) == syntax.Shared && slot == 0:
		return ", so check the index, and SharedBytes in the launch's Dims"
	case address < nearNull:
		return ", and looks like a null pointer"
	}
	return ""
}

// checkRace notes a lane's access for the check for races, which must be on.
func (w *warp) checkRace(a *access, lane int, address uint64, r *region, offset int, kind race.Kind) {
	earlier, raced := w.block.order.Access(r.shadow, offset, a.size, w.thread(lane), int(w.site), kind)
	if !raced {
		return
	}
	advice := "use atomics, or put a barrier between them"
	switch {
	case earlier.Kind&kind&race.Strong != 0:
		advice = "give both a scope that is wider than a block"
	case earlier.Block != uint32(w.block.number):
		advice = "use atomics, or order the blocks with a fence and then an atomic"
	}
	w.grid.report(w.mistake(lane, "%s: that is a data race with %s, which %s there at %s; %s", w.describe(a, lane, address),
		w.grid.nameThread(uint64(earlier.Block), earlier.Thread), verb(earlier.Kind), w.grid.position(int32(earlier.Site)), advice))
}

// checkWritten is called for a read that has found only Poison.
func (w *warp) checkWritten(a *access, lane int, address uint64, r *region, offset int) {
	if r.written != nil && w.grid.UnwrittenReads && w.grid.err == nil && !r.written.Any(offset, a.size) {
		advice := ""
		switch spaceOf(a.space, address) {
		case syntax.Shared:
			advice = ", so a store or a barrier is missing"
		case syntax.Global:
			advice = "; a new buffer is not zeroed, so fill it or upload to it first"
		default:
		}
		w.grid.report(w.mistake(lane, "%s: that is uninitialised memory, which nothing has written%s", w.describe(a, lane, address), advice))
	}
}

// noteWritten is called for a write of size bytes.
func (r *region) noteWritten(offset, size int, value uint64) {
	if hasPoison(value, size) && r.written != nil {
		r.written.Mark(offset, size)
	}
}
