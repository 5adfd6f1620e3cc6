package sim

import (
	"container/heap"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync"
)

// jitter holds the work of a stream or a graph back, so that whatever nothing orders gets to run in either order.
type jitter struct {
	rand *rand.Rand
	odds int // one piece of work in so many is held back for long
}

func (d *device) newJitter() jitter {
	r := rand.New(rand.NewPCG(d.seed, d.jitters.Add(1)*maxDevices+uint64(d.id)))
	return jitter{rand: r, odds: []int{2, 8, 64}[r.IntN(3)]}
}

// delay is for how many turns of other goroutines work is held back. Its fraction breaks ties.
type delay float64

func (j jitter) next() delay {
	if j.rand.IntN(j.odds) == 0 {
		return delay(200 * j.rand.Float64())
	}
	return delay(3 * j.rand.Float64())
}

// wait takes no virtual time, unlike a sleep. t may be nil.
func (d delay) wait(t *turns) {
	if t != nil {
		t.await(d)
		return
	}
	for range int(d) {
		runtime.Gosched()
	}
}

// turns makes the order of work depend on the seed alone. It lets one piece start at a time, the least delayed, and
// only when every other goroutine has blocked, so that all work which can be ready is.
type turns struct {
	mu      sync.Mutex // guards waiting and calling
	waiting turnHeap
	calling bool // a goroutine is in call

	patience int // that goroutine's
}

// How often call looks at a busy process before it goes ahead anyway. It gives up sooner each time.
const (
	mostPatience  = 1 << 18
	leastPatience = 8
)

func newTurns() *turns { return &turns{patience: mostPatience} }

type turn struct {
	delay delay
	start chan struct{}
}

func (t *turns) await(d delay) {
	start := make(chan struct{})
	t.mu.Lock()
	heap.Push(&t.waiting, turn{d, start})
	if !t.calling {
		t.calling = true
		go t.call()
	}
	t.mu.Unlock()
	<-start
}

func (t *turns) call() {
	for more := true; more; {
		t.awaitQuiet()
		t.mu.Lock()
		close(heap.Pop(&t.waiting).(turn).start)
		more = len(t.waiting) > 0
		t.calling = more
		t.mu.Unlock()
	}
}

func (t *turns) awaitQuiet() {
	// A goroutine that is stopping the world is in neither count, and a yield lets it finish.
	const quietLooks, yieldAfter = 6, 3
	counts := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	for quiet, looks := 0, 0; quiet < quietLooks; looks++ {
		if looks == t.patience {
			t.patience = max(t.patience/2, leastPatience)
			return
		}
		metrics.Read(counts)
		running, runnable := counts[0].Value.Uint64(), counts[1].Value.Uint64()
		switch {
		case runnable > 0:
			quiet = 0
			runtime.Gosched()
		case running > 1: // which may be a processor that looks for work, as one does after a yield
			quiet -= quiet % yieldAfter
		default:
			if quiet++; quiet == yieldAfter {
				runtime.Gosched()
			}
		}
	}
	t.patience = min(2*t.patience, mostPatience)
}

type turnHeap []turn

func (h turnHeap) Len() int           { return len(h) }
func (h turnHeap) Less(i, j int) bool { return h[i].delay < h[j].delay }
func (h turnHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *turnHeap) Push(t any)        { *h = append(*h, t.(turn)) }

func (h *turnHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
