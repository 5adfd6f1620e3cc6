package cluster_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

const (
	workerVariable = "BRAID_TEST_WORKER" // makes this binary a worker of the servers that it names
	workerSlots    = 2
	workerTries    = 3
)

type request struct {
	N      uint32
	Hold   bool   // wait until the test releases the worker
	Poison bool   // then end the process
	Pad    []byte // comes back
}

type reply struct {
	N   uint32 // the request's, plus 1,000
	Pad []byte
}

// workerMain prints a line for each job that it starts. A line on its input releases it, and the end of that ends it.
func workerMain(url string) {
	released := make(chan struct{})
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		close(released)
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	p := must(gpu.Open(gpu.Auto()))
	pipeline := must(sched.NewPipeline(must(sched.New(p)), workerSlots, func(slot *sched.Slot[request, reply]) (*graph.Graph, error) {
		host := make([]uint32, 1)
		y, err := gpu.Alloc[uint32](p.Devices()[0], 1)
		return graph.New().
			Then(graph.Host("read", func(context.Context) error {
				if fmt.Println("started", slot.In.N); slot.In.Hold {
					<-released
				}
				if slot.In.Poison {
					os.Exit(0)
				}
				host[0] = slot.In.N
				return nil
			})).
			Then(graph.Upload(y, host)).
			Then(graph.Launch(gputest.Add, gpu.Cover(1), int32(1), uint32(1000), y)).
			Then(graph.Download(host, y)).
			Then(graph.Host("write", func(context.Context) error {
				slot.Out = reply{host[0], slot.In.Pad}
				return nil
			})), err
	}))
	fmt.Println(p.Devices()[0])
	panic(cluster.Serve(context.Background(), must(dial(url)), name, pipeline, cluster.Tries(workerTries)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type process struct {
	cmd   *exec.Cmd
	input io.Writer
	lines chan string // closed when it has ended
}

func spawn(t *testing.T, url string) *process {
	t.Helper()
	p := &process{cmd: exec.Command(must(os.Executable())), lines: make(chan string, 1000)}
	p.cmd.Env = append(os.Environ(), workerVariable+"="+url, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stderr = os.Stderr
	p.input = must(p.cmd.StdinPipe())
	output := bufio.NewScanner(must(p.cmd.StdoutPipe()))
	require.NoError(t, p.cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		defer close(p.lines)
		for output.Scan() {
			p.lines <- output.Text()
		}
	})
	t.Cleanup(func() {
		p.kill()
		reading.Wait()
		if exit, ok := errors.AsType[*exec.ExitError](p.cmd.Wait()); ok && exit.ExitCode() > 1 {
			t.Errorf("a worker panicked or met a race: %v", exit)
		}
	})
	t.Log("a worker on", receive(t, p.lines))
	return p
}

func (p *process) kill()    { _ = p.cmd.Process.Kill() }
func (p *process) release() { fmt.Fprintln(p.input) }

func (p *process) awaitFull(t *testing.T) {
	t.Helper()
	for range workerSlots {
		require.Contains(t, receive(t, p.lines), "started")
	}
}

// disturb maps jobs over two worker processes, and calls harm while both are in the middle of some. Each job must
// then have exactly one result, and a right one.
func disturb(t *testing.T, url string, harm func(first *process), opts ...cluster.Option) {
	t.Helper()
	const n = 24
	nc := connect(t, url)
	c := newClient[request, reply](t, nc, append(opts, cluster.Lease(2*time.Second), cluster.InFlight(n/2))...)
	pad := func(i uint32) []byte {
		if i%12 == 0 {
			return []byte(strings.Repeat("x", 1<<20))
		}
		return nil
	}
	in := make(chan request, n)
	for i := range uint32(n) {
		in <- request{N: i, Hold: true, Pad: pad(i)}
	}
	close(in)
	first, other := spawn(t, url), spawn(t, url)
	out := c.Map(t.Context(), in)
	first.awaitFull(t)
	other.awaitFull(t)
	harm(first)
	first.release()
	other.release()

	seen := map[uint32]bool{}
	for range n {
		r := receive(t, out)
		require.NoError(t, r.Err)
		require.Equal(t, r.In.N+1000, r.Out.N)
		require.Len(t, r.Out.Pad, len(r.In.Pad))
		require.False(t, seen[r.In.N], "a second result for %d", r.In.N)
		seen[r.In.N] = true
	}
	require.Zero(t, receive(t, out), "the channel must close")
	awaitStored(t, nc, jobs, 0)
}

func TestTwoWorkerProcesses(t *testing.T) {
	nc := alone(t)
	disturb(t, nc.ConnectedUrl(), func(*process) {})
	awaitEmpty(t, nc)
}

func TestKillAWorker(t *testing.T) {
	nc := alone(t)
	disturb(t, nc.ConnectedUrl(), (*process).kill)
	awaitEmpty(t, nc)
}

func TestRestartTheServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	disturb(t, s.ClientURL(), func(first *process) {
		s.Stop()
		first.release() // its jobs end with nowhere to store their results
		require.NoError(t, s.Restart())
	})
}

func TestStopOneServerOfThree(t *testing.T) {
	t.Parallel()
	servers, err := embedded.StartCluster(t.TempDir(), 3)
	require.NoError(t, err)
	var urls []string
	for _, s := range servers {
		t.Cleanup(s.Stop)
		urls = append(urls, s.ClientURL())
	}
	url := strings.Join(urls, ",")
	disturb(t, url, func(*process) {
		victim := servers[0]
		for _, s := range servers {
			if s.JetStreamIsStreamLeader("$G", jobs[0]) {
				victim = s
			}
		}
		victim.Stop()
	}, cluster.Replicas(3))
	_, err = do(t, newClient[request, reply](t, connect(t, url)), request{})
	require.NoError(t, err, "a client can still join")
}

func TestPoisonIsSetAside(t *testing.T) {
	for _, spare := range []bool{true, false} {
		t.Run(fmt.Sprint("with a worker left: ", spare), func(t *testing.T) {
			nc := alone(t)
			c := newClient[request, reply](t, nc, shortLease)
			poison := start(t.Context(), c, request{N: 1, Poison: true})
			for range workerTries {
				p := spawn(t, nc.ConnectedUrl())
				require.Equal(t, "started 1", receive(t, p.lines))
				require.Empty(t, receive(t, p.lines), "the worker must die")
			}
			if spare {
				spawn(t, nc.ConnectedUrl())
			}
			require.ErrorIs(t, receive(t, poison).Err, cluster.ErrSetAside)
			if spare {
				_, err := do(t, c, request{})
				require.NoError(t, err)
			}
			awaitEmpty(t, nc)
		})
	}
}
