// Package replay turns the segments of graphs that keep being run into device graphs, which are CUDA Graphs on CUDA.
//
// Each graph has a Cache for each scheduler. It decides when to build, builds in the background, and swaps the result in
// between two runs as a new Version. Whatever cannot be built stays on streams. A scheduler's Manager owns the handles,
// and releases them when their graph is collected or the scheduler is closed.
package replay

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/pass"
	"github.com/braid/braid/internal/streams"
)

// Config is what a scheduler tells its Manager.
type Config struct {
	// Off keeps every segment on streams.
	Off bool
	// NoRewriting leaves out the optional passes, and the layouts that change kernels.
	NoRewriting bool
	Passes      pass.List
	// TunableOp is the time for each operation above which a segment tries no other layout.
	TunableOp time.Duration
	// PieceNodes is the most nodes of one device graph. A larger segment gets several.
	PieceNodes int
	// CollectFrom is how many bytes the built graphs may hold before the collector is made to look for dropped ones.
	CollectFrom int64
}

// DefaultConfig returns the settings that users get.
func DefaultConfig() Config {
	return Config{
		Passes: pass.Table(), CollectFrom: 256 << 20,
		TunableOp:  10 * time.Microsecond, // no layout saves more than about a microsecond an operation
		PieceNodes: 4096,                  // instantiating one holds up all launches for about 8 ms
	}
}

// Manager is what the caches of one scheduler share.
type Manager struct {
	config  Config
	devices []*device // by ID
	lanes   int       // the most that a segment may have

	background sync.WaitGroup

	mu        sync.Mutex // guards the rest
	closed    bool
	live      map[handles]keptHandles
	bytes     int64 // that those hold
	collectAt int64
}

// handles are device resources that are kept for a graph. They must not refer to it, since its collection releases them.
type handles interface{ release() }

type keptHandles struct {
	bytes   int64
	cleanup runtime.Cleanup
}

// device is what replays share on one device.
type device struct {
	*core.Device
	pool      *streams.Pool
	liveWidth atomic.Int64 // of all pieces of device graphs that have not been destroyed

	privateMu sync.Mutex // guards private
	private   []*privateStreams

	spareMu sync.Mutex // guards spare
	spare   spareMemory
}

// NewManager returns a manager for the devices of pools, which are in the order of their IDs.
func NewManager(pools []*streams.Pool, c Config) *Manager {
	m := &Manager{config: c, lanes: pools[0].Size(), live: map[handles]keptHandles{}, collectAt: c.CollectFrom}
	for _, p := range pools {
		m.devices = append(m.devices, &device{Device: p.Device(), pool: p})
	}
	return m
}

// inBackground runs fn on a goroutine that Stop waits for. It reports false if Stop has been called.
func (m *Manager) inBackground(fn func()) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.background.Go(fn)
	}
	return !m.closed
}

func (m *Manager) stopped() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.closed
}

// Wait waits for the builds in progress. No run may be ending meanwhile.
func (m *Manager) Wait() { m.background.Wait() }

// keep has h released when c is collected or the manager is closed.
//
// The collector knows nothing of the bytes that h holds, and a program with a large heap may drop thousands of graphs
// between two collections. So keep starts one whenever those bytes have doubled, as the collector does for the heap.
func (m *Manager) keep(c *Cache, h handles, bytes int) {
	d := c.first.Devices[0]
	cleanup := runtime.AddCleanup(c, func(h handles) { d.Collected(func() { m.release(h) }) }, h)
	m.mu.Lock()
	m.live[h] = keptHandles{int64(bytes), cleanup}
	m.bytes += int64(bytes)
	collect := m.bytes > m.collectAt
	if collect {
		m.collectAt = 2 * m.bytes
	}
	m.mu.Unlock()
	runtime.KeepAlive(c)
	if collect {
		m.inBackground(runtime.GC)
	}
}

// release releases h, unless that has been done.
func (m *Manager) release(h handles) {
	m.mu.Lock()
	kept, live := m.live[h]
	delete(m.live, h)
	m.bytes -= kept.bytes
	m.collectAt = min(m.collectAt, m.bytes+max(m.bytes, m.config.CollectFrom))
	m.mu.Unlock()
	if live {
		kept.cleanup.Stop()
		h.release()
	}
}

// Stop starts no more builds, and waits for those in progress.
func (m *Manager) Stop() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.background.Wait()
}

// Close releases everything. Stop has been called, and all runs have ended.
func (m *Manager) Close() (err error) {
	m.mu.Lock()
	live := slices.Collect(maps.Keys(m.live))
	m.mu.Unlock()
	for _, h := range live {
		m.release(h)
	}
	for _, d := range m.devices {
		err = errors.Join(err, d.spare.free())
	}
	return err
}
