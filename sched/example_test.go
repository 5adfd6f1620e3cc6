package sched_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Add infers the edges from the memory that tasks use: the two fills run side by side, and the download
// follows both.
func Example_inferredEdges() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s := must(sched.New(p))
	x, result := must(gpu.Alloc[int32](p.Devices()[0], 4)), make([]int32, 4)

	g := graph.New().Add(
		graph.Fill(x.Slice(0, 2), 1),
		graph.Fill(x.Slice(2, 4), 2),
		graph.Download(result, x),
	)
	fmt.Println(s.Run(context.Background(), g), result)
	// Output: <nil> [1 1 2 2]
}

// Each task has a future, which tells a failure from what was skipped because of it.
func ExampleRun_Future() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s := must(sched.New(p))
	x := must(gpu.Alloc[float32](p.Devices()[0], 1024))

	fill := graph.Fill(x, 1).Watch()
	check := graph.Host("check", func(context.Context) error { return errors.New("no good") })
	reset := graph.Fill(x, 0)
	run := s.Submit(context.Background(), graph.New().Then(fill).Then(check).Then(reset))

	<-run.Future(fill).Done()
	fmt.Println(run.Future(fill).Err())
	<-run.Done()
	fmt.Println(run.Err())
	fmt.Println(errors.Is(run.Future(reset).Err(), sched.ErrSkipped))
	// Output:
	// <nil>
	// task "check": no good
	// true
}
