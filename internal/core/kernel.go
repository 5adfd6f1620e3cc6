package core

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

// Kernel is gpu.Kernel.
type Kernel struct {
	Name         string
	Source       string
	Image        []byte
	Sim          any
	Programmatic bool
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
	return nil
}

// kernelCache holds what a device has loaded. It goes by the code itself, so Kernel values made afresh for
// each use neither load again nor pile up.
type kernelCache struct {
	mu        sync.RWMutex // guards the maps
	modules   map[moduleKey]*module
	functions map[functionKey]*function // a shortcut that reads no image
	latest    atomic.Pointer[function]  // and one that hashes no source
}

type moduleKey struct {
	code    string
	isImage bool
}

type functionKey struct {
	name, source string
	image        *byte
	imageBytes   int
}

func (key *functionKey) matches(k *Kernel) bool {
	return key.image == unsafe.SliceData(k.Image) && key.imageBytes == len(k.Image) && key.name == k.Name && key.source == k.Source
}

type module struct {
	key     moduleKey
	openers int // guarded by the cache's lock

	mu        sync.Mutex // held while loading, so that many callers load once
	handle    driver.Module
	functions map[string]*function
}

type function struct {
	driver.Function
	key functionKey // under which it was first asked for
	// alias is the last other key that it was asked for under, from another copy of the image. The cache's lock guards it.
	alias functionKey

	sharedMu sync.Mutex // held while shared is raised
	shared   atomic.Int64
}

// Preload compiles and loads k.
func (d *Device) Preload(k *Kernel) error {
	if err := k.check(); err != nil {
		return err
	}
	return d.Call(func(driver.Calls) error {
		_, err := d.load(k)
		return err
	})
}

func (d *Device) load(k *Kernel) (*function, error) {
	if k.Sim == nil && d.caps.RunsGo {
		return nil, fmt.Errorf("kernel %q has no Sim function, so it cannot run on the simulator", k.Name)
	}
	c := &d.kernels
	if f := c.latest.Load(); f != nil && f.key.matches(k) {
		return f, nil
	}
	key := functionKey{k.Name, k.Source, unsafe.SliceData(k.Image), len(k.Image)}
	c.mu.RLock()
	f := c.functions[key]
	c.mu.RUnlock()
	if f != nil {
		c.latest.Store(f)
		return f, nil
	}
	m := c.openModule(k)
	defer c.closeModule(m)
	f, err := m.function(d, k, key)
	if err != nil {
		return nil, fmt.Errorf("kernel %q: %w", k.Name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if key != f.key { // only one alias is kept, since each keeps a copy of the image alive
		delete(c.functions, f.alias)
		f.alias = key
	}
	c.functions[key] = f
	return f, nil
}

// openModule returns the entry for k's code, which may not be loaded yet. The caller must pass it to closeModule.
func (c *kernelCache) openModule(k *Kernel) *module {
	key := moduleKey{code: k.Source}
	if len(k.Image) > 0 {
		key = moduleKey{code: string(k.Image), isImage: true}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.modules == nil {
		c.modules, c.functions = map[moduleKey]*module{}, map[functionKey]*function{}
	}
	m := c.modules[key]
	if m == nil {
		m = &module{key: key, functions: map[string]*function{}}
		c.modules[key] = m
	}
	m.openers++
	return m
}

// closeModule forgets code that could not be loaded, once nobody else is trying.
func (c *kernelCache) closeModule(m *module) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.openers--; m.openers == 0 && m.handle == 0 {
		delete(c.modules, m.key)
	}
}

// function remembers no failure, so that a passing one does not stick.
func (m *module) function(d *Device, k *Kernel, key functionKey) (f *function, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.functions[k.Name]; f != nil {
		return f, nil
	}
	code := driver.Code{Name: k.Name, Source: k.Source, Image: k.Image}
	if m.handle == 0 {
		if code, err = d.compile(code); err != nil {
			return nil, err
		}
	}
	f = &function{key: key}
	err = d.CallBlocking(func(c driver.Calls) (err error) {
		if m.handle == 0 {
			if m.handle, err = c.LoadModule(code); err != nil {
				return err
			}
		}
		f.Function, err = c.Function(m.handle, k.Name)
		return err
	})
	if err != nil {
		return nil, err
	}
	m.functions[k.Name] = f
	return f, nil
}

// compile bounds the threads that are in the compiler at once.
func (d *Device) compile(code driver.Code) (compiled driver.Code, err error) {
	if len(code.Image) == 0 {
		d.platform.compiles <- struct{}{}
		defer func() { <-d.platform.compiles }()
	}
	err = d.Inspect(func(drv driver.Device) (err error) {
		compiled, err = drv.Compile(code)
		return err
	})
	return compiled, err
}

// fit checks a launch against the compiled kernel, and raises its shared memory limit if need be.
func (f *function) fit(d *Device, l *driver.Launch) error {
	if f.Params != nil && len(f.Params) != len(l.Args) {
		return fmt.Errorf("its code takes %d arguments, and %d were given", len(f.Params), len(l.Args))
	}
	for i, size := range f.Params {
		if given := l.Args[i].Size(); given != size {
			return fmt.Errorf("argument %d has %d bytes, and the parameter in its code has %d", i+1, given, size)
		}
	}
	// The default limit includes static shared memory, so even a small request may be above it.
	want := int64(l.SharedBytes)
	if want == 0 || want <= f.shared.Load() {
		return nil
	}
	f.sharedMu.Lock()
	defer f.sharedMu.Unlock()
	if want <= f.shared.Load() {
		return nil
	}
	if err := d.Call(func(c driver.Calls) error { return c.AllowShared(f.Handle, int(want)) }); err != nil {
		return fmt.Errorf("it cannot have %d bytes of shared memory: %w", want, err)
	}
	f.shared.Store(want)
	return nil
}

func (c *kernelCache) unload(calls driver.Calls) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	for _, m := range c.modules {
		if m.handle != 0 {
			err = errors.Join(err, calls.UnloadModule(m.handle))
		}
	}
	c.modules, c.functions = nil, nil
	c.latest.Store(nil)
	return err
}
