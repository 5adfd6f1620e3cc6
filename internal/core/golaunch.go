package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

// goKernel returns nil unless k is written in Go.
func (k *Kernel) goKernel() *gokernel.Kernel {
	code, _ := k.Sim.(*gokernel.Kernel)
	return code
}

// IsGoKernel reports whether w launches a kernel that is written in Go.
func (w *Work) IsGoKernel() bool { return w.Kernel != nil && w.Kernel.goKernel() != nil }

// goLaunch is the Sim of a Go kernel's launch. Its arguments are laid out as package gokernel describes.
type goLaunch struct {
	code          *gokernel.Kernel
	name          string
	width, height int
	// values points to the copy of each argument that is a value, by parameter.
	values []unsafe.Pointer
	slot   *KernelSlot // nil until it is bound
}

// The places of the arguments that every Go kernel has, and of the one that follows if it prints.
const (
	recordArg = iota
	numberArg
	outputArg
)

func wordOf(v uint64) driver.Arg {
	arg := driver.ValueArg(8, 0)
	arg.Word = v
	return arg
}

// setGoLaunch is SetLaunch for a Go kernel. The addresses that come from a KernelSlot are left for bindGo.
func (w *Work) setGoLaunch(k *Kernel, dims *driver.Dims, args []any) error {
	code := k.goKernel()
	if len(args) != len(code.Params) {
		return fmt.Errorf("it takes %d arguments after its kernel.%s, and %d were given", len(code.Params), code.Over, len(args))
	}
	g := &goLaunch{code: code, name: k.Name, values: make([]unsafe.Pointer, len(args))}
	l := &driver.Launch{Name: k.Name, Sim: g, Args: make([]driver.Arg, 0, 5+2*len(args))}
	l.Args = append(l.Args, wordOf(0), wordArg(gokernel.Number(code, k.Name), uint32ID))
	if code.Prints {
		l.Args = append(l.Args, wordOf(0))
	}
	empty, err := g.setGeometry(l, dims)
	if err != nil {
		return err
	}
	var uses []Use
	for i, given := range args {
		if p := &code.Params[i]; p.Use == gokernel.Value {
			err = g.addValue(l, i, given)
		} else {
			uses, err = addGoBuffer(l, uses, p, given)
		}
		if err != nil {
			return fmt.Errorf("argument %d (%s) %w", i+1, code.Params[i].Name, err)
		}
	}
	if len(code.General) > 0 && (!g.hasUsualSizes(l, uses) || g.writesOverlap(uses)) {
		k = k.general()
	}
	if w.Op.Launch, w.Kernel, w.Uses = l, k, uses; !empty {
		w.Op.Kind = driver.OpLaunch
	}
	return nil
}

// general returns a Go kernel with its code for any launch.
func (k *Kernel) general() *Kernel {
	other := *k
	other.Image = k.goKernel().General
	return &other
}

// buffers yields each parameter that is not a value, with its place among uses.
func (g *goLaunch) buffers(yield func(param, use int) bool) {
	next := 0
	for i := range g.code.Params {
		if g.code.Params[i].Use == gokernel.Value {
			continue
		}
		if !yield(i, next) {
			return
		}
		next++
	}
}

// writesOverlap reports whether a buffer that the code writes overlaps another.
func (g *goLaunch) writesOverlap(uses []Use) bool {
	for param, i := range g.buffers {
		if u := uses[i]; g.code.Params[param].Use != gokernel.In && (slices.ContainsFunc(uses[:i], u.Overlaps) || slices.ContainsFunc(uses[i+1:], u.Overlaps)) {
			return true
		}
	}
	return false
}

// hasUsualSizes checks the rest of what gokernel.Kernel.General describes.
func (g *goLaunch) hasUsualSizes(l *driver.Launch, uses []Use) bool {
	largest := int64(max(g.width, g.height))
	for axis := range l.Grid {
		largest = max(largest, int64(l.Grid[axis])*int64(l.Block[axis]))
	}
	for i, value := range g.values {
		for _, offset := range g.code.Params[i].Counts {
			if bits.UintSize < 64 || *(*uint)(unsafe.Add(value, offset)) > gokernel.MaxUsual {
				return false
			}
		}
	}
	for param, i := range g.buffers {
		p := &g.code.Params[param]
		if p.Vectors && uses[i].Addr()%gokernel.VectorAlign != 0 {
			return false
		}
		largest = max(largest, int64(uses[i].bytes/p.Size))
	}
	return largest <= gokernel.MaxUsual
}

