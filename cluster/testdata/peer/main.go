// Command peer checks that two versions of package cluster work together. scripts/compat builds it with each.
//
// With the path of the other build as its argument, it starts a server and a client, and that build as their worker.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/cluster/internal/embedded"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if url := os.Getenv("PEER_URL"); url != "" {
		log.Fatal(work(ctx, url))
	}
	if err := call(ctx, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func work(ctx context.Context, url string) error {
	s := must(sched.New(must(gpu.Open(sim.New()))))
	pipeline := must(sched.NewPipeline(s, 2, func(slot *sched.Slot[[]byte, []byte]) (*graph.Graph, error) {
		return graph.Group(graph.Host("upper", func(context.Context) error {
			if slot.Out = bytes.ToUpper(slot.In); len(slot.In) == 0 {
				return gpu.ErrOutOfMemory
			}
			return nil
		})), nil
	}))
	return cluster.Serve(ctx, must(nats.Connect(url)), "peer", pipeline)
}

func call(ctx context.Context, other string) error {
	dir := must(os.MkdirTemp("", "peer"))
	defer os.RemoveAll(dir)
	s := must(embedded.Start(dir, func(o *server.Options) { o.MaxPayload = 4 << 20 }))
	defer s.Stop()
	worker := exec.CommandContext(ctx, other)
	worker.Env, worker.Stderr = append(os.Environ(), "PEER_URL="+s.ClientURL()), os.Stderr
	if err := worker.Start(); err != nil {
		return err
	}
	defer worker.Process.Kill()

	client := must(cluster.NewClient[[]byte, []byte](ctx, must(nats.Connect(s.ClientURL())), "peer"))
	defer client.Close()
	for _, size := range []int{1, 1 << 20, 3 << 20, 9 << 20} { // in a message, in one only for some versions, and in an object
		in := bytes.Repeat([]byte("abc"), size)[:size]
		if out, err := client.Do(ctx, in); err != nil || !bytes.Equal(out, bytes.ToUpper(in)) {
			return fmt.Errorf("%d bytes gave %d, and the error %v", size, len(out), err)
		}
	}
	if _, err := client.Do(ctx, nil); !errors.Is(err, gpu.ErrOutOfMemory) {
		return fmt.Errorf("a task's error arrived as %v", err)
	}
	return nil
}
