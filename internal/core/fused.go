package core

import (
	"slices"
	"unsafe"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
	"github.com/braid/braid/internal/rewrite"
)

// GoCall describes the launch of a Go kernel, for passes.
type GoCall struct {
	Code  *gokernel.Kernel
	Width int
	// Buffers has the use of each of the code's parameters, which is zero for a value.
	Buffers []Use
	// UsualSizes says that the launch is a usual one, or would be if its buffers did not overlap.
	UsualSizes bool
}

// GoCall takes the launch of a Go kernel.
func (w *Work) GoCall() GoCall {
	g := w.Op.Launch.Sim.(*goLaunch)
	call := GoCall{Code: g.code, Width: g.width, Buffers: make([]Use, len(g.code.Params)), UsualSizes: g.hasUsualSizes(w.Op.Launch, w.Uses)}
	for param, i := range g.buffers {
		call.Buffers[param] = w.Uses[i]
	}
	return call
}

// fusedLaunch is the Sim of a launch whose arguments are those of several Index kernels.
type fusedLaunch struct {
	members []*driver.Launch
	order   []int // as in rewrite.Fused
}

// Fuse returns the work of a kernel from rewrite.Fuse, which LoadRewritten must load. Each member reports to its own slot.
func (d *Device) Fuse(name string, code *rewrite.Fused, members []*Work, slots []*KernelSlot) (Work, error) {
	fused := &fusedLaunch{order: code.Order}
	l := &driver.Launch{Name: name, Geometry: members[0].Op.Launch.Geometry, Sim: fused}
	w := Work{Op: driver.Op{Kind: driver.OpLaunch, Launch: l}, Kernel: &Kernel{Name: name, Image: code.Image}}
	var args []driver.Arg
	var values []unsafe.Pointer
	reduces := false
	for i, m := range members {
		bound, err := d.bindGo(m.Op.Launch, slots[i])
		if err != nil {
			return Work{}, err
		}
		if !reduces { // the results of a reduction depend on its grid, and any other kernel can take any
			if reduces = gokernel.Reduces(goLaunchOf(bound).code); reduces || bound.Grid[0] > l.Grid[0] {
				l.Grid = bound.Grid
			}
		}
		args, values = append(args, bound.Args...), append(values, bound.Params()...)
		fused.members, w.Uses = append(fused.members, bound), append(w.Uses, m.Uses...)
	}
	var table []unsafe.Pointer
	for _, i := range code.Order {
		l.Args, table = append(l.Args, args[i]), append(table, values[i])
	}
	l.Table = &table[0]
	return w, nil
}

// each yields the members, and the place of each one's first argument among those of all.
func (f *fusedLaunch) each(yield func(m *driver.Launch, first int) bool) {
	first := 0
	for _, m := range f.members {
		if !yield(m, first) {
			return
		}
		first += len(m.Args)
	}
}

func goLaunchOf(l *driver.Launch) *goLaunch { return l.Sim.(*goLaunch) }

// RunNative implements driver.GoLaunch.
func (f *fusedLaunch) RunNative(l *driver.Launch, buffers []unsafe.Pointer) {
	var natives []*gokernel.Native
	inOrder := make([]unsafe.Pointer, len(buffers))
	for arg, i := range f.order {
		inOrder[i] = buffers[arg]
	}
	for m, first := range f.each {
		native := goLaunchOf(m).native(m, inOrder[first:])
		native.Grid.Grid[0] = int(l.Grid[0])
		natives = append(natives, native)
	}
	for i, p := range gokernel.RunFused(natives) {
		goLaunchOf(f.members[i]).notePanic(p)
	}
}

// Fail implements driver.GoLaunch. It cannot tell which member is at fault, so all count as failed.
func (f *fusedLaunch) Fail(err error) { goLaunchOf(f.members[0]).Fail(err) }

// Panicked implements driver.GoLaunch.
func (f *fusedLaunch) Panicked() bool { return goLaunchOf(f.members[0]).Panicked() }

// Workspaces implements driver.GoLaunch.
func (f *fusedLaunch) Workspaces(*driver.Launch) (all []driver.Memory) {
	for _, m := range f.members {
		all = slices.Concat(all, goLaunchOf(m).Workspaces(m))
	}
	return all
}

// Parameter implements driver.GoLaunch.
func (f *fusedLaunch) Parameter(arg int) (number int, name string) {
	arg = f.order[arg]
	for m, first := range f.each {
		if arg < first+len(m.Args) {
			number, name = goLaunchOf(m).Parameter(arg - first)
			return number, name + " of " + m.Name
		}
	}
	return 0, ""
}