// setGeometry also adds the arguments for the range. It reports whether the launch has nothing to do.
func (g *goLaunch) setGeometry(l *driver.Launch, dims *driver.Dims) (empty bool, err error) {
	if g.code.Over == gokernel.Thread {
		return dims.Grid[0] == 0, setGeometry(&l.Geometry, dims)
	}
	g.width, g.height = dims.Grid[0], max(dims.Grid[1], 1)
	switch {
	case dims.Block != [3]int{1, 1, 1} || dims.Grid[2] != 1 || dims.SharedBytes != 0 || g.code.Over == gokernel.Index && g.height != 1:
		return false, fmt.Errorf("it takes a kernel.%s, so Braid chooses its blocks: launch it with gpu.Indices%s", g.code.Over, g.code.Over[len("Index"):])
	case min(g.width, dims.Grid[1]) < 0:
		return false, fmt.Errorf("its range has the negative size %d", min(g.width, dims.Grid[1]))
	case int64(g.width) > gokernel.MaxIndices/int64(g.height) || g.width > math.MaxInt/2:
		return false, errors.New("its range has more than 2^48 indices")
	}
	if l.Args = append(l.Args, wordOf(uint64(g.width))); g.code.Over == gokernel.Index2 {
		l.Args = append(l.Args, wordOf(uint64(g.height)))
	}
	grid, block := gokernel.Geometry(g.code, g.width, g.height)
	l.Grid, l.Block = driver.Extents{uint32(grid[0]), uint32(grid[1]), 1}, driver.Extents{uint32(block[0]), uint32(block[1]), 1}
	return g.width == 0 && !gokernel.Reduces(g.code), nil
}

// addValue, like addGoBuffer, returns errors that go on from "argument N".
func (g *goLaunch) addValue(l *driver.Launch, param int, given any) error {
	t := gokernel.TypeOf(&g.code.Params[param])
	if reflect.TypeOf(given) != t {
		return fmt.Errorf("is of type %T, and the kernel takes %v", given, t)
	}
	if t.Size() > 0 {
		copied := reflect.New(t)
		copied.Elem().Set(reflect.ValueOf(given))
		g.values[param], l.Args = copied.UnsafePointer(), append(l.Args, driver.ValueArg(int(t.Size()), 0))
	}
	return nil
}

func inferredMode(use gokernel.Use) driver.Mode {
	switch use {
	case gokernel.In:
		return driver.In
	case gokernel.Out, gokernel.Reduction:
		return driver.Out
	case gokernel.Atomic:
		return driver.Atomic
	default:
		return driver.InOut
	}
}

func addGoBuffer(l *driver.Launch, uses []Use, p *gokernel.Param, given any) ([]Use, error) {
	elem := gokernel.TypeOf(p)
	access, isAccess := given.(Access)
	if !isAccess {
		return nil, fmt.Errorf("is of type %T, and the kernel takes a buffer of %v", given, elem)
	}
	u := UseOf(access)
	n, err := u.Len()
	switch {
	case err != nil:
		return nil, err
	case u.view.elem != elem:
		return nil, fmt.Errorf("is a buffer of %v, and the kernel takes one of %v", u.view.elem, elem)
	case p.Use == gokernel.Reduction && n == 0:
		return nil, errors.New("is empty, and a reduction stores its result in the first element")
	case p.Use == gokernel.Reduction:
		u.bytes, n = int(elem.Size()), 0 // the workspace's address takes the place of a length
	}
	if _, declared := given.(Use); !declared {
		u.mode = inferredMode(p.Use)
	}
	const notNil = 256 // an empty buffer may have no address, but its slice is not nil
	l.Args = append(l.Args, driver.BufferArg(cmp.Or(u.Addr(), notNil), u.bytes, u.mode), wordOf(uint64(n)))
	return append(uses, u), nil
}

// ErrCoversNothing is the error of an override that changes no use.
var ErrCoversNothing = errors.New("it covers none of the kernel's arguments")

// Override gives u's mode to each buffer of a launch that lies within u.
func (w *Work) Override(u Use) error {
	if w.Kernel == nil {
		return errors.New("the task is not a launch")
	}
	found := false
	for i, arg := range w.Uses {
		if u.Covers(arg) {
			w.Uses[i].mode, found = u.mode, true
		}
	}
	if !found {
		return ErrCoversNothing
	}
	w.declare(w.Uses)
	return nil
}
