package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/sched"
)

// The server drops a connection at an eighth of its usual backlog, so that the payloads can be small.
func TestBacklogsOfLargePayloadsDropNoConnection(t *testing.T) {
	const calls, rate = 20, 30e6
	for what, size := range map[string]int{"in messages": 1_000_000, "in objects": 1_200_000} {
		for _, slow := range []string{"worker", "client"} {
			t.Run(fmt.Sprint(what, " to a slow ", slow), func(t *testing.T) {
				t.Parallel()
				s := startServer(t, func(o *server.Options) { o.MaxPending = 8 << 20 })
				direct, large := connect(t, s.ClientURL()), bytes.Repeat([]byte{7}, size)
				ofClient, ofWorker, in, out := direct, connect(t, proxy(t, s, slowLink(rate))), large, []byte{1}
				if slow == "client" {
					ofClient, ofWorker, in, out = ofWorker, ofClient, out, in
				}
				// With this lease, a job that was lost on the way would not come again.
				c := newClient[[]byte, []byte](t, ofClient, cluster.Lease(patience*2))
				var results []<-chan sched.Result[[]byte, []byte]
				for range calls {
					results = append(results, start(t.Context(), c, in))
				}
				awaitStored(t, direct, jobs, calls)
				serve(t, ofWorker, calls, func(_ context.Context, got []byte) ([]byte, error) {
					if !bytes.Equal(got, in) {
						return nil, fmt.Errorf("the input has %d bytes", len(got))
					}
					return out, nil
				})
				for _, result := range results {
					r := receive(t, result)
					require.NoError(t, r.Err)
					require.True(t, bytes.Equal(out, r.Out))
				}
				require.Zero(t, s.NumSlowConsumers())
				require.Zero(t, ofClient.Stats().Reconnects+ofWorker.Stats().Reconnects)
			})
		}
	}
}

func TestAMessageOfMoreThanAWindowIsReceived(t *testing.T) {
	nc := alone(t, func(o *server.Options) { o.MaxPayload = 4 << 20 })
	large := bytes.Repeat([]byte{7}, 2<<20)
	newClient[[]byte, []byte](t, nc) // for the streams
	_, err := nc.Subscribe("braid.test.caller.me.*", func(m *nats.Msg) { _ = m.Respond([]byte("yes")) })
	require.NoError(t, err)
	next := subscribe(t, nc, "braid.test.result.me.*")
	publish(t, nc, "braid.test.job.me.1", header("raw"), "small")
	publish(t, nc, "braid.test.job.me.2", header("raw"), string(large))
	serve(t, nc, 1, echo[[]byte])
	require.Equal(t, "small", string(next().Data))

	// The answer is as large, so it comes as an object, which any client of the store can read.
	store, err := jetStream(t, nc).ObjectStore(t.Context(), "braid-test")
	require.NoError(t, err)
	got, err := store.GetBytes(t.Context(), next().Header.Get("Braid-Object"))
	require.NoError(t, err)
	require.True(t, bytes.Equal(large, got))
}

// A consumer with replicas may end a pull before it sends that pull's messages.
func TestNoMessageOfAReplicatedConsumerIsLost(t *testing.T) {
	t.Parallel()
	servers, err := embedded.StartCluster(t.TempDir(), 3)
	require.NoError(t, err)
	for _, s := range servers {
		t.Cleanup(s.Stop)
	}
	nc := connect(t, servers[0].ClientURL())
	c := newClient[[]byte, []byte](t, nc, cluster.Replicas(3), cluster.Lease(time.Hour)) // so that nothing comes again
	var results []<-chan sched.Result[[]byte, []byte]
	for _, size := range []int{1, 600_000, 600_000, 1, 1} { // some pulls end at their count, and some at their bytes
		results = append(results, start(t.Context(), c, make([]byte, size)))
	}
	awaitStored(t, nc, jobs, len(results))
	serve(t, nc, 3, echo[[]byte])
	for _, result := range results {
		requireEchoed(t, result)
	}
}
