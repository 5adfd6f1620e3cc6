package sched_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/replay"
	"github.com/braid/braid/sched"
)

func TestTheLayoutFollowsWhatTheTasksTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks = 40
		var running, launches atomic.Int64
		var takes func(crowd time.Duration) time.Duration
		kernel := &gpu.Kernel{Name: "kernel", Sim: func() {
			launches.Add(1)
			defer running.Add(-1)
			time.Sleep(takes(time.Duration(running.Add(1))))
		}}
		p, backend := gputest.Sim(t)
		s, g := newScheduler(t, p), graph.New()
		for range tasks {
			g.Add(graph.Launch(kernel, gputest.One))
		}
		settle := func(runs int) (title string, took time.Duration) {
			launches.Store(0)
			for range runs {
				start := time.Now()
				require.NoError(t, s.Run(t.Context(), g))
				took = time.Since(start)
				synctest.Wait()
			}
			assert.EqualValues(t, runs*tasks, launches.Load(), "no work is run for the tuner's sake")
			_, title, _ = strings.Cut(must(s.Plan(g)).Mermaid(), "device 0, ")
			title, _, _ = strings.Cut(title, `"`)
			return title, took
		}

		takes = func(crowd time.Duration) time.Duration { return crowd * crowd * crowd } // tasks get in each other's way
		title, took := settle(32)
		assert.Equal(t, "replayed on 4 lanes", title)
		assert.LessOrEqual(t, took, tasks/4*4*4*4*time.Nanosecond)

		takes = func(time.Duration) time.Duration { return 100 * time.Microsecond }
		title, took = settle(50)
		assert.Equal(t, "replayed", title)
		assert.Equal(t, 100*time.Microsecond, took)
		gputest.Eventually(t, "the layouts that lost are destroyed", func() bool { return backend.Live().Graphs == 1 })
	})
}

func TestEveryLayoutGivesTheSameResult(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		const width, depth = 70, 3
		x, want, got, g := gputest.Zeros(t, d, width*depth), make([]uint32, width*depth), make([]uint32, width*depth), graph.New()
		salt, cell := uint32(0), func(i int) *gpu.Buffer[uint32] { return x.Slice(i, i+1) }
		above := func(i int) int { return (i/width-1)*width + (i*7+1)%width }
		for i := range want {
			task := late(func() *graph.Task { return add(cell(i), salt) }, cell(i))
			if i >= width {
				task = mix(cell(i), cell(above(i)), 1)
			}
			if g.Add(task); i%9 == 0 {
				g.Add(graph.Download(got[i:i+1], cell(i)))
			}
		}
		for salt = range 40 {
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
			for i := range want {
				if i < width {
					want[i] += salt
				} else {
					gputest.MixOnHost(1, 1, want[above(i):], want[i:])
				}
				require.True(t, i%9 != 0 || got[i] == want[i], fmt.Sprint("run ", salt, ", cell ", i))
			}
		}
		assert.Equal(t, want, gputest.Read(t, x))
	}, sched.Tuned(func(c *replay.Config) { c.TunableOp, c.PieceNodes = time.Second, 100 }))
}

// On CUDA each launch starts before the last has ended, and would read a stale value if its wait did nothing.
func TestProgrammaticLaunchesKeepTheirOrder(t *testing.T) {
	early := &gpu.Kernel{Name: "early", Programmatic: true, Sim: func(x []uint32) { x[0] = x[0]*3 + 1 }, Source: `
		extern "C" __global__ void early(volatile unsigned* x) {
		#if __CUDA_ARCH__ >= 900
			asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
		#endif
			unsigned v = *x;
			for (long long start = clock64(); clock64() - start < 10000;) {}
			*x = v * 3 + 1;
		}`}
	old := *gputest.Mix // whose PTX is too old to wait, so it must not start early
	old.Programmatic = true
	plain := *early
	plain.Programmatic = false
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, want := gputest.Zeros(t, d, 1), uint32(0)
		repeat := func(n int, k *gpu.Kernel) *graph.Graph {
			return chain(n, func() *graph.Task { return graph.Launch(k, gputest.One, x) })
		}
		g := repeat(17, early).Then(repeat(batchLength, &plain)).Then(repeat(17, early)) // with a batch between them
		g.Then(graph.Launch(&old, gputest.One, int32(1), uint32(0), x, x))
		for range 8 {
			require.NoError(t, run(t, s, g))
			s.AwaitBuilds()
			for range 50 {
				want = want*3 + 1
			}
			want *= 38
			require.Equal(t, []uint32{want}, gputest.Read(t, x))
		}
	})
}

func TestALayoutThatLosesKeepsItsEventsUntilItsRunEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		s, others, g := newScheduler(t, p), newScheduler(t, p, sched.Replay(false)), graph.New()
		var takes time.Duration
		slow := func() *graph.Task { return late(func() *graph.Task { return spin("slow", takes) }) }
		borrower := graph.New().Then(slow()).Then(slow(), slow())
		var last *graph.Task
		for range 40 {
			last = spin("wide", time.Microsecond)
			g.Add(last)
		}
		var unrelated *sched.Run
		host := do("host", func() {
			takes = 0 // so that it counts as short, and borrows events from the same pool
			assert.NoError(t, others.Run(t.Context(), borrower))
			time.Sleep(time.Second)
			takes = time.Hour
			unrelated = others.Submit(t.Context(), borrower)
			time.Sleep(time.Millisecond)
		})
		g.Add(host, emptyKernel().After(host, last))
		for range 20 {
			start := time.Now()
			require.NoError(t, s.Run(t.Context(), g))
			require.Less(t, time.Since(start), time.Minute)
			<-unrelated.Done()
		}
	})
}
