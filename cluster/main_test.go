package cluster_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

const (
	name     = "test"
	patience = time.Minute // for something that must happen, even after an election on a busy machine
)

var shortLease = cluster.Lease(time.Second)

func TestMain(m *testing.M) {
	if url := os.Getenv(workerVariable); url != "" {
		workerMain(url)
	}
	gputest.Main(m)
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return v
}

func eventually(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for start := time.Now(); !cond(); time.Sleep(20 * time.Millisecond) {
		require.Less(t, time.Since(start), patience, "waiting until %s", what)
	}
}

func startServer(t *testing.T, changes ...func(*server.Options)) *embedded.Server {
	t.Helper()
	s, err := embedded.Start(t.TempDir(), changes...)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

func dial(url string, opts ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append(opts, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.Timeout(patience))...)
}

func connect(t *testing.T, url string, opts ...nats.Option) *nats.Conn {
	t.Helper()
	nc, err := dial(url, opts...)
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// alone lets the test run beside the others, and connects it to a server of its own.
func alone(t *testing.T, changes ...func(*server.Options)) *nats.Conn {
	t.Helper()
	t.Parallel()
	return connect(t, startServer(t, changes...).ClientURL())
}

func newClient[I, O any](t *testing.T, nc *nats.Conn, opts ...cluster.Option) *cluster.Client[I, O] {
	t.Helper()
	c, err := cluster.NewClient[I, O](t.Context(), nc, name, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// local is a worker in this process.
type local[I, O any] struct {
	pipeline *sched.Pipeline[I, O]
	backend  *sim.Backend
	drain    context.CancelFunc
	ended    chan error
}

// serve starts a worker whose graph is a task "work" that calls fn, and then a kernel.
func serve[I, O any](t *testing.T, nc *nats.Conn, slots int, fn func(context.Context, I) (O, error), opts ...cluster.Option) *local[I, O] {
	t.Helper()
	p, backend := gputest.Sim(t)
	s, err := sched.New(p)
	require.NoError(t, err)
	w := &local[I, O]{backend: backend, ended: make(chan error, 1)}
	w.pipeline, err = sched.NewPipeline(s, slots, func(slot *sched.Slot[I, O]) (*graph.Graph, error) {
		return graph.New().Then(graph.Host("work", func(ctx context.Context) (err error) {
			slot.Out, err = fn(ctx, slot.In)
			return err
		})).Then(graph.Launch(gputest.Spin, gputest.One, time.Duration(0))), nil
	})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	w.drain = cancel
	var serving sync.WaitGroup
	serving.Go(func() { w.ended <- cluster.Serve(ctx, nc, name, w.pipeline, opts...) })
	t.Cleanup(func() {
		require.NoError(t, w.pipeline.Close())
		serving.Wait()
		cancel()
	})
	return w
}

func echo[T any](_ context.Context, v T) (T, error) { return v, nil }

// gate is a task that doubles its input once the test lets it.
type gate struct {
	entered, cancelled chan int
	open               chan struct{}
}

func newGate() *gate { return &gate{make(chan int, 100), make(chan int, 100), make(chan struct{})} }

func (g *gate) run(ctx context.Context, n int) (int, error) {
	g.entered <- n
	select {
	case <-g.open:
		return 2 * n, nil
	case <-ctx.Done():
		g.cancelled <- n
		return 0, ctx.Err()
	}
}

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

func start[I, O any](ctx context.Context, c *cluster.Client[I, O], in I) <-chan sched.Result[I, O] {
	result := make(chan sched.Result[I, O], 1)
	go func() {
		out, err := c.Do(ctx, in)
		result <- sched.Result[I, O]{In: in, Out: out, Err: err}
	}()
	return result
}

func do[I, O any](t *testing.T, c *cluster.Client[I, O], in I) (O, error) {
	t.Helper()
	r := receive(t, start(t.Context(), c, in))
	return r.Out, r.Err
}

func requireDoubled(t *testing.T, result <-chan sched.Result[int, int]) {
	t.Helper()
	r := receive(t, result)
	require.NoError(t, r.Err)
	require.Equal(t, 2*r.In, r.Out)
}

func count(n int) <-chan int {
	c := make(chan int, n)
	for i := range n {
		c <- i
	}
	close(c)
	return c
}

func jetStream(t *testing.T, nc *nats.Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	return js
}

// What stored counts.
var (
	jobs    = [2]string{"braid-jobs-test", ">"}
	results = [2]string{"braid-results-test", "braid.test.result.>"}
	chunks  = [2]string{"OBJ_braid-test", "$O.braid-test.C.>"}
)

// stored returns how many subjects of a kind have messages, or -1 if the servers do not say.
func stored(t *testing.T, nc *nats.Conn, kind [2]string) int {
	t.Helper()
	s, err := jetStream(t, nc).Stream(t.Context(), kind[0])
	if err != nil {
		return -1
	}
	info, err := s.Info(t.Context(), jetstream.WithSubjectFilter(kind[1]))
	if err != nil {
		return -1
	}
	return len(info.State.Subjects)
}

func awaitStored(t *testing.T, nc *nats.Conn, kind [2]string, n int) {
	t.Helper()
	eventually(t, kind[0]+" has what it should", func() bool { return stored(t, nc, kind) == n })
}

func awaitEmpty(t *testing.T, nc *nats.Conn) {
	t.Helper()
	for _, kind := range [][2]string{jobs, results, chunks} {
		awaitStored(t, nc, kind, 0)
	}
}

func workersInfo(t *testing.T, nc *nats.Conn) *jetstream.ConsumerInfo {
	t.Helper()
	c, err := jetStream(t, nc).Consumer(t.Context(), jobs[0], "workers")
	require.NoError(t, err)
	return c.CachedInfo()
}
