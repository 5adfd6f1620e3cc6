package core

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

const (
	smallestPinned  = 4 << 10
	maxCachedPinned = 256 << 20
)

// pinnedCache keeps pinned memory for reuse, since allocating and freeing it both hold up launches.
type pinnedCache struct {
	mu    sync.Mutex // guards both
	free  map[int][]driver.Memory
	bytes int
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

// TryBorrowPinned is BorrowPinned if that needs no call to the back end.
func (d *Device) TryBorrowPinned(bytes int) (driver.Memory, bool) {
	p, class := &d.pinned, pinnedClass(bytes)
	p.mu.Lock()
	defer p.mu.Unlock()
	list := p.free[class]
	if len(list) == 0 {
		return driver.Memory{}, false
	}
	p.free[class] = list[:len(list)-1]
	p.bytes -= class
	return list[len(list)-1], true
}

// BorrowPinned returns at least so much pinned memory, which every device can use.
func (d *Device) BorrowPinned(bytes int) (driver.Memory, error) {
	if m, ok := d.TryBorrowPinned(bytes); ok {
		return m, nil
	}
	return d.allocOrReclaim(driver.PinnedMemory, pinnedClass(bytes), nil)
}

// ReturnPinned takes back memory that nothing uses any more. It never blocks.
func (d *Device) ReturnPinned(m driver.Memory) {
	p := &d.pinned
	p.mu.Lock()
	fits := p.bytes+m.Bytes <= maxCachedPinned
	if fits {
		if p.free == nil {
			p.free = map[int][]driver.Memory{}
		}
		p.free[m.Bytes] = append(p.free[m.Bytes], m)
		p.bytes += m.Bytes
	}
	p.mu.Unlock()
	if !fits {
		d.freeLater(m)
	}
}

func (d *Device) freeLater(m driver.Memory) {
	d.ReleaseWhenIdle(m.Bytes, func(c driver.Calls) error { return c.Free(m) })
}

func (p *pinnedCache) evict(d *Device) {
	p.mu.Lock()
	free := p.free
	p.free, p.bytes = nil, 0
	p.mu.Unlock()
	for _, list := range free {
		for _, m := range list {
			d.freeLater(m)
		}
	}
}

// HostBytes returns the host's view of pinned memory.
func HostBytes(m driver.Memory) []byte { return unsafe.Slice((*byte)(m.Host), m.Bytes) }

// exposedMemory finds the allocation that a slice from Data points into.
type exposedMemory struct {
	mu     sync.RWMutex // guards sorted
	sorted []*Allocation
}

// expose reports false if the memory has been released. Until then a run that holds it may still call Data.
func (a *Allocation) expose() bool {
	if a.exposed.Load() && !a.refs.Closed() {
		return true
	}
	r := &a.device.resources
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, live := r.others[a]; !live {
		return false
	}
	if !a.exposed.Swap(true) && !a.foreign {
		a.device.platform.exposed.add(a)
	}
	return true
}

func (e *exposedMemory) search(p driver.Ptr) (int, bool) {
	return slices.BinarySearchFunc(e.sorted, p, func(a *Allocation, p driver.Ptr) int { return cmp.Compare(a.memory.Addr, p) })
}

func (e *exposedMemory) add(a *Allocation) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i, _ := e.search(a.memory.Addr)
	e.sorted = slices.Insert(e.sorted, i, a)
}

func (e *exposedMemory) remove(a *Allocation) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i, ok := e.search(a.memory.Addr); ok && e.sorted[i] == a {
		e.sorted = slices.Delete(e.sorted, i, i+1)
	}
}

// Backing returns the allocation that u lies in, even if u is a slice from Data. It is nil for Go's memory.
func (p *Platform) Backing(u Use) *Allocation {
	if !u.isMem || u.bytes == 0 {
		return u.Allocation()
	}
	e := &p.exposed
	e.mu.RLock()
	defer e.mu.RUnlock()
	i, exact := e.search(u.Addr())
	if !exact {
		i--
	}
	if i < 0 {
		return nil
	}
	if m := &e.sorted[i].memory; u.Addr()+driver.Ptr(u.bytes) > m.Addr+driver.Ptr(m.Bytes) {
		return nil
	}
	return e.sorted[i]
}
