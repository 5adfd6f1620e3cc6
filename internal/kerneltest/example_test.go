package kerneltest

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Example has the code of docs/go-kernels.md.
func Example() {
	p, ctx := must(gpu.Open(sim.New())), context.Background()
	defer p.Close()
	d, s, result := p.Devices()[0], must(sched.New(p)), make([]uint32, 1)
	x, total, stream := must(gpu.Alloc[uint32](d, 8)), must(gpu.Alloc[uint32](d, 1)), must(d.NewStream())

	g := graph.New().Add(
		graph.Fill(x, 2),
		incrementTask(graph.Over(x), x),
		sumOfTask(graph.Over(x), x, total),
		graph.Download(result, total),
	)
	fmt.Println(s.Run(ctx, g), result)

	err := errors.Join(p.Preload(incrementKernel), stream.Launch(incrementKernel, gpu.Indices(9), x), stream.Synchronize(ctx))
	fmt.Println(err)
	// Output:
	// <nil> [24]
	// kernel "increment": panic: runtime error: index out of range [8] with length 8 (kernels.go:13)
}

// One graph serves inputs of any length, with a factor that changes too.
func Example_varying() {
	p, _ := gpu.Open(gpu.Auto())
	defer p.Close()
	s, _ := sched.New(p)
	ctx, d := context.Background(), p.Devices()[0]

	var in, out []float32
	var factor float32
	x := graph.NewScratch[float32](d)
	g := graph.New().Add(
		graph.UploadVar(x, &in),
		scaleTask(graph.Over(x), 0, x).Bind("by", &factor),
		graph.DownloadVar(&out, x),
	)
	in, factor = []float32{1, 2, 3}, 10
	err := s.Run(ctx, g)
	fmt.Println(err, out)

	in, factor = []float32{4}, -1
	err = s.Run(ctx, g)
	fmt.Println(err, out)
	// Output:
	// <nil> [10 20 30]
	// <nil> [-4]
}
