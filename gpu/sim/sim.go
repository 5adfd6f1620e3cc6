// Package sim simulates GPUs in pure Go, for tests and for machines that have none.
//
//	platform, err := gpu.Open(sim.New(sim.Devices(2)))
//
// The simulator promises only what CUDA promises, so that mistakes show. Work on different streams runs in an order that a [Seed]
// chooses. Memory holds garbage when it is allocated and after it is freed. Calls that CUDA refuses fail with CUDA's errors, and
// [Intercept] can fail any other.
//
// For a kernel that is written in Go, the simulator calls that function. For any other, it calls the gpu.Kernel's Sim function
// once for each launch, on a goroutine of its own. If a Sim panics, the device faults, and stays unusable. A kernel that has no Sim
// has its real code interpreted instead: see [Interpret]. The manual's page docs/testing.md has more.
package sim

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ptx"
)

const (
	maxDevices    = 64
	defaultMemory = 4 << 30
	defaultSteps  = 100_000_000
)

type opener = driver.Opener

// Backend is the simulated back end. Pass it to gpu.Open; each platform opened from it has devices of its own.
type Backend struct {
	opener
	devices   int
	seed      uint64
	memory    []int64
	peers     bool
	intercept func(Call) error
	keepLog   bool
	audit     bool
	stalling  bool

	interpreting bool
	checks       ptx.Checks
	steps        int64

	live struct{ contexts, streams, events, allocations, modules, graphs, bytes atomic.Int64 }

	mu     sync.Mutex // guards log and opened
	log    []Call
	opened *platform // the latest
}

// Option configures a Backend.
type Option func(*Backend)

// Devices sets the number of devices, from 1 (the default) to 64.
func Devices(n int) Option { return func(b *Backend) { b.devices = n } }

// Seed chooses which streams and operations are held back, and the order of an interpreted kernel's blocks and warps.
// The default is 1. On a platform that is opened in a
// testing/synctest bubble, it fixes the order in which device work starts, as long as nothing else in the process
// keeps a processor busy. Elsewhere Go's scheduler has a say too.
func Seed(seed uint64) Option { return func(b *Backend) { b.seed = seed } }

// Memory sets how many bytes the first device can allocate, of each kind of memory, and then the following
// ones. The last size given holds for the remaining devices. The default is 4 GiB.
func Memory(bytes int64, following ...int64) Option {
	return func(b *Backend) { b.memory = append([]int64{bytes}, following...) }
}

// PeerAccess sets whether devices can reach each other's memory. By default they can.
func PeerAccess(on bool) Option { return func(b *Backend) { b.peers = on } }

// Audit sets whether tasks are held to what they declare. By default they are, and these fail their runs: a kernel
// that changes device memory passed as gpu.In; a graph.GPU function that enqueues work on a buffer outside its Uses;
// and a task that starts while a conflicting task of an unordered run is enqueued or running.
func Audit(on bool) Option { return func(b *Backend) { b.audit = on } }

// Stalls sets whether calls wait where CUDA's do. By default only a launch waits, when its stream holds 1,021 already.
//
// With stalls, loading a kernel, building or destroying a CUDA Graph, and freeing pinned or managed memory wait for all
// of the device's work, and hold up every launch meanwhile. Making an event waits while any launch does. A stream also
// holds no more than 56 records of blocking events, and the record of a timing event counts as a launch.
func Stalls(on bool) Option { return func(b *Backend) { b.stalling = on } }

// Interpret sets whether every kernel's PTX is run, in place of its Sim function or, for a kernel that is written in Go,
// of that function. By default only kernels without a Sim are interpreted. A kernel that has only a Sim always runs that.
// Source needs NVRTC, but no GPU. A cubin or a fatbin is refused, and so is an instruction that is not supported.
//
// The interpreter fails the task of a kernel that accesses memory out of bounds or misaligned, writes a gpu.In, reads
// memory that nothing has written, has a data race, or has a barrier that not all threads reach. Outside a run, and
// without [Audit], that faults the device instead, unless the kernel is written in Go.
func Interpret(on bool) Option { return func(b *Backend) { b.interpreting = on } }

// Races sets whether the interpreter looks for data races between a kernel's threads. By default it does, which takes
// time, and nine bytes for each byte of 32-bit data that a launch touches outside its gpu.In arguments.
func Races(on bool) Option { return func(b *Backend) { b.checks.Races = on } }

