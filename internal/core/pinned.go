package core

import (
	"math"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

const (
	smallestPinned  = 4 << 10
	maxCachedPinned = 256 << 20
)

// pinnedCache keeps freed pinned memory for reuse, since allocating and freeing it both hold up launches. When it is
// full, the blocks that have been unused for longest make room.
type pinnedCache struct {
	mu      sync.Mutex            // guards the rest
	bySize  map[int][]cachedBlock // oldest first
	bytes   int
	returns uint64
}

type cachedBlock struct {
	driver.Memory
	returned uint64 // the cache's count of returns at the time
}

// pinnedClass rounds a size up to one of four classes per power of two.
func pinnedClass(bytes int) int {
	if bytes > maxCachedPinned {
		return bytes
	}
	bytes = max(bytes, smallestPinned)
	step := 1 << (bits.Len(uint(bytes)) - 3)
	return (bytes + step - 1) / step * step
}

// take returns the block of a size class that was used last, if there is one.
func (p *pinnedCache) take(class int) (driver.Memory, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	blocks := p.bySize[class]
	if len(blocks) == 0 {
		return driver.Memory{}, false
	}
	p.bySize[class] = blocks[:len(blocks)-1]
	p.bytes -= class
	return blocks[len(blocks)-1].Memory, true
}

// put adds a block, and returns those that the caller must free.
func (p *pinnedCache) put(m driver.Memory) (evicted []driver.Memory) {
	if m.Bytes > maxCachedPinned {
		return []driver.Memory{m}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	evicted = p.shrinkLocked(maxCachedPinned - m.Bytes)
	if p.bySize == nil {
		p.bySize = map[int][]cachedBlock{}
	}
	p.returns++
	p.bySize[m.Bytes] = append(p.bySize[m.Bytes], cachedBlock{m, p.returns})
	p.bytes += m.Bytes
	return evicted
}

// shrinkLocked removes and returns the oldest blocks, until no more than keep bytes are left.
func (p *pinnedCache) shrinkLocked(keep int) (evicted []driver.Memory) {
	for p.bytes > keep {
		oldest := cachedBlock{returned: math.MaxUint64}
		for _, blocks := range p.bySize { // there are 65 classes at most
			if len(blocks) > 0 && blocks[0].returned < oldest.returned {
				oldest = blocks[0]
			}
		}
		p.bySize[oldest.Bytes] = p.bySize[oldest.Bytes][1:]
		p.bytes -= oldest.Bytes
		evicted = append(evicted, oldest.Memory)
	}
	return evicted
}

// clear removes and returns all blocks.
func (p *pinnedCache) clear() []driver.Memory {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shrinkLocked(0)
}

// allocPinned returns at least so much pinned memory, which every device can use.
func (d *Device) allocPinned(bytes int) (driver.Memory, error) {
	if m, ok := d.pinned.take(pinnedClass(bytes)); ok {
		return m, nil
	}
	return d.allocOrReclaim(driver.PinnedMemory, pinnedClass(bytes), nil)
}

// freePinned takes back pinned memory that nothing uses any more. It never blocks.
func (d *Device) freePinned(m driver.Memory) { d.freeWhenIdle(d.pinned.put(m)...) }

func (d *Device) freeWhenIdle(blocks ...driver.Memory) {
	for _, m := range blocks {
		d.ReleaseWhenIdle(m.Bytes, func(c driver.Calls) error { return c.Free(m) })
	}
}

// BorrowStaging returns at least so much pinned memory, for a transfer of Go memory to pass through. It counts as in use
// until ReturnStaging.
func (d *Device) BorrowStaging(bytes int) (driver.Memory, error) {
	m, err := d.allocPinned(bytes)
	if err != nil {
		return driver.Memory{}, err
	}
	d.inUse[driver.PinnedMemory].Add(int64(m.Bytes))
	return m, nil
}

// TryBorrowStaging is BorrowStaging if that needs no call to the back end.
func (d *Device) TryBorrowStaging(bytes int) (driver.Memory, bool) {
	m, ok := d.pinned.take(pinnedClass(bytes))
	d.inUse[driver.PinnedMemory].Add(int64(m.Bytes))
	return m, ok
}

// ReturnStaging takes back borrowed memory that nothing uses any more. It never blocks.
func (d *Device) ReturnStaging(m driver.Memory) {
	d.inUse[driver.PinnedMemory].Add(-int64(m.Bytes))
	d.freePinned(m)
}

// HostBytes returns the host's view of pinned memory.
func HostBytes(m driver.Memory) []byte { return unsafe.Slice((*byte)(m.Host), m.Bytes) }
