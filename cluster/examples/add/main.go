// Command add spreads jobs over workers, each of which adds a number to a vector on its GPU.
//
//	add [-jobs N] [-url URL [-role worker|client] [-creds FILE]]
//
// By default it starts a NATS server on loopback, two workers and a client, checks the results and exits. With -url
// it joins that server, which needs JetStream. As a worker alone it serves until Ctrl-C, and then drains.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/sched"
)

const (
	name    = "add"
	maxJobs = 1 << 24
)

type options struct {
	url, role, creds string
	jobs             int
}

func main() {
	var o options
	flag.StringVar(&o.url, "url", "", "the NATS server to join (default: start one on loopback)")
	flag.StringVar(&o.role, "role", "both", "with -url, be only a worker or only a client")
	flag.StringVar(&o.creds, "creds", "", "with -url, a NATS credentials file")
	flag.IntVar(&o.jobs, "jobs", 100, "how many jobs the client sends")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "add: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the program
	if err := run(ctx, o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "add:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	switch {
	case !slices.Contains([]string{"both", "worker", "client"}, o.role):
		return fmt.Errorf("-role is both, worker or client, not %q", o.role)
	case o.url == "" && (o.role != "both" || o.creds != ""):
		return errors.New("-role and -creds need -url")
	case o.jobs < 1 || o.jobs > maxJobs:
		return fmt.Errorf("-jobs is from 1 to %d", maxJobs)
	}
	if o.url == "" {
		dir, err := os.MkdirTemp("", "braid-nats-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		server, err := embedded.Start(dir)
		if err != nil {
			return err
		}
		defer server.Stop()
		o.url = server.ClientURL()
	}
	opts := []nats.Option{nats.MaxReconnects(-1)}
	if o.creds != "" {
		opts = append(opts, nats.UserCredentials(o.creds))
	}
	nc, err := nats.Connect(o.url, opts...)
	if err != nil {
		return err
	}
	defer nc.Close()

	switch o.role {
	case "worker":
		return work(ctx, nc)
	case "client":
		return ask(ctx, nc, o.jobs, out)
	}
	g, ctx := errgroup.WithContext(ctx)
	serving, drain := context.WithCancel(ctx)
	defer drain()
	for range 2 {
		g.Go(func() error { return work(serving, nc) })
	}
	g.Go(func() error {
		defer drain()
		return ask(ctx, nc, o.jobs, out)
	})
	return g.Wait()
}

// ask sends the jobs and checks their results.
func ask(ctx context.Context, nc *nats.Conn, n int, out io.Writer) error {
	client, err := cluster.NewClient[job, []float32](ctx, nc, name)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	jobs := make(chan job)
	go func() {
		defer close(jobs)
		for i := range n {
			select {
			case jobs <- job{Add: float32(i), To: [width]float32{0, 1, 2, 3}}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for r := range client.Map(ctx, jobs, sched.InOrder()) {
		if r.Err != nil {
			return r.Err
		}
		if a := r.In.Add; !slices.Equal(r.Out, []float32{a, a + 1, a + 2, a + 3}) {
			return fmt.Errorf("%v gave %v", r.In, r.Out)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	fmt.Fprintf(out, "All %d results are right.\n", n)
	return nil
}