// UnwrittenReads sets whether the interpreter reports a read of memory that nothing has written. By default it does,
// even if the kernel then ignores the value.
func UnwrittenReads(on bool) Option { return func(b *Backend) { b.checks.UnwrittenReads = on } }

// Barriers sets whether the interpreter reports a barrier that some threads of a block miss, because they have exited
// or wait at another. By default it does. Otherwise the barrier opens, as on compute capability 7.0 and later.
func Barriers(on bool) Option { return func(b *Backend) { b.checks.Barriers = on } }

// Steps sets when the interpreter takes a kernel to be endless, and fails it: after n steps in which none of its blocks
// has ended. A step is one instruction of one warp. The default is 100 million, which takes some seconds. A kernel
// that only waits for the host also spends ten steps in each microsecond.
func Steps(n int64) Option { return func(b *Backend) { b.steps = n } }

// KeepLog makes the back end remember every call, for Log.
func KeepLog() Option { return func(b *Backend) { b.keepLog = true } }

// Intercept calls fn before each call to the back end, on the goroutine that makes the call. fn may block,
// to delay it. If fn returns an error the call fails, though one that releases a handle still releases it.
// An error that is gpu.ErrDeviceLost also faults the device, and gpu.ErrOutOfMemory keeps its meaning.
func Intercept(fn func(Call) error) Option { return func(b *Backend) { b.intercept = fn } }

// New returns a simulated back end. gpu.Open reports options that are out of range.
func New(opts ...Option) *Backend {
	b := &Backend{devices: 1, seed: 1, memory: []int64{defaultMemory}, peers: true, audit: true, steps: defaultSteps}
	b.checks = ptx.Checks{Races: true, UnwrittenReads: true, Barriers: true}
	for _, opt := range opts {
		opt(b)
	}
	b.opener = driver.NewOpener(b.openPlatform)
	return b
}

// Call is one call to the back end.
type Call struct {
	Name   string // of the CUDA driver function that it stands for, such as "cuLaunchKernel"
	Device int
	Stream uintptr // the stream's Handle, where the call has one
	Kernel string  // the name of the kernel that is launched or loaded
}

// Log returns the calls so far, oldest first. It is empty without KeepLog.
func (b *Backend) Log() []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.log)
}

// Handles counts what has been created and not released.
type Handles struct {
	Contexts, Streams, Events, Allocations, Modules, Graphs int
	Bytes                                                   int64 // in the allocations
}

// Live returns the handles that are live now. After the platform's Close, they are all zero.
func (b *Backend) Live() Handles {
	l := &b.live
	return Handles{
		Contexts: int(l.contexts.Load()), Streams: int(l.streams.Load()), Events: int(l.events.Load()),
		Allocations: int(l.allocations.Load()), Modules: int(l.modules.Load()), Graphs: int(l.graphs.Load()),
		Bytes: l.bytes.Load(),
	}
}

// Fault makes a device of the platform opened last fail, as an illegal address in a kernel would. Work
// that has not started is dropped. A Sim function cannot be interrupted, so work behind one fails once it returns.
func (b *Backend) Fault(device int) error {
	b.mu.Lock()
	p := b.opened
	b.mu.Unlock()
	if p == nil {
		return errors.New("sim: the back end has not been opened")
	}
	if device < 0 || device >= len(p.devices) {
		return fmt.Errorf("sim: there is no device %d among %d", device, len(p.devices))
	}
	p.devices[device].fail(driver.CodeIllegalAddress, "injected fault")
	return nil
}

func (b *Backend) openPlatform() (driver.Platform, error) {
	if b.devices < 1 || b.devices > maxDevices {
		return nil, fmt.Errorf("sim.Devices(%d): the simulator has from 1 to %d devices", b.devices, maxDevices)
	}
	if least := slices.Min(b.memory); least < 1 {
		return nil, fmt.Errorf("sim.Memory(%d): a device needs at least one byte", least)
	}
	if b.steps < 1 {
		return nil, fmt.Errorf("sim.Steps(%d): a kernel needs at least one step", b.steps)
	}
	p := newPlatform(b)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened = p
	return p, nil
}
