package sched_test

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// stencil is rows of tasks, of which each mixes a neighbour's cell of the row above into its own.
type stencil struct {
	*graph.Graph
	cells *gpu.Buffer[uint32]
	tasks []*graph.Task
	apply []func(model []uint32)
}

func newStencil(t *testing.T, d *gpu.Device, width, rows int) *stencil {
	s := &stencil{Graph: graph.New(), cells: gputest.Zeros(t, d, 2*width)}
	for i := range width * rows {
		row, column := i/width, i%width
		to, from := row%2*width+column, (row+1)%2*width+(column+row)%width
		task := mix(s.cells.Slice(to, to+1), s.cells.Slice(from, from+1), uint32(i))
		s.Add(task)
		s.tasks = append(s.tasks, task)
		s.apply = append(s.apply, func(model []uint32) { gputest.MixOnHost(1, uint32(i), model[from:], model[to:]) })
	}
	return s
}

// check compares the cells with what the tasks that succeeded in r make of model.
func (s *stencil) check(t *testing.T, r *sched.Run, model []uint32) {
	t.Helper()
	for i, task := range s.tasks {
		if f := r.Future(task); f.Ready() && f.Err() == nil {
			s.apply[i](model)
		}
	}
	require.Equal(t, model, gputest.Read(t, s.cells))
}

// inParallel makes even short ranges of launches go to several goroutines.
func inParallel(c *driver.Caps) { c.LaunchThreads, c.ParallelLaunches = 4, 4 }

func TestLargeSegmentsOnStreamsKeepTheirOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for name, caps := range map[string]func(*driver.Caps){
		"as users get it": gputest.SameCaps,
		"in parallel":     inParallel,
		"in windows":      func(c *driver.Caps) { inParallel(c); shallowQueues(c) },
	} {
		t.Run(name, func(t *testing.T) {
			eachCounted(t, caps, func(t *testing.T, s *sched.Scheduler, d *gpu.Device, _ *gputest.Counts) {
				for _, width := range []int{2, 7, 40} {
					g, model := newStencil(t, d, width, 600/width), make([]uint32, 2*width)
					for range 2 {
						r := s.Submit(t.Context(), g.Graph)
						require.NoError(t, gputest.Await(t, r))
						g.check(t, r, model)
					}
				}
			}, sched.Replay(false))
		})
	}
}

func TestTheFuturesOfAStoppedSegmentSayWhatHasRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for n := int32(1); n < 120; n++ {
		ctx, cancel := context.WithCancel(t.Context())
		var left atomic.Int32
		p, _ := gputest.SimWith(t, []func(*driver.Caps){gputest.SameCaps, inParallel}[n/2%2], sim.Seed(uint64(n)), sim.Intercept(func(c sim.Call) error {
			if !slices.Contains([]string{"cuLaunchKernel", "cuEventRecord", "cuStreamWaitEvent"}, c.Name) || left.Add(-1) != 0 {
				return nil
			}
			if n%2 == 0 {
				return errBoom
			}
			cancel()
			return nil
		}))
		s, g, model := newScheduler(t, p), newStencil(t, p.Devices()[0], 6, 12), make([]uint32, 12)
		left.Store(n)
		r := s.Submit(ctx, g.Graph)
		require.ErrorIs(t, gputest.Await(t, r), []error{errBoom, context.Canceled}[n%2], "call %d", n)
		g.check(t, r, model)

		r = s.Submit(t.Context(), g.Graph)
		require.NoError(t, gputest.Await(t, r))
		g.check(t, r, model)
		cancel()
		assert.NoError(t, p.Close())
	}
}
