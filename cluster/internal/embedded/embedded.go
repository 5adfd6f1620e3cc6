// Package embedded runs NATS servers with JetStream inside the process, on loopback, for the tests, the example
// and the benchmark.
package embedded

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	loopback = "127.0.0.1"
	patience = 30 * time.Second
)

// Server is a server that can be stopped, and started again on the same port with the same data.
type Server struct {
	*server.Server
	options *server.Options
}

// Start starts a server on a free port, with its data in dir. Each of changes may adjust its options.
func Start(dir string, changes ...func(*server.Options)) (*Server, error) {
	s := &Server{options: &server.Options{
		Host: loopback, Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true,
	}}
	for _, change := range changes {
		change(s.options)
	}
	if err := s.Restart(); err != nil {
		return nil, err
	}
	s.options.Port = s.Addr().(*net.TCPAddr).Port
	return s, nil
}

// Restart starts a server that is stopped.
func (s *Server) Restart() (err error) {
	if s.Server, err = server.NewServer(s.options.Clone()); err != nil {
		return err
	}
	s.Start()
	if !s.ReadyForConnections(patience) {
		s.Stop()
		return errors.New("the NATS server did not start")
	}
	return nil
}

// Stop stops the server and waits for it.
func (s *Server) Stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// StartCluster starts n servers, and waits until they have a leader that knows them all.
func StartCluster(dir string, n int) (servers []*Server, err error) {
	defer func() {
		if err != nil {
			for _, s := range servers {
				s.Stop()
			}
		}
	}()
	// A server in a cluster needs a route from the start. The first gets one to itself, and the others find it there.
	l, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	seed := l.Addr().(*net.TCPAddr)
	if err := l.Close(); err != nil {
		return nil, err
	}
	for i := range n {
		name := fmt.Sprint("server", i)
		s, err := Start(filepath.Join(dir, name), func(o *server.Options) {
			o.ServerName, o.Routes = name, []*url.URL{{Scheme: "nats", Host: seed.String()}}
			o.Cluster = server.ClusterOpts{Name: "braid", Host: loopback, Port: server.RANDOM_PORT}
			if i == 0 {
				o.Cluster.Port = seed.Port
			}
		})
		if err != nil {
			return servers, err
		}
		servers = append(servers, s)
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(20 * time.Millisecond) {
		if slices.ContainsFunc(servers, func(s *Server) bool { return len(s.JetStreamClusterPeers()) == n }) {
			return servers, nil
		}
	}
	return servers, errors.New("the NATS servers elected no leader")
}
