package cluster_test

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster/internal/embedded"
)

// proxy returns the URL of a link to s, which passes each piece of what the server sends through change.
func proxy(t *testing.T, s *embedded.Server, change func(piece []byte) []byte) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var goroutines sync.WaitGroup
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		goroutines.Wait()
	})
	goroutines.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", s.Addr().String())
			if err != nil {
				_ = client.Close()
				continue
			}
			_ = server.(*net.TCPConn).SetReadBuffer(128 << 10) // so that the backlog is the server's
			goroutines.Go(func() { forward(server, client, func(piece []byte) []byte { return piece }) })
			goroutines.Go(func() { forward(client, server, change) })
		}
	})
	return "nats://" + listener.Addr().String()
}

func forward(to io.WriteCloser, from io.ReadCloser, change func([]byte) []byte) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err == nil {
			_, err = to.Write(change(buffer[:n]))
		}
		if err != nil {
			return
		}
	}
}

// slowLink is a change for proxy that lets at most so many bytes a second pass.
func slowLink(rate int) func([]byte) []byte {
	return func(piece []byte) []byte {
		time.Sleep(time.Second * time.Duration(len(piece)) / time.Duration(rate))
		return piece
	}
}
