package sched_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

var soakRuns = flag.Int("soak", 5120, "how many runs the soak makes")

// usage is what must stay flat. The figures of the process are zero where there is no /proc.
type usage struct{ heapKiB, residentKiB, deviceKiB, threads, files, goroutines, handles int64 }

func procStatus(field string) int64 {
	status, _ := os.ReadFile("/proc/self/status")
	if m := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status); m != nil {
		return must(strconv.ParseInt(string(m[1]), 10, 64))
	}
	return 0
}

func measureUsage(t *testing.T, d *gpu.Device, counts *gputest.Counts) usage {
	var free, total int64
	for range 3 { // for cleanups, and the releases that they defer
		debug.FreeOSMemory()
		time.Sleep(20 * time.Millisecond)
		var err error
		free, total, err = d.MemInfo()
		require.NoError(t, err)
	}
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	files, _ := os.ReadDir("/proc/self/fd")
	return usage{
		int64(heap.HeapAlloc >> 10), procStatus("VmRSS"), (total - free) >> 10, procStatus("Threads"),
		int64(len(files)), int64(runtime.NumGoroutine()), counts.Live.Load(),
	}
}

// soaker is one goroutine's graph, which checks itself.
type soaker struct {
	graph   *graph.Graph
	x       *gpu.Buffer[uint32]
	in, out []uint32
}

func newSoaker(d *gpu.Device) *soaker {
	w := &soaker{x: must(gpu.Alloc[uint32](d, 1)), in: []uint32{0}, out: []uint32{0}}
	x, scratch := w.x, graph.NewScratch[uint32](d)
	w.graph = graph.New().Add(graph.Upload(x, w.in), add(x, 1), replayable(func(on *gpu.Stream) error { return addOn(on, x, 1) }, x))
	switch rand.N(4) {
	case 0: // a done flag ends the first segment
		w.graph = graph.New().Add(graph.Upload(x, w.in), add(x, 1), add(x, 1), do("hop", func() {}).Uses(x))
	case 1:
		w.graph.Add(
			allocating(scratch, new(1), func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(b, x) }).Uses(gpu.In(x)),
			reading(scratch, func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(x, b) }).Uses(x))
	}
	w.graph.Add(graph.Download(w.out, x))
	return w
}

func (w *soaker) run(ctx context.Context, s *sched.Scheduler, cancelled bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.in[0] = rand.Uint32()
	r := s.Submit(ctx, w.graph)
	if cancelled {
		cancel()
	}
	switch <-r.Done(); {
	case cancelled && errors.Is(r.Err(), context.Canceled):
		return nil
	case r.Err() == nil && w.out[0] != w.in[0]+2:
		return fmt.Errorf("%d became %d", w.in[0], w.out[0])
	}
	return r.Err()
}

// In the soak, one run in ten is cancelled and one in twenty is of a graph made for it, with a buffer that is freed or
// left to the collector. Every 500 runs or so a goroutine drops its graph, which has been replayed, for a new one.
func TestSoak(t *testing.T) {
	const goroutines, phases = 256, 5
	backend, counts := gputest.Counted(driver.WithCaps(gpu.Auto(), gputest.Batches(batchLength)))
	p := gputest.Open(t, backend)
	s, d := newScheduler(t, p), p.Devices()[0]
	buildChainGraphs(t, s, counts)
	var seen []usage
	for phase := range phases {
		var group errgroup.Group
		for range goroutines {
			group.Go(func() (err error) {
				w := newSoaker(d)
				for i := 0; i < *soakRuns/goroutines/phases && err == nil; i++ {
					switch n := rand.N(500); {
					case n == 0:
						w = newSoaker(d)
						err = w.run(t.Context(), s, false)
					case n <= 25:
						once := newSoaker(d)
						if n <= 4 { // it is launched in batches
							once.graph.Add(chain(2*batchLength, func() *graph.Task { return add(once.x, 0) }))
						}
						if err = once.run(t.Context(), s, n%10 == 0); n%2 == 0 {
							err = errors.Join(err, once.x.Free())
						}
					default:
						err = w.run(t.Context(), s, n%10 == 0)
					}
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		s.AwaitBuilds()
		seen = append(seen, measureUsage(t, d, counts))
		t.Logf("after %d runs: %+v", (phase+1)**soakRuns/phases, seen[phase])
	}

	// Pools and threads grow to what 256 runs at once can need, and no further.
	first, last := seen[2], seen[phases-1]
	assert.Less(t, last.heapKiB, first.heapKiB+1024)
	assert.Less(t, last.residentKiB, first.residentKiB*5/4+64<<10)
	assert.LessOrEqual(t, last.deviceKiB, first.deviceKiB+8<<10)
	assert.LessOrEqual(t, last.threads, first.threads+goroutines)
	assert.LessOrEqual(t, last.files, first.files+2)
	assert.LessOrEqual(t, last.goroutines, first.goroutines+2)
	assert.LessOrEqual(t, last.handles, first.handles+2*goroutines)
	require.NoError(t, p.Close())
	assert.Zero(t, counts.Live.Load())
}
