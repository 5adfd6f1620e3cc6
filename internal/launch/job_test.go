package launch_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
)

func TestMain(m *testing.M) { gputest.Main(m) }

var errRefused = errors.New("refused")

// rig is a launcher on a simulated device.
type rig struct {
	*launch.Device
	t        *testing.T
	platform *gpu.Platform
	launches atomic.Int32
	// onLaunch, unless it is nil, is called in each launch of a kernel, with its number from 1.
	onLaunch func(n int32) error
}

func newRig(t *testing.T, poolSize int, change func(*driver.Caps)) *rig {
	t.Helper()
	r := &rig{t: t}
	r.platform, _ = gputest.SimWith(t, change, sim.Intercept(func(c sim.Call) error {
		if c.Name != "cuLaunchKernel" {
			return nil
		}
		if n := r.launches.Add(1); r.onLaunch != nil {
			return r.onLaunch(n)
		}
		return nil
	}))
	r.Device = launch.NewDevice((*core.Device)(r.platform.Devices()[0]), poolSize)
	require.NoError(t, r.Pool().Open())
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return r
}

// job is the least that an owner must be, for a graph of plain launches.
type job struct {
	launch.Job
	launch.Owner // nil, since plain launches call only the methods below
	*core.Future
	stop   launch.Stop
	status launch.Status
	result launch.Result
}

func (r *rig) start(g *graph.Graph, mayBlock bool) *job {
	j := &job{Future: core.NewFuture(nil)}
	j.stop.Context = context.Background()
	p := ir.Schedule(gputest.Operations(r.t, r.platform, g), ir.Options{Lanes: r.Pool().Size()})
	j.Job.Init(r.Device, p, &p.Segments[0], make([]launch.Port, len(p.Plan.Ports)), j)
	result, status := j.Start(launch.Request{Stop: &j.stop}, mayBlock, false)
	if j.status = status; status == launch.Enqueued {
		j.Enqueued(result)
	}
	return j
}

func (j *job) Enqueued(result launch.Result) {
	j.result = result
	go func() {
		if result.Err != nil {
			_ = j.Drain() // no work fails here
		}
		j.settle()
	}()
}

func (j *job) Seen(w *core.Watch, took time.Duration, _ error) {
	j.NoteSeen(w, took)
	j.settle()
}

func (j *job) settle() {
	if j.Settle() {
		j.Finish()
		j.ReturnEvents()
		j.Resolve(j.result.Err)
	}
}

func (j *job) reached(nodes int32) (n int32) {
	for node := range nodes {
		if j.Reached(node) {
			n++
		}
	}
	return n
}

func behind(wait time.Duration, g *graph.Graph) *graph.Graph {
	return graph.New().Then(graph.Launch(gputest.Spin, gputest.One, wait)).Then(g)
}

func TestOnlySmallJobsAreLaunchedByACallerThatMustNotBlock(t *testing.T) {
	r := newRig(t, 4, gputest.SameCaps)
	for _, c := range []struct {
		tasks    int
		mayBlock bool
		want     launch.Status
	}{{5, false, launch.Enqueued}, {50, true, launch.Enqueued}, {50, false, launch.Queued}} {
		j := r.start(gputest.Chain(c.tasks, gputest.Empty), c.mayBlock)
		assert.Equal(t, c.want, j.status, c)
		require.NoError(t, gputest.Await(t, j))
	}
	assert.EqualValues(t, 105, r.launches.Load())
}

func TestAJobLargerThanItsRoomPausesAndOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, func(c *driver.Caps) { c.QueueDepth = 64 })
		large := r.start(behind(time.Second, gputest.Chain(200, gputest.Empty)), true)
		next, withdrawn := r.start(gputest.SideBySide(1), true), r.start(gputest.SideBySide(1), true)
		time.Sleep(time.Second / 2)
		assert.EqualValues(t, r.Pool().StreamLimit(), r.launches.Load())
		assert.Equal(t, launch.Queued, large.status)
		assert.Equal(t, launch.WaitingForRoom, next.status)
		require.True(t, withdrawn.Withdraw())
		withdrawn.Finish()

		require.NoError(t, gputest.Await(t, large))
		require.NoError(t, gputest.Await(t, next))
		assert.EqualValues(t, 202, r.launches.Load())
		assert.False(t, next.Withdraw())
	})
}

func TestAJobStopsBeforeItsNextOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, func(c *driver.Caps) { c.QueueDepth = 64 })
		j := r.start(behind(time.Second, gputest.Chain(200, gputest.Empty)), true)
		j.stop.Failed.Store(true)
		require.ErrorIs(t, gputest.Await(t, j), launch.ErrStopped)
		assert.EqualValues(t, r.Pool().StreamLimit(), r.launches.Load())
		assert.Equal(t, r.launches.Load(), j.reached(201))
	})
}

func TestAStuckLauncherIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := newRig(t, 4, gputest.SameCaps), make(chan struct{})
		r.onLaunch = func(n int32) error {
			if n <= 3 {
				<-release
			}
			return nil
		}
		var stuck sync.WaitGroup
		for range 3 {
			stuck.Go(func() { assert.NoError(t, gputest.Await(t, r.start(gputest.SideBySide(1), true))) })
			synctest.Wait()
		}
		assert.EqualValues(t, 1, r.launches.Load(), "one goroutine at a time launches small jobs")
		require.NoError(t, gputest.Await(t, r.start(gputest.SideBySide(1), true)))
		close(release)
		stuck.Wait()
	})
}

func TestAChainGoesInBatchesWhereTheDeviceHasThem(t *testing.T) {
	for batch, single := range map[int]int32{0: 35, 16: 3} {
		r := newRig(t, 4, gputest.Batches(batch))
		require.NoError(t, gputest.Await(t, r.start(gputest.Chain(35, gputest.Empty), true)))
		assert.Equal(t, single, r.launches.Load())
	}
}

func inParallel(t *testing.T) *rig {
	before := runtime.GOMAXPROCS(8)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	return newRig(t, 8, func(c *driver.Caps) { c.LaunchThreads, c.ParallelLaunches = 4, 16 })
}

// The first launch returns only when the second has begun, which takes another goroutine.
func TestAWideJobIsLaunchedInParallel(t *testing.T) {
	r, second := inParallel(t), make(chan struct{})
	r.onLaunch = func(n int32) error {
		switch n {
		case 1:
			gputest.Receive(t, second)
		case 2:
			close(second)
		}
		return nil
	}
	require.NoError(t, gputest.Await(t, r.start(gputest.SideBySide(100), true)))
	assert.EqualValues(t, 100, r.launches.Load())
}

func TestHelpersLeaveWhenOneOfThemIsHeldUp(t *testing.T) {
	r, release := inParallel(t), make(chan struct{})
	r.onLaunch = func(n int32) error {
		if n == 1 {
			<-release
		}
		return nil
	}
	started := make(chan *job)
	go func() { started <- r.start(gputest.SideBySide(100), true) }()
	gputest.Eventually(t, "all lanes have a launch, and the helpers have gone", func() bool {
		stacks := make([]byte, 1<<20)
		return r.launches.Load() == 8 && bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("(*parallelRange).work(")) == 1
	})
	close(release)
	require.NoError(t, gputest.Await(t, gputest.Receive(t, started)))
	assert.EqualValues(t, 100, r.launches.Load())
}

func TestEveryLaunchThatFailsInParallelCountsAsNotReached(t *testing.T) {
	r, third := inParallel(t), make(chan struct{})
	r.onLaunch = func(n int32) error {
		switch n {
		case 1, 2:
			gputest.Receive(t, third)
			return errRefused
		case 3:
			close(third)
		}
		return nil
	}
	j := r.start(gputest.SideBySide(100), true)
	require.ErrorIs(t, gputest.Await(t, j), errRefused)
	assert.Less(t, j.result.Failed, ir.OpID(4))
	assert.False(t, j.Reached(int32(j.result.Failed)))
	assert.Equal(t, r.launches.Load()-2, j.reached(100))
}
