package cluster_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/sched"
)

const objectInfos = "$O.braid-test.M.>"

// smallMessages makes an object of several chunks out of a payload.
func smallMessages(o *server.Options) { o.MaxPayload = 16 << 10 }

func payload() []byte {
	b := make([]byte, 40<<10)
	_, _ = rand.Read(b)
	return b
}

func bucketStream(t *testing.T, nc *nats.Conn) jetstream.Stream {
	t.Helper()
	s, err := jetStream(t, nc).Stream(t.Context(), chunks[0])
	require.NoError(t, err)
	return s
}

// interruptUpload leaves nobody to take the chunks of the upload that begin starts, as an election does, until a
// first attempt has failed.
func interruptUpload(t *testing.T, nc *nats.Conn, begin func()) {
	t.Helper()
	whole := bucketStream(t, nc).CachedInfo().Config
	deaf := whole
	deaf.Subjects = []string{objectInfos}
	_, err := jetStream(t, nc).UpdateStream(t.Context(), deaf)
	require.NoError(t, err)
	nextPurge := subscribe(t, nc, "$JS.API.STREAM.PURGE."+chunks[0])
	begin()
	nextPurge()
	_, err = jetStream(t, nc).UpdateStream(t.Context(), whole)
	require.NoError(t, err)
}

func TestPayloadsSurviveAnElection(t *testing.T) {
	for _, side := range []string{"input", "output"} {
		t.Run(side, func(t *testing.T) {
			nc := alone(t, smallMessages)
			c := newClient[[]byte, []byte](t, nc)
			entered, open := make(chan struct{}, 10), make(chan struct{})
			serve(t, nc, 1, func(ctx context.Context, in []byte) ([]byte, error) {
				entered <- struct{}{}
				select {
				case <-open:
				case <-ctx.Done():
				}
				return in, nil
			})
			in := payload()
			var result <-chan sched.Result[[]byte, []byte]
			if side == "input" {
				close(open)
				interruptUpload(t, nc, func() { result = start(t.Context(), c, in) })
			} else {
				result = start(t.Context(), c, in)
				receive(t, entered)
				interruptUpload(t, nc, func() { close(open) })
			}
			requireEchoed(t, result)
			awaitEmpty(t, nc)
		})
	}
}

func TestADamagedInputIsSentAgain(t *testing.T) {
	remove := func(t *testing.T, nc *nats.Conn, last *jetstream.RawStreamMsg) {
		t.Helper()
		require.NoError(t, bucketStream(t, nc).DeleteMsg(t.Context(), last.Sequence))
	}
	for how, damage := range map[string]func(*testing.T, *nats.Conn, *jetstream.RawStreamMsg){
		"shorter": remove,
		"without chunks": func(t *testing.T, nc *nats.Conn, last *jetstream.RawStreamMsg) {
			require.NoError(t, bucketStream(t, nc).Purge(t.Context(), jetstream.WithPurgeSubject(last.Subject)))
		},
		"longer": func(t *testing.T, nc *nats.Conn, last *jetstream.RawStreamMsg) {
			publish(t, nc, last.Subject, nil, "more")
		},
		"changed": func(t *testing.T, nc *nats.Conn, last *jetstream.RawStreamMsg) {
			remove(t, nc, last)
			publish(t, nc, last.Subject, nil, strings.Repeat("x", len(last.Data)))
		},
	} {
		t.Run(how, func(t *testing.T) {
			nc := alone(t, smallMessages)
			result := start(t.Context(), newClient[[]byte, []byte](t, nc), payload())
			awaitStored(t, nc, jobs, 1)
			last, err := bucketStream(t, nc).GetLastMsgForSubject(t.Context(), chunks[1])
			require.NoError(t, err)
			damage(t, nc, last)
			var runs atomic.Int32
			serve(t, nc, 1, func(_ context.Context, in []byte) ([]byte, error) {
				runs.Add(1)
				return in, nil
			})
			requireEchoed(t, result)
			require.EqualValues(t, 1, runs.Load(), "the damaged copy must not run")
			require.Zero(t, bucketStream(t, nc).CachedInfo().State.Consumers)
			awaitEmpty(t, nc)
		})
	}
}

func TestOnlyAJobsOwnDamageSendsItAgain(t *testing.T) {
	nc := alone(t)
	c := newClient[int, int](t, nc)
	next := subscribe(t, nc, "braid.test.job.*.*")
	for failure, sends := range map[string]int{
		`{"message":"torn","is":["damaged","malformed"]}`:               5,
		`{"message":"torn","is":["damaged","malformed"],"task":"work"}`: 1,
	} {
		result := start(t.Context(), c, 7)
		for range sends {
			publish(t, nc, strings.Replace(next().Subject, ".job.", ".result.", 1), header("failure"), failure)
		}
		err := receive(t, result).Err
		require.ErrorIs(t, err, cluster.ErrMalformed)
		require.ErrorContains(t, err, "torn")
	}
}

func requireEchoed(t *testing.T, result <-chan sched.Result[[]byte, []byte]) {
	t.Helper()
	r := receive(t, result)
	require.NoError(t, r.Err)
	require.True(t, bytes.Equal(r.In, r.Out))
}
