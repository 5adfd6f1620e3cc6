package main

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/braid/braid/cluster"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

const (
	width = 4
	slots = 3
)

type job struct {
	Add float32
	To  [width]float32
}

// add adds the value after the first n to each of them.
var add = &gpu.Kernel{Name: "add", Source: `extern "C" __global__ void add(int n, float* x) {
	if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) x[i] += x[n];
}`, Sim: func(n int32, x []float32) {
	for i := range n {
		x[i] += x[n]
	}
}}

// work is one worker. Only its last line knows that there are other machines.
func work(ctx context.Context, nc *nats.Conn) (err error) {
	p, err := gpu.Open(gpu.Auto())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	s, err := sched.New(p)
	if err != nil {
		return err
	}
	pipeline, err := sched.NewPipeline(s, slots, func(slot *sched.Slot[job, []float32]) (*graph.Graph, error) {
		x, err := gpu.Alloc[float32](p.Devices()[slot.Index%len(p.Devices())], width+1)
		if err != nil {
			return nil, err
		}
		slot.Cleanup(x.Free)
		host := make([]float32, width+1)
		return graph.New().
			Then(graph.Host("read", func(context.Context) error {
				copy(host, slot.In.To[:])
				host[width] = slot.In.Add
				return nil
			})).
			Then(graph.Upload(x, host)).
			Then(graph.Launch(add, gpu.Cover(width), int32(width), x)).
			Then(graph.Download(host, x)).
			Then(graph.Host("write", func(context.Context) error {
				slot.Out = slices.Clone(host[:width])
				return nil
			})), nil
	})
	if err != nil {
		return err
	}
	return cluster.Serve(ctx, nc, name, pipeline)
}
