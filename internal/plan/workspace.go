package plan

import (
	"sync/atomic"
	"unsafe"
)

// maxKeptWords bounds the memory that is kept between two plannings. It is enough for about 10,000 tasks.
const maxKeptWords = 4 << 20 / 8

// Workspace is memory for the temporary arrays of planning. Fresh memory is slow to touch and makes the collector run,
// which together took a third of a first run's planning. So the process keeps one workspace for the next graph.
type Workspace struct {
	words  []uint64
	wanted int // by all calls of Temp since it was borrowed
}

var keptWorkspace atomic.Pointer[Workspace]

// BorrowWorkspace returns a workspace that the caller must Return.
func BorrowWorkspace() *Workspace {
	w := keptWorkspace.Swap(nil)
	if w == nil {
		return new(Workspace)
	}
	if len(w.words) < w.wanted && w.wanted <= maxKeptWords {
		w.words = make([]uint64, min(w.wanted+w.wanted/4, maxKeptWords))
	}
	w.wanted = 0
	return w
}

// Return ends the life of all the workspace's arrays.
func (w *Workspace) Return() { keptWorkspace.Store(w) }

// pointerFree lists the element types of temporary arrays. The collector does not look into a workspace, so none of them
// may have a pointer in it.
type pointerFree interface {
	int32 | uint64 | Edge | Use | Declared | Placed | span
}

// Temp returns an array of n zeros that lives until w is returned. If w is nil or full, the array comes from the heap.
func Temp[T pointerFree](w *Workspace, n int) []T {
	if w == nil || n == 0 {
		return make([]T, n)
	}
	start := w.wanted
	if w.wanted += (n*int(unsafe.Sizeof(*new(T))) + 7) / 8; w.wanted > len(w.words) {
		return make([]T, n)
	}
	clear(w.words[start:w.wanted])
	return unsafe.Slice((*T)(unsafe.Pointer(&w.words[start])), n)
}
