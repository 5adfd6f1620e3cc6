package cluster_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/sched"
)

// These stand for what the program has made already.
var (
	ctx      context.Context
	nc       *nats.Conn
	pipeline *sched.Pipeline[string, []float32]
)

func ExampleServe() {
	// On each machine with a GPU. It returns once ctx has ended and its jobs are finished.
	if err := cluster.Serve(ctx, nc, "embed", pipeline); err != nil {
		log.Print(err)
	}
}

func ExampleNewClient() {
	// Anywhere else, in place of the pipeline.
	client, err := cluster.NewClient[string, []float32](ctx, nc, "embed")
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	fmt.Println(client.Do(ctx, "some text"))
}
