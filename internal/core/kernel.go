package core

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/braid/braid/internal/cxx"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

// Kernel is gpu.Kernel.
type Kernel struct {
	Name         string
	Source       string
	Image        []byte
	Sim          any
	Programmatic bool
	Cooperative  bool
	Headers      fs.FS
	Options      []string
}

// maxCodeBytes is the longest Source or Image.
const maxCodeBytes = 1 << 30

func (k *Kernel) check() error {
	switch {
	case k == nil:
		return errors.New("the kernel is nil")
	case k.Name == "":
		return errors.New("the kernel has no Name")
	case k.Source == "" && len(k.Image) == 0 && k.Sim == nil:
		return fmt.Errorf("kernel %q has no Source, Image or Sim", k.Name)
	case len(k.Source) > maxCodeBytes || len(k.Image) > maxCodeBytes:
		return fmt.Errorf("kernel %q has more than %d bytes of code", k.Name, maxCodeBytes)
	}
	var err error
	switch sim := k.Sim.(type) {
	case gokernel.Missing:
		err = sim
	case *gokernel.Kernel:
		err = gokernel.Check(sim)
	}
	if err != nil {
		return fmt.Errorf("kernel %q: %w", k.Name, err)
	}
	return nil
}

// code reads the headers that the kernel's source includes.
func (k *Kernel) code() (code driver.Code, err error) {
	if code = (driver.Code{Name: k.Name, Image: k.Image}); len(k.Image) == 0 {
		code.Options = k.Options
		code.Source, code.Headers, err = cxx.Gather(k.Source, k.Headers)
	}
	if compiled := k.goKernel(); compiled != nil {
		code.Name = compiled.Symbol
	}
	return code, err
}

// withKernel loads k, and calls fn with the device current.
func (d *Device) withKernel(k *Kernel, fn func(driver.Calls, *function) error) error {
	if err := k.check(); err != nil {
		return err
	}
	return d.Call(func(c driver.Calls) error {
		f, err := d.load(k)
		if err != nil {
			return err
		}
		if err := fn(c, f); err != nil {
			return fmt.Errorf("kernel %q: %w", k.Name, err)
		}
		return nil
	})
}

// Preload compiles and loads k.
func (d *Device) Preload(k *Kernel) error {
	return d.withKernel(k, func(driver.Calls, *function) error {
		code := k.goKernel()
		if code == nil {
			return nil
		}
		if len(code.General) > 0 {
			if _, err := d.load(k.general()); err != nil {
				return err
			}
		}
		return d.preloadCells(code)
	})
}

// ResidentBlocks returns how many blocks of k the device can run at once. It ignores the grid of dims.
func (d *Device) ResidentBlocks(k *Kernel, dims driver.Dims) (blocks int, err error) {
	err = d.withKernel(k, func(_ driver.Calls, f *function) error {
		var g driver.Geometry
		dims.Grid = [3]int{1}
		if err := setGeometry(&g, &dims); err != nil {
			return err
		}
		if err := f.allowShared(d, int64(g.SharedBytes)); err != nil {
			return err
		}
		blocks, err = f.residentBlocks(d, &g)
		return err
	})
	return blocks, err
}

// Variable returns the __device__ or __constant__ variable of k's code that has a name and n elements.
func Variable[T any](d *Device, k *Kernel, name string, n int) (b *Buffer[T], err error) {
	bytes, err := bufferBytes(reflect.TypeFor[T](), n)
	if err != nil {
		return nil, err
	}
	err = d.withKernel(k, func(c driver.Calls, f *function) error {
		memory, err := c.Variable(f.module.handle, name, bytes)
		if err != nil {
			return fmt.Errorf("variable %q: %w", name, err)
		}
		if memory.Bytes != bytes {
			return fmt.Errorf("variable %q has %d bytes, and %d elements of %v have %d", name, memory.Bytes, n, reflect.TypeFor[T](), bytes)
		}
		a := &Allocation{device: d, memory: memory, foreign: true, variableOf: f.module}
		a.register()
		b = newBuffer[T](a, bytes)
		return nil
	})
	return b, err
}
