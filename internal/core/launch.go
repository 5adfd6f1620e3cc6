package core

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

// NewLaunch checks a kernel's arguments and packs them.
func NewLaunch(k *Kernel, dims driver.Dims, args []any) (Work, error) {
	if err := k.check(); err != nil {
		return Work{}, err
	}
	geometry, err := geometryOf(dims)
	l := &driver.Launch{Name: k.Name, Geometry: geometry, Sim: k.Sim}
	w := Work{Op: driver.Op{Kind: driver.OpLaunch, Launch: l}, Kernel: k}
	if err == nil {
		w.Uses, err = pack(l, args)
	}
	if err == nil && k.Sim != nil {
		err = checkSim(reflect.ValueOf(k.Sim), args)
	}
	if err != nil {
		return Work{}, fmt.Errorf("kernel %q: %w", k.Name, err)
	}
	if dims.Grid[0] == 0 {
		w.Op.Kind = driver.OpNone
	}
	return w, nil
}

var (
	maxGrid  = [3]int{math.MaxInt32, 65535, 65535}
	maxBlock = [3]int{1024, 1024, 64}
)

// geometryOf checks d, and turns the extents that were left out into ones.
func geometryOf(d driver.Dims) (g driver.Geometry, err error) {
	for i := range 3 {
		if d.Grid[i] < 0 || d.Grid[i] > maxGrid[i] {
			return g, fmt.Errorf("the grid %v is negative or larger than %v", d.Grid, maxGrid)
		}
		if d.Block[i] < 0 || d.Block[i] > maxBlock[i] {
			return g, fmt.Errorf("the block %v is negative or larger than %v", d.Block, maxBlock)
		}
		g.Grid[i], g.Block[i] = uint32(max(d.Grid[i], 1)), uint32(max(d.Block[i], 1))
	}
	switch threads := g.Block.Count(); {
	case d.Grid[0] > 0 && d.Block[0] == 0:
		return g, errors.New("the block has no threads: set Block, or use gpu.Cover")
	case threads > driver.MaxBlockThreads:
		return g, fmt.Errorf("the block %v has %d threads, and the most is %d", d.Block, threads, driver.MaxBlockThreads)
	case d.SharedBytes < 0 || d.SharedBytes > math.MaxInt32:
		return g, fmt.Errorf("%d bytes of shared memory are out of range", d.SharedBytes)
	}
	g.SharedBytes = uint32(d.SharedBytes)
	return g, nil
}

// pack fills in l.Args and l.Table, and returns the buffers among args.
func pack(l *driver.Launch, args []any) ([]Use, error) {
	if len(args) == 0 {
		return nil, nil
	}
	params := make([]unsafe.Pointer, len(args))
	l.Args, l.Table = make([]driver.Arg, len(args)), &params[0]
	uses, bytes := make([]Use, 0, 8), 0
	for i, given := range args {
		arg := &l.Args[i]
		params[i] = unsafe.Pointer(&arg.Word)
		var err error
		switch v := given.(type) { // the commonest types need no reflection
		case int32:
			arg.Size, *(*int32)(params[i]) = 4, v
		case uint32:
			arg.Size, *(*uint32)(params[i]) = 4, v
		case float32:
			arg.Size, *(*float32)(params[i]) = 4, v
		case Use:
			uses, err = append(uses, v), packBuffer(arg, v)
		case Access:
			uses, err = append(uses, UseOf(v)), packBuffer(arg, UseOf(v))
		default:
			params[i], err = packValue(arg, given)
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d %w", i+1, err)
		}
		if bytes += int(arg.Size); bytes > driver.MaxParamBytes {
			return nil, fmt.Errorf("the arguments take more than %d bytes: pass the large ones in a buffer", driver.MaxParamBytes)
		}
	}
	kept := make([]Use, len(uses))
	copy(kept, uses)
	return kept, nil
}

// packBuffer, like packValue, returns errors that go on from "argument N".
func packBuffer(arg *driver.Arg, u Use) error {
	switch {
	case u.isMem:
		return errors.New("is Go memory, which a kernel cannot reach: upload it to a buffer")
	case u.isScratch:
		return errors.New("is a Scratch: launch from a Late task, and pass the buffer that it has in that run")
	case u.Err() != nil:
		return errors.New("is a nil buffer")
	}
	*arg = driver.Arg{Word: uint64(u.Addr()), Size: 8, Buffer: true, Span: u.bytes, Mode: u.mode}
	return nil
}

// packValue returns where it has put the value.
func packValue(arg *driver.Arg, value any) (unsafe.Pointer, error) {
	t := reflect.TypeOf(value)
	switch {
	case t == nil:
		return nil, errors.New("is nil")
	case t.Kind() == reflect.Int || t.Kind() == reflect.Uint:
		return nil, fmt.Errorf("is of type %v, whose size is not fixed: write %[2]v32(x) or %[2]v64(x)", t, t.Kind())
	case t.Kind() == reflect.Slice:
		return nil, fmt.Errorf("is a Go slice (%v), which a kernel cannot reach: upload it to a buffer", t)
	case hasKind(t, isPointerLike):
		return nil, fmt.Errorf("is of type %v, which has pointers in it: pass buffers, numbers, and arrays and structs of numbers", t)
	case hasKind(t, func(k reflect.Kind) bool { return k == reflect.Int || k == reflect.Uint }):
		return nil, fmt.Errorf("is of type %v, which has an int or uint in it: use int32, int64, uint32 or uint64", t)
	case t.Size() == 0:
		return nil, fmt.Errorf("is of type %v, which has size zero", t)
	}
	at := unsafe.Pointer(&arg.Word)
	if arg.Size = int32(min(t.Size(), driver.MaxParamBytes+1)); arg.Size > driver.MaxParamBytes {
		return at, nil
	}
	if arg.Size > 8 {
		at = unsafe.Pointer(&make([]uint64, (arg.Size+7)/8)[0])
	}
	reflect.NewAt(t, at).Elem().Set(reflect.ValueOf(value))
	return at, nil
}

// checkSim compares args with the parameters of a kernel's Sim function.
func checkSim(sim reflect.Value, args []any) error {
	fn := sim.Type()
	if fn.Kind() != reflect.Func || sim.IsNil() || fn.IsVariadic() || fn.NumOut() > 0 {
		return fmt.Errorf("its Sim is of type %v, and must be a function with fixed parameters and no results", fn)
	}
	skip := 0
	if fn.NumIn() > 0 && fn.In(0).Kind() == reflect.Struct && reflect.TypeFor[driver.Dims]().ConvertibleTo(fn.In(0)) {
		skip = 1
	}
	if want := fn.NumIn() - skip; want != len(args) {
		return fmt.Errorf("its Sim takes %d arguments, and %d were given", want, len(args))
	}
	for i, arg := range args {
		want := fn.In(skip + i)
		if a, ok := arg.(Access); ok {
			if elem := a.use().view.elem; want.Kind() != reflect.Slice || want.Elem() != elem {
				return fmt.Errorf("argument %d is a buffer of %v, and its Sim takes %v", i+1, elem, want)
			}
		} else if got := reflect.TypeOf(arg); got != want {
			return fmt.Errorf("argument %d is of type %v, and its Sim takes %v", i+1, got, want)
		}
	}
	return nil
}
