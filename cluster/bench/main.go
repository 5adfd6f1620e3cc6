// Command bench measures how a cluster scales with its workers, and what it adds to each job. The servers, the
// workers and the client share this process, each with a connection of its own over loopback. The GPUs are simulated.
//
//	bench [-replicas 1|3]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

const (
	jobTime       = 50 * time.Millisecond
	jobsPerWorker = 40
)

var busy = &gpu.Kernel{Name: "busy", Sim: time.Sleep}

type (
	client   = cluster.Client[[]byte, []byte]
	pipeline = sched.Pipeline[[]byte, []byte]
)

type bench struct {
	urls     []string
	replicas int
	names    int
}

func main() {
	replicas := flag.Int("replicas", 1, "how many servers keep each message: 1 or 3")
	flag.Parse()
	if err := run(context.Background(), *replicas); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, replicas int) error {
	if replicas != 1 && replicas != 3 || flag.NArg() > 0 {
		return errors.New("usage: bench [-replicas 1|3]")
	}
	dir, err := os.MkdirTemp("", "braid-nats-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	servers := make([]*embedded.Server, 1)
	if replicas == 1 {
		servers[0], err = embedded.Start(dir)
	} else {
		servers, err = embedded.StartCluster(dir, replicas)
	}
	if err != nil {
		return err
	}
	b := &bench{replicas: replicas}
	for _, s := range servers {
		defer s.Stop()
		b.urls = append(b.urls, s.ClientURL())
	}

	var one float64
	for _, workers := range []int{1, 2, 4, 8} {
		err := b.with(ctx, workers, 1, jobTime, func(ctx context.Context, c *client, _ *pipeline) error {
			rate, err := throughput(ctx, c, workers*jobsPerWorker)
			if workers == 1 {
				one = rate
			}
			fmt.Printf("workers of one slot: %d, jobs of %v: %.1f a second, %.1f%% of linear, %.1f%% of ideal\n",
				workers, jobTime, rate, 100*rate/one/float64(workers), 100*rate*jobTime.Seconds()/float64(workers))
			return err
		})
		if err != nil {
			return err
		}
	}
	return b.with(ctx, 2, 16, 0, overhead)
}

func overhead(ctx context.Context, c *client, p *pipeline) error {
	for _, row := range []struct{ size, repeats int }{{16, 500}, {64 << 10, 200}, {8 << 20, 9}} {
		local, err := median(ctx, p.Do, row.size, row.repeats)
		if err != nil {
			return err
		}
		remote, err := median(ctx, c.Do, row.size, row.repeats)
		if err != nil {
			return err
		}
		fmt.Printf("overhead of a job with %d bytes each way: %v\n", row.size, (remote - local).Round(time.Microsecond))
	}
	rate, err := throughput(ctx, c, 10000)
	fmt.Printf("empty jobs: %.0f a second\n", rate)
	return err
}

// with calls measure while workers serve a new name. A job returns its input, after a kernel that takes d.
func (b *bench) with(ctx context.Context, workers, slots int, d time.Duration, measure func(context.Context, *client, *pipeline) error) error {
	b.names++
	name, url := fmt.Sprint("bench", b.names), strings.Join(b.urls, ",")
	nc, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer nc.Close()
	c, err := cluster.NewClient[[]byte, []byte](ctx, nc, name, cluster.Replicas(b.replicas))
	if err != nil {
		return err
	}
	defer c.Close()
	g, ctx := errgroup.WithContext(ctx)
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	var p *pipeline
	for range workers {
		platform, err := gpu.Open(sim.New())
		if err != nil {
			return err
		}
		defer platform.Close()
		if p, err = newPipeline(platform, slots, d); err != nil {
			return err
		}
		own, err := nats.Connect(url)
		if err != nil {
			return err
		}
		defer own.Close()
		served := p
		g.Go(func() error { return cluster.Serve(ctx, own, name, served) })
	}
	if _, err = throughput(ctx, c, 3*workers); err == nil { // to warm up
		err = measure(ctx, c, p)
	}
	drain()
	return errors.Join(err, g.Wait())
}

func newPipeline(p *gpu.Platform, slots int, d time.Duration) (*pipeline, error) {
	s, err := sched.New(p)
	if err != nil {
		return nil, err
	}
	return sched.NewPipeline(s, slots, func(slot *sched.Slot[[]byte, []byte]) (*graph.Graph, error) {
		g := graph.New()
		if d > 0 {
			g.Then(graph.Launch(busy, gpu.Cover(1), d))
		}
		return g.Then(graph.Host("echo", func(context.Context) error {
			slot.Out = slot.In
			return nil
		})), nil
	})
}

// throughput returns jobs a second.
func throughput(ctx context.Context, c *client, n int) (float64, error) {
	jobs := make(chan []byte, n)
	for range n {
		jobs <- make([]byte, 16)
	}
	close(jobs)
	start := time.Now()
	for r := range c.Map(ctx, jobs) {
		if r.Err != nil {
			return 0, r.Err
		}
	}
	return float64(n) / time.Since(start).Seconds(), ctx.Err()
}

func median(ctx context.Context, do func(context.Context, []byte) ([]byte, error), size, repeats int) (time.Duration, error) {
	in, times := make([]byte, size), make([]time.Duration, repeats)
	for i := range times {
		start := time.Now()
		if _, err := do(ctx, in); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[repeats/2], nil
}
