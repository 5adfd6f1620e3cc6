package gputest

import (
	"sync/atomic"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/driver"
)

// Counted wraps a back end, and counts the streams, events, allocations and graphs that are live on its first
// device, the only one that it offers.
func Counted(b gpu.Backend) (_ gpu.Backend, live *atomic.Int64) {
	live = new(atomic.Int64)
	return driver.NewOpener(func() (driver.Platform, error) {
		p, err := driver.Open(b)
		return countedPlatform{p, live}, err
	}), live
}

type countedPlatform struct {
	driver.Platform
	live *atomic.Int64
}

func (p countedPlatform) Devices() []driver.Device {
	return []driver.Device{countedDevice{p.Platform.Devices()[0], p.live}}
}

type countedDevice struct {
	driver.Device
	live *atomic.Int64
}

func (d countedDevice) Open() (driver.Context, error) {
	c, err := d.Device.Open()
	return countedContext{c, d.live}, err
}

type countedContext struct {
	driver.Context
	live *atomic.Int64
}

func (c countedContext) Enter() (driver.Calls, error) {
	calls, err := c.Context.Enter()
	return counter{calls, c.live}, err
}

type counter struct {
	driver.Calls
	live *atomic.Int64
}

func (c counter) made(err error) error {
	if err == nil {
		c.live.Add(1)
	}
	return err
}

func (c counter) released(err error) error {
	c.live.Add(-1)
	return err
}

func (c counter) NewStream(priority int) (driver.Stream, error) {
	s, err := c.Calls.NewStream(priority)
	return s, c.made(err)
}

func (c counter) NewEvent(flags driver.EventFlags) (driver.Event, error) {
	e, err := c.Calls.NewEvent(flags)
	return e, c.made(err)
}

func (c counter) Alloc(kind driver.MemoryKind, bytes int) (driver.Memory, error) {
	m, err := c.Calls.Alloc(kind, bytes)
	return m, c.made(err)
}

func (c counter) AllocOn(s driver.Stream, bytes int) (driver.Memory, error) {
	m, err := c.Calls.AllocOn(s, bytes)
	return m, c.made(err)
}

func (c counter) NewGraph(nodes []driver.GraphNode) (driver.Graph, error) {
	g, err := c.Calls.NewGraph(nodes)
	return g, c.made(err)
}

func (c counter) EndCapture(s driver.Stream) (driver.Capture, error) {
	captured, err := c.Calls.EndCapture(s)
	return captured, c.made(err)
}

func (c counter) DestroyStream(s driver.Stream) error   { return c.released(c.Calls.DestroyStream(s)) }
func (c counter) DestroyEvent(e driver.Event) error     { return c.released(c.Calls.DestroyEvent(e)) }
func (c counter) Free(m driver.Memory) error            { return c.released(c.Calls.Free(m)) }
func (c counter) DestroyGraph(g driver.Graph) error     { return c.released(c.Calls.DestroyGraph(g)) }
func (c counter) DestroyCapture(k driver.Capture) error { return c.released(c.Calls.DestroyCapture(k)) }

func (c counter) FreeOn(s driver.Stream, m driver.Memory) error {
	return c.released(c.Calls.FreeOn(s, m))
}
