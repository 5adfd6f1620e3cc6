package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func TestByItself(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), options{role: "both", jobs: 20}, &out))
	require.Equal(t, "All 20 results are right.\n", out.String())
	require.ErrorContains(t, run(t.Context(), options{role: "worker", jobs: 1}, &out), "need -url")
}

func TestJoining(t *testing.T) {
	server, err := embedded.Start(t.TempDir())
	require.NoError(t, err)
	defer server.Stop()
	ctx, drain := context.WithCancel(t.Context())
	defer drain()
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, options{url: server.ClientURL(), role: "worker", jobs: 1}, io.Discard)
		drain() // so that a worker's failure does not leave the client waiting
	}()
	err = run(ctx, options{url: server.ClientURL(), role: "client", jobs: 5}, io.Discard)
	drain()
	require.NoError(t, <-ended)
	require.NoError(t, err)
}
