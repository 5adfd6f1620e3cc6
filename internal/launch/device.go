// Package launch puts the segments of a program on a device, either operation by operation on streams or as a device graph.
//
// A Job is one segment in one run. It first waits in the stream pool for room on the device, and then in a queue for a
// launcher, which is a goroutine that makes driver calls. Both waits are entries in lists, so any number of pending jobs
// needs only a few threads. When there is room and no queue, the goroutine that starts the job launches it itself.
//
// This package never takes a run's lock and never ends a run. It reports what it did, and the job's Owner acts on that.
package launch

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/streams"
)

// generalLaunchers is how many goroutines launch large jobs on a device at once.
const generalLaunchers = 8

// Device launches one scheduler's jobs on one device.
type Device struct {
	device *core.Device
	pool   *streams.Pool

	// quick takes small jobs. One thread launches those faster than several that compete for the driver's lock.
	quick queue
	// library takes jobs whose closures only enqueue work. Those mostly call a library that has a lock of its own, and
	// goroutines that are tied to threads pay dearly for passing a lock around.
	library queue
	// general takes all other jobs.
	general   queue
	launchers sync.WaitGroup

	chains    chainGraphs
	transfers *semaphore.Weighted
	usedFlag  atomic.Bool // some job has ended by a done flag
}

// NewDevice returns a launcher with a pool of so many streams.
func NewDevice(d *core.Device, poolSize int) *Device {
	l := &Device{device: d, pool: streams.NewPool(d, poolSize), transfers: semaphore.NewWeighted(partsPerDevice)}
	l.quick.init(l, 1)
	l.library.init(l, 1)
	l.general.init(l, generalLaunchers)
	l.chains.init(l.pool)
	return l
}

// Core returns the device.
func (d *Device) Core() *core.Device { return d.device }

// Pool returns the device's streams.
func (d *Device) Pool() *streams.Pool { return d.pool }

// Close releases the streams and what is kept with them. All jobs have finished.
func (d *Device) Close() error {
	d.launchers.Wait()
	err := d.pool.Close(d.usedFlag.Load()) // the kernel that sets a flag is still running when its job finishes
	d.chains.release()
	return err
}
