package replay

import (
	"errors"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// Form is what the choice of a Late task must share with a node of a device graph to take the node's place. The zero Form is
// that of a choice with nothing to do.
type Form struct {
	Kind     driver.OpKind // of a single operation
	Dst, Src driver.MemoryKind
	// Key stands for all that a Replayable closure enqueues.
	Key string
	// Download is set for a transfer to Go memory, which needs an epilogue on the host.
	Download bool
	// Unfit is set for work that no node can take.
	Unfit bool
}

// Choice is what a Late task has chosen in a run.
type Choice struct {
	Form
	Work driver.Op // if the form has a Kind
}

// placeholder returns work for a Late task's node, which is replaced before every launch. The driver checks the addresses
// of a copy or a fill, and those of the choice may have been freed.
func (c *Choice) placeholder(spare *spareMemory) *driver.Op {
	if c.Kind == driver.OpLaunch {
		return &c.Work
	}
	const half = spareBytes / 2
	return &driver.Op{Kind: c.Kind, Dst: spare.at(c.Dst), Src: spare.at(c.Src) + half, Bytes: half, Width: c.Work.Width}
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
