// Package core implements platforms, devices, streams, memory, kernels and the poller over a back end.
//
// The public types are defined over this package's structs, so they have none of its methods, and sibling
// packages convert to get them. For that reason those structs have no exported fields.
package core

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/driver"
)

// ErrClosed is the error of anything used after it, or its owner, was closed or freed.
var ErrClosed = errors.New("closed")

// Platform is an opened back end and everything made on it.
type Platform struct {
	driver    driver.Platform
	devices   []*Device
	exposed   exposedMemory
	tempHolds sync.RWMutex  // read-locked by WithTempHolds
	compiles  chan struct{} // has an element for each compilation in progress
	close     func() error
	serial    atomic.Uint64 // of the latest allocation
	goMemory  audit.Region

	mu      sync.Mutex          // guards clients
	clients map[Client]struct{} // nil once Close has begun
}

// Client is a scheduler, as its platform sees it.
type Client interface {
	// Close returns once the client uses the platform no more.
	Close() error
	// DeviceLost is called once for a device that faults, on a goroutine that holds no lock.
	DeviceLost(d *Device)
}

// Open opens a back end. A device gets its context when it is first used.
func Open(b driver.Backend) (*Platform, error) {
	opened, err := driver.Open(b)
	if err != nil {
		return nil, err
	}
	p := &Platform{driver: opened, clients: map[Client]struct{}{}, compiles: make(chan struct{}, runtime.NumCPU())}
	p.close = Once(p.shutDown)
	for i, d := range opened.Devices() {
		p.devices = append(p.devices, newDevice(p, i, d))
	}
	return p, nil
}

// Devices returns the platform's own slice.
func (p *Platform) Devices() []*Device { return p.devices }

// Simulated reports whether the back end is the simulator.
func (p *Platform) Simulated() bool { return p.driver.Simulated() }

// Profiled reports whether a tool listens for ranges.
func (p *Platform) Profiled() bool { return p.driver.Profiled() }

// Range begins an NVTX range, if one does.
func (p *Platform) Range(name string) (end func()) { return p.driver.Range(name) }

// Current returns the calling thread's current device, or nil.
func (p *Platform) Current() (*Device, error) {
	if err := p.devices[0].beginCall(); err != nil {
		return nil, err
	}
	defer p.devices[0].endCall()
	i, err := p.driver.Current()
	if err != nil || i < 0 {
		return nil, err
	}
	return p.devices[i], nil
}

// Attach makes the platform close c before itself. It reports false if the platform is closing.
func (p *Platform) Attach(c Client) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients != nil {
		p.clients[c] = struct{}{}
	}
	return p.clients != nil
}

// Detach undoes Attach.
func (p *Platform) Detach(c Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.clients, c)
}

func (p *Platform) announceLoss(d *Device) {
	p.mu.Lock()
	clients := slices.Collect(maps.Keys(p.clients))
	p.mu.Unlock()
	for _, c := range clients {
		c.DeviceLost(d)
	}
}

// Close closes the clients, waits for the devices' work and releases everything. Every caller waits.
func (p *Platform) Close() error { return p.close() }

func (p *Platform) shutDown() error {
	p.mu.Lock()
	clients := slices.Collect(maps.Keys(p.clients))
	p.clients = nil
	p.mu.Unlock()

	// Side by side, since a task of one scheduler may be waiting for a run of another.
	errs := make([]error, len(clients))
	var closing sync.WaitGroup
	for i, c := range clients {
		closing.Go(func() { errs[i] = c.Close() })
	}
	closing.Wait()

	// Work on one device may use the memory of another, so all are quiet before any releases.
	for _, d := range p.devices {
		d.stopCalls()
	}
	for _, d := range p.devices {
		errs = append(errs, d.quiesce())
	}
	for _, d := range p.devices {
		errs = append(errs, d.deactivate())
	}
	return errors.Join(errs...)
}
