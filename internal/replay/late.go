package replay

import (
	"errors"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// Form is what the choice of a Late task must share with a node of a device graph to take the node's place.
type Form struct {
	Kind     driver.OpKind // OpNone if the choice is not a single operation
	Dst, Src driver.MemoryKind
	// Download is set for a transfer to Go memory, which needs an epilogue on the host.
	Download bool
	// NeedsFixedNode is set for a launch in clusters or a cooperative one, which no updatable node may have.
	NeedsFixedNode bool
}

// updatable reports whether a node can be given work of this form.
func (f Form) updatable() bool {
	return (f.Kind == driver.OpLaunch || f.Kind == driver.OpCopy || f.Kind == driver.OpFill) &&
		f.Dst != driver.ManagedMemory && f.Src != driver.ManagedMemory && !f.NeedsFixedNode
}

// example is a recent choice of a Late task that had work.
type example struct {
	Form
	work driver.Op
}

// placeholder returns work for a Late task's node, which is replaced before every launch. The driver checks the addresses
// of a copy or a fill, and those of the example may have been freed.
func (e *example) placeholder(spare *spareMemory) *driver.Op {
	if e.Kind == driver.OpLaunch {
		return &e.work
	}
	const half = spareBytes / 2
	return &driver.Op{Kind: e.Kind, Dst: spare.at(e.Dst), Src: spare.at(e.Src) + half, Bytes: half, Width: e.work.Width}
}

const spareBytes = 512

// spareMemory is what placeholders point to: device memory and pinned memory. Nothing reads or writes it.
type spareMemory [2]*core.Buffer[byte]

func (m *spareMemory) at(kind driver.MemoryKind) driver.Ptr { return core.UseOf(m[kind]).Addr() }

func (m *spareMemory) free() (err error) {
	for _, b := range m {
		if b != nil {
			err = errors.Join(err, b.Free())
		}
	}
	return err
}

// allocateSpare makes sure that d.spare is there. It does not change afterwards.
func (d *device) allocateSpare() (err error) {
	d.spareMu.Lock()
	defer d.spareMu.Unlock()
	for kind := range d.spare {
		if d.spare[kind] == nil && err == nil {
			d.spare[kind], err = core.Alloc[byte](d.Device, driver.MemoryKind(kind), spareBytes)
		}
	}
	return err
}
