package core

import (
	"reflect"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

// GoParams returns nil unless k is written in Go.
func (k *Kernel) GoParams() []gokernel.Param {
	if code := k.goKernel(); code != nil {
		return code.Params
	}
	return nil
}

// Dims returns the geometry that a launch was made with.
func (w *Work) Dims() driver.Dims {
	if g, ok := w.Op.Launch.Sim.(*goLaunch); ok && g.code.Over != gokernel.Thread {
		return driver.Dims{Grid: [3]int{g.width, g.height, 1}, Block: [3]int{1, 1, 1}}
	}
	dims := w.Op.Launch.Dims()
	if w.Op.Kind == driver.OpNone {
		dims.Grid[0] = 0
	}
	return dims
}

// GoArgs returns arguments that make the same launch of a Go kernel again.
func (w *Work) GoArgs() []any {
	g, buffers := w.Op.Launch.Sim.(*goLaunch), w.Uses
	args := make([]any, len(g.values))
	for i := range args {
		switch p := &g.code.Params[i]; {
		case p.Use != gokernel.Value:
			args[i], buffers = buffers[0], buffers[1:]
		case g.values[i] == nil:
			args[i] = reflect.Zero(gokernel.TypeOf(p)).Interface()
		default:
			args[i] = reflect.NewAt(gokernel.TypeOf(p), g.values[i]).Elem().Interface()
		}
	}
	return args
}

// WithDims returns the launch of a kernel that is not written in Go, with another geometry.
func (w *Work) WithDims(dims driver.Dims) (Work, error) {
	other, l := *w, *w.Op.Launch
	if other.Op.Launch, other.Op.Kind = &l, driver.OpLaunch; dims.Grid[0] == 0 {
		other.Op.Kind = driver.OpNone
	}
	return other, setGeometry(&l.Geometry, &dims)
}
