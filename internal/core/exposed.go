package core

import (
	"cmp"
	"slices"
	"sync"

	"github.com/braid/braid/internal/driver"
)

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
