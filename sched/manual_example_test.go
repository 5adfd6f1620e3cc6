package sched_test

import (
	"context"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// A Go function decides before each round whether the loop goes on.
func Example_while() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s, ctx := must(sched.New(p)), context.Background()
	x, result := must(gpu.Alloc[int32](p.Devices()[0], 2)), make([]int32, 2)

	var round int32
	more := func(context.Context) (bool, error) {
		round++
		return round <= 3, nil
	}
	body := graph.New().Add(graph.FillVar(x, &round))
	g := graph.New().Add(graph.While("count", more, body), graph.Download(result, x))

	fmt.Println(s.Run(ctx, g), result)
	// Output: <nil> [3 3]
}

// A graph.GPU task enqueues work of its own on the stream that it is given.
func Example_ownWorkOnAStream() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s, ctx := must(sched.New(p)), context.Background()
	x, result := must(gpu.Alloc[int32](p.Devices()[0], 2)), make([]int32, 2)

	task := graph.GPU("library", func(_ context.Context, stream *gpu.Stream) error {
		return gpu.Fill(stream, x, 7) // or pass stream.Handle() and x.Ptr() to a CUDA library
	}).Uses(gpu.Out(x))

	fmt.Println(s.Run(ctx, graph.New().Add(task, graph.Download(result, x))), result)
	// Output: <nil> [7 7]
}
