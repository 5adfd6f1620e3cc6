package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/gpu"
)

// These tests play one side by hand. They pin version 1 of the format, so what they expect must never change.

func header(encoding string, more ...string) nats.Header {
	h := nats.Header{"Braid-Version": {"1"}, "Braid-Encoding": {encoding}}
	for i := 0; i < len(more); i += 2 {
		h.Set(more[i], more[i+1])
	}
	return h
}

func subscribe(t *testing.T, nc *nats.Conn, subject string) func() *nats.Msg {
	t.Helper()
	sub, err := nc.SubscribeSync(subject)
	require.NoError(t, err)
	return func() *nats.Msg {
		msg, err := sub.NextMsg(patience)
		require.NoError(t, err)
		return msg
	}
}

func publish(t *testing.T, nc *nats.Conn, subject string, h nats.Header, body string) {
	t.Helper()
	_, err := jetStream(t, nc).PublishMsg(t.Context(), &nats.Msg{Subject: subject, Header: h, Data: []byte(body)})
	require.NoError(t, err)
}

func TestVersion1AsAWorkerSpeaksIt(t *testing.T) {
	nc := alone(t)
	c := newClient[[]byte, []byte](t, nc)
	serve(t, nc, 1, func(_ context.Context, in []byte) ([]byte, error) {
		if string(in) == "fail" {
			return nil, fmt.Errorf("no room: %w", gpu.ErrOutOfMemory)
		}
		return append(in, '!'), nil
	})
	_, err := nc.Subscribe("braid.test.caller.me.*", func(m *nats.Msg) { _ = m.Respond([]byte("yes")) })
	require.NoError(t, err)
	next := subscribe(t, nc, "braid.test.result.me.*")
	publish(t, nc, "braid.test.job.no$body.1", header("raw"), "has no caller")
	for i, test := range []struct {
		header                 nats.Header
		body, encoding, result string
	}{
		{header("raw", "Unknown", "ignored"), "hello", "raw", "hello!"},
		{header("raw"), "fail", "failure", `{"message":"no room: out of memory","is":["out-of-memory"],"task":"work"}`},
		{header("raw", "Braid-Deadline", "2001-02-03T04:05:06.5Z"), "late", "failure", `{"message":"context deadline exceeded","is":["deadline"]}`},
		{nil, "", "failure", `{"message":"malformed message: its Braid-Version is \"\", and this program reads \"1\"","is":["malformed"]}`},
		{header("raw", "Braid-Version", "2"), "", "failure", ""},
		{header("raw", "Braid-Deadline", "soon"), "", "failure", ""},
		{header("raw", "Braid-Object", "other.1.x"), "", "failure", ""},
		{header("raw", "Braid-Object", "me.7.missing"), "", "failure", ""},
		{header("gob"), "", "failure", ""},
	} {
		publish(t, nc, fmt.Sprint("braid.test.job.me.", i), test.header, test.body)
		got := next()
		require.Equal(t, fmt.Sprint("braid.test.result.me.", i), got.Subject)
		require.Equal(t, header(test.encoding), got.Header)
		if test.result == "" {
			require.Contains(t, string(got.Data), `"is":["malformed"]`)
		} else {
			require.Equal(t, test.result, string(got.Data))
		}
	}
	_, err = do(t, c, []byte("still serving"))
	require.NoError(t, err)
	awaitStored(t, nc, jobs, 0)
}

func TestVersion1AsAClientSpeaksIt(t *testing.T) {
	nc := alone(t)
	c := newClient[int, int](t, nc, cluster.MaxAge(48*time.Hour))
	next := subscribe(t, nc, "braid.test.job.*.*")
	deadline := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	ctx, cancel := context.WithDeadline(t.Context(), deadline)
	defer cancel()
	const fourteen = "\x03\x04\x00\x1c"
	for _, test := range []struct {
		header nats.Header
		body   string
		err    error
	}{
		{header("gob"), fourteen, nil},
		{header("failure"), `{"message":"m","is":["from-the-future","set-aside"]}`, cluster.ErrSetAside},
		{header("failure"), "{", cluster.ErrMalformed},
		{header("gob"), "\xff\xff", cluster.ErrMalformed},
		{nil, "", cluster.ErrMalformed},
		{header("gob"), fourteen, nil},
	} {
		result := start(ctx, c, 7)
		job := next()
		id := job.Subject[len("braid.test.job."):]
		require.Equal(t, header("gob", "Braid-Deadline", deadline.Format("2006-01-02T15:04:05Z"), "Nats-Msg-Id", id), job.Header)
		require.Equal(t, "\x03\x04\x00\x0e", string(job.Data))
		answer, err := nc.Request("braid.test.caller."+id, nil, patience)
		require.NoError(t, err)
		require.Equal(t, "yes", string(answer.Data))

		publish(t, nc, "braid.test.result."+id, test.header, test.body)
		// A second result is dropped, and its object with it.
		objects, err := jetStream(t, nc).ObjectStore(t.Context(), "braid-test")
		require.NoError(t, err)
		_, err = objects.PutString(t.Context(), id+".second", "\x03\x04\x00\x02")
		require.NoError(t, err)
		publish(t, nc, "braid.test.result."+id, header("gob", "Braid-Object", id+".second"), "")
		r := receive(t, result)
		require.True(t, errors.Is(r.Err, test.err), r.Err)
		require.True(t, r.Err != nil || r.Out == 14)
		answer, err = nc.Request("braid.test.caller."+id, nil, patience)
		require.NoError(t, err)
		require.Equal(t, "no", string(answer.Data))
	}
	awaitStored(t, nc, results, 0)
	awaitStored(t, nc, chunks, 0)
}
