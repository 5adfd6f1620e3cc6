package cluster_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/sched"
)

// These tests are about the limits that a server or an account sets.

func TestPullsKeepToTheServersLargestBatch(t *testing.T) {
	nc := alone(t, smallMessages, func(o *server.Options) { o.JetStreamLimits.MaxRequestBatch = 2 })
	c := newClient[[]byte, []byte](t, nc)
	serve(t, nc, 8, echo[[]byte])
	for range 3 {
		requireEchoed(t, start(t.Context(), c, payload()))
	}
}

func TestARefusedPullIsAnError(t *testing.T) {
	nc := alone(t)
	c := newClient[int, int](t, nc)
	restrict := func(stream string) {
		s, err := jetStream(t, nc).Stream(t.Context(), stream)
		require.NoError(t, err)
		for info := range s.ListConsumers(t.Context()).Info() {
			info.Config.MaxRequestExpires = time.Millisecond
			_, err := s.UpdateConsumer(t.Context(), info.Config)
			require.NoError(t, err)
		}
	}
	restrict(jobs[0])
	require.ErrorContains(t, receive(t, serve(t, nc, 1, double).ended), "Exceeded MaxRequestExpires")
	restrict(results[0])
	_, err := do(t, c, 1)
	require.ErrorContains(t, err, "Exceeded MaxRequestExpires")
}

func limitAccount(t *testing.T, s *embedded.Server, change func(*server.JetStreamAccountLimits)) {
	t.Helper()
	limits := server.JetStreamAccountLimits{MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: -1, MaxAckPending: -1}
	change(&limits)
	require.NoError(t, s.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits}))
}

func TestAStreamAtItsLimitOfConsumers(t *testing.T) {
	t.Parallel()
	s := startServer(t, smallMessages)
	limitAccount(t, s, func(l *server.JetStreamAccountLimits) { l.MaxConsumers = 1 })
	nc := connect(t, s.ClientURL())
	c := newClient[[]byte, []byte](t, nc)
	_, err := cluster.NewClient[[]byte, []byte](t.Context(), nc, name)
	require.ErrorContains(t, err, "as many clients as the server allows")

	// A download needs a consumer too, and waits for its turn.
	_, err = bucketStream(t, nc).CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "other"})
	require.NoError(t, err)
	nextAttempt := subscribe(t, nc, "$JS.API.CONSUMER.CREATE."+chunks[0]+".>")
	serve(t, nc, 1, echo[[]byte])
	result := start(t.Context(), c, payload())
	nextAttempt()
	nextAttempt()
	require.NoError(t, bucketStream(t, nc).DeleteConsumer(t.Context(), "other"))
	requireEchoed(t, result)
}

func TestAnAccountThatRequiresASize(t *testing.T) {
	t.Parallel()
	s := startServer(t, smallMessages)
	limitAccount(t, s, func(l *server.JetStreamAccountLimits) { l.MaxBytesRequired = true })
	nc := connect(t, s.ClientURL())
	_, err := cluster.NewClient[[]byte, []byte](t.Context(), nc, name)
	require.ErrorContains(t, err, "give the option Storage")

	c := newClient[[]byte, []byte](t, nc, cluster.Storage(1<<20))
	serve(t, nc, 1, echo[[]byte])
	requireEchoed(t, start(t.Context(), c, payload()))
	_, err = cluster.NewClient[[]byte, []byte](t.Context(), nc, name, cluster.Storage(2<<20))
	require.ErrorContains(t, err, "Storage(1048576), not")
}

func TestAFullStreamDropsNoJob(t *testing.T) {
	nc := alone(t)
	c, in := newClient[[]byte, []byte](t, nc, cluster.Storage(1<<20), cluster.Lease(time.Hour)), bytes.Repeat([]byte{7}, 600<<10)
	first := start(t.Context(), c, in)
	awaitStored(t, nc, jobs, 1)
	nextAttempt := subscribe(t, nc, "braid.test.job.*.*")
	second := start(t.Context(), c, in)
	nextAttempt()
	nextAttempt()
	serve(t, nc, 1, echo[[]byte])
	requireEchoed(t, first)
	requireEchoed(t, second)
}

func TestAnOldServerIsRefused(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for version, refused := range map[string]bool{"2.9.25": true, "2.10.0": false, "3.0.0-beta": false} {
		nc := connect(t, proxy(t, s, func(piece []byte) []byte {
			return bytes.Replace(piece, []byte(`"version":"`+server.VERSION), []byte(`"version":"`+version), 1)
		}))
		c, err := cluster.NewClient[int, int](t.Context(), nc, name)
		if refused {
			require.ErrorContains(t, err, "the server is nats-server 2.9.25, and Braid needs 2.10 or later")
		} else {
			require.NoError(t, err)
		}
		require.NoError(t, c.Close())
	}
}

func TestJobsThatWaitForRoomHoldUpNoResult(t *testing.T) {
	nc := alone(t)
	c := newClient[[]byte, []byte](t, nc, cluster.Storage(1<<20))
	var results []<-chan sched.Result[[]byte, []byte]
	for range 6 { // more than a connection publishes at once
		results = append(results, start(t.Context(), c, make([]byte, 700<<10)))
	}
	serve(t, nc, 1, echo[[]byte])
	for _, result := range results {
		requireEchoed(t, result)
	}
	_, err := do(t, c, make([]byte, 2<<20))
	require.ErrorIs(t, err, cluster.ErrTooLarge)
}

func TestAPayloadLeavesNothingInTheBucket(t *testing.T) {
	nc := alone(t, smallMessages)
	serve(t, nc, 1, echo[[]byte])
	requireEchoed(t, start(t.Context(), newClient[[]byte, []byte](t, nc), payload()))
	awaitStored(t, nc, [2]string{chunks[0], ">"}, 0)
}
