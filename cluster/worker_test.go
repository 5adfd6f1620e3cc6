package cluster_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/gpu"
)

func TestPullsOnlyForFreeSlotsAndDrains(t *testing.T) {
	nc, g := alone(t), newGate()
	out := newClient[int, int](t, nc).Map(t.Context(), count(6))
	awaitStored(t, nc, jobs, 6)
	w := serve(t, nc, 2, g.run)
	receive(t, g.entered)
	receive(t, g.entered)
	require.EqualValues(t, 4, workersInfo(t, nc).NumPending)

	w.drain()
	serve(t, nc, 1, double)
	for range 4 {
		requireDoubled(t, out)
	}
	require.Empty(t, w.ended, "Serve must wait for its jobs")
	require.Empty(t, g.cancelled)
	close(g.open)
	require.NoError(t, receive(t, w.ended))
	requireDoubled(t, out)
	requireDoubled(t, out)
	require.Empty(t, g.entered)
	awaitEmpty(t, nc)
}

func TestLeaseIsRenewed(t *testing.T) {
	nc, g := alone(t), newGate()
	const lease = 2 * time.Second
	result := start(t.Context(), newClient[int, int](t, nc, cluster.Lease(lease)), 1)
	serve(t, nc, 1, g.run)
	receive(t, g.entered)
	serve(t, nc, 1, g.run)
	select {
	case <-g.entered:
		t.Fatal("the job went to a second worker")
	case <-time.After(2 * lease):
	}
	close(g.open)
	requireDoubled(t, result)
}

func TestAcknowledgesOnlyAStoredResult(t *testing.T) {
	nc, g := alone(t), newGate()
	result := start(t.Context(), newClient[int, int](t, nc, cluster.Lease(time.Hour)), 1)
	serve(t, nc, 1, g.run, cluster.Tries(100))
	receive(t, g.entered)

	// The stream refuses the result for a while.
	js := jetStream(t, nc)
	s, err := js.Stream(t.Context(), results[0])
	require.NoError(t, err)
	good := s.CachedInfo().Config
	full := good
	full.MaxMsgSize = 8
	_, err = js.UpdateStream(t.Context(), full)
	require.NoError(t, err)
	attempts, err := nc.SubscribeSync(results[1])
	require.NoError(t, err)
	require.NoError(t, nc.Flush())
	close(g.open)
	_, err = attempts.NextMsg(patience)
	require.NoError(t, err)
	eventually(t, "the job is handed back", func() bool { return workersInfo(t, nc).Delivered.Consumer > 1 })
	_, err = js.UpdateStream(t.Context(), good)
	require.NoError(t, err)
	requireDoubled(t, result)
}

func TestFailingWorkerHandsJobsBack(t *testing.T) {
	for what, want := range map[string]error{"device": gpu.ErrDeviceLost, "pipeline": gpu.ErrClosed} {
		t.Run(what, func(t *testing.T) {
			nc, g := alone(t), newGate()
			// With this lease, only a job that is handed back can come again.
			out := newClient[int, int](t, nc, cluster.Lease(time.Hour)).Map(t.Context(), count(5))
			w := serve(t, nc, 2, g.run)
			receive(t, g.entered)
			receive(t, g.entered)
			if what == "device" {
				require.NoError(t, w.backend.Fault(0))
				close(g.open)
			} else {
				require.NoError(t, w.pipeline.Close())
			}
			require.ErrorIs(t, receive(t, w.ended), want)
			require.Empty(t, g.entered)
			serve(t, nc, 1, double)
			for range 5 {
				requireDoubled(t, out)
			}
			awaitEmpty(t, nc)
		})
	}
}

func TestIdleWorkerNoticesClosing(t *testing.T) {
	nc := alone(t)
	own := connect(t, nc.ConnectedUrl())
	first, second := serve(t, nc, 1, double), serve(t, own, 1, double)
	requireDoubled(t, start(t.Context(), newClient[int, int](t, nc), 1))
	require.NoError(t, first.pipeline.Close())
	require.ErrorIs(t, receive(t, first.ended), gpu.ErrClosed)
	own.Close()
	require.ErrorIs(t, receive(t, second.ended), nats.ErrConnectionClosed)
}

func TestWorkerRemakesItsConsumer(t *testing.T) {
	nc := alone(t)
	c := newClient[int, int](t, nc, cluster.Lease(time.Hour))
	serve(t, nc, 1, double)
	requireDoubled(t, start(t.Context(), c, 1))
	require.NoError(t, jetStream(t, nc).DeleteConsumer(t.Context(), jobs[0], "workers"))
	requireDoubled(t, start(t.Context(), c, 2))
}

func TestLastTryRunsAlone(t *testing.T) {
	nc, g := alone(t), newGate()
	out := newClient[int, int](t, nc, cluster.Lease(time.Hour)).Map(t.Context(), count(2))
	// Both jobs lose a worker together. Then one of them loses another, which must cost the other nothing.
	for _, starts := range []int{2, 1} {
		w := serve(t, nc, 2, g.run, cluster.Tries(2))
		for range starts {
			receive(t, g.entered)
		}
		eventually(t, "the worker has both", func() bool { return workersInfo(t, nc).Delivered.Consumer >= uint64(6-2*starts) })
		require.NoError(t, w.pipeline.Close())
		require.ErrorIs(t, receive(t, w.ended), gpu.ErrClosed)
		require.Empty(t, g.entered)
	}
	serve(t, nc, 2, double, cluster.Tries(2))
	a, b := receive(t, out), receive(t, out)
	if a.Err != nil {
		a, b = b, a
	}
	require.NoError(t, a.Err)
	require.ErrorIs(t, b.Err, cluster.ErrSetAside)
}

func TestAJobThatIsHandedBackUnstartedKeepsItsTry(t *testing.T) {
	nc, g := alone(t), newGate()
	c := newClient[int, int](t, nc, cluster.Lease(time.Hour))
	nextPull := subscribe(t, nc, "$JS.API.CONSUMER.MSG.NEXT."+jobs[0]+".workers")
	w := serve(t, nc, 1, g.run, cluster.Tries(1))
	nextPull()
	w.drain() // its pull stays open for a second, and takes the job
	result := start(t.Context(), c, 1)
	require.NoError(t, receive(t, w.ended))
	require.Empty(t, g.entered)
	serve(t, nc, 1, double, cluster.Tries(1))
	requireDoubled(t, result)
	awaitEmpty(t, nc)
	require.Zero(t, stored(t, nc, [2]string{results[0], "braid.test.tries.>"}))
}
