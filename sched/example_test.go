package sched_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// After Prepare, even a graph's first run is replayed. The plan says why the last segment is not.
func ExampleScheduler_Prepare() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s := must(sched.New(p))
	x, y := must(gpu.Alloc[float32](p.Devices()[0], 1024)), must(gpu.Alloc[float32](p.Devices()[0], 1024))
	g := graph.New().
		Then(graph.Fill(x, 1)).
		Then(graph.Copy(y, x)).
		Then(graph.Host("pause", func(context.Context) error { return nil })).
		Then(graph.GPU("library", func(context.Context, *gpu.Stream) error { return nil }))

	err := s.Prepare(context.Background(), g)
	plan := must(s.Plan(g))
	for _, segment := range plan.Segments() {
		fmt.Printf("%v %v %q\n", segment.Tasks, segment.Replayed, segment.Reason)
	}
	fmt.Println(err, s.Run(context.Background(), g), s.Stats().Replays)
	// Output:
	// [fill copy] true ""
	// [library] false "task \"library\" is a GPU closure that is not marked Replayable"
	// <nil> <nil> 1
}

// A batcher in front of a pipeline turns single requests into batches for the GPU.
func ExampleNewPipeline() {
	const slots, size = 2, 32
	square := &gpu.Kernel{
		Name:   "square",
		Source: `extern "C" __global__ void square(float* x) { x[threadIdx.x] *= x[threadIdx.x]; }`,
		Sim: func(x []float32) {
			for i := range x {
				x[i] *= x[i]
			}
		},
	}
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()

	pipeline := must(sched.NewPipeline(must(sched.New(p)), slots, func(slot *sched.Slot[[]float32, []float32]) (*graph.Graph, error) {
		x, err := gpu.Alloc[float32](p.Devices()[slot.Index%p.NumDevices()], size)
		if err != nil {
			return nil, err
		}
		slot.Cleanup(x.Free)
		values := make([]float32, size)
		return graph.New().
			Then(graph.Host("load", func(context.Context) error {
				copy(values, slot.In)
				return nil
			})).
			Then(graph.Upload(x, values)).
			Then(graph.Launch(square, gpu.Dims{Grid: [3]int{1}, Block: [3]int{size}}, x)).
			Then(graph.Download(values, x)).
			Then(graph.Host("store", func(context.Context) error {
				slot.Out = slices.Clone(values[:len(slot.In)]) // the next item overwrites values
				return nil
			})), nil
	}))
	batcher := sched.NewBatcher(pipeline.Do, sched.BatchConfig{MaxSize: size, InFlight: slots})
	defer batcher.Close()

	fmt.Println(batcher.Do(context.Background(), 12))
	// Output: 144 <nil>
}

// Late chooses a task's lengths on each run, and scratch memory is as large as that run needs.
func Example_late() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s := must(sched.New(p))

	var in, out []int32
	scratch := graph.NewScratch[int32](p.Devices()[0])
	g := graph.New().Add(
		graph.Late("upload", func(ctx context.Context) (*graph.Task, error) {
			x, err := scratch.Alloc(ctx, len(in))
			return graph.Upload(x, in), err
		}).Uses(gpu.Out(scratch)),
		graph.Late("download", func(ctx context.Context) (*graph.Task, error) {
			x, err := scratch.Buffer(ctx)
			out = make([]int32, x.Len())
			return graph.Download(out, x), err
		}).Uses(gpu.In(scratch)),
	)
	for _, in = range [][]int32{{1}, {2, 3, 4}} {
		err := s.Run(context.Background(), g)
		fmt.Println(out, err)
	}
	// Output:
	// [1] <nil>
	// [2 3 4] <nil>
}

// A trace says when each task ran, and which of them the run had to wait for.
func ExampleWithTrace() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	s, x := must(sched.New(p)), must(gpu.Alloc[float32](p.Devices()[0], 1024))
	g := graph.New().Then(graph.Fill(x, 1)).Then(graph.Download(make([]float32, 1024), x))

	var trace sched.Trace
	err := s.Run(sched.WithTrace(context.Background(), &trace), g)
	run := trace.Runs()[0]
	for _, i := range run.CriticalPath {
		fmt.Println(run.Tasks[i].Task, "on device", run.Tasks[i].Device)
	}
	fmt.Println(err)
	// Output:
	// fill on device 0
	// download on device 0
	// <nil>
}

// Each request counts down from its own number, and all share the steps.
func ExampleNewContinuousBatcher() {
	batcher := sched.NewContinuousBatcher(func(_ context.Context, batch []*sched.Sequence[int, int]) error {
		for _, s := range batch { // a real step runs one graph for the whole batch
			if s.Emit(s.In - s.Steps()); s.Steps() == s.In {
				s.Finish(nil)
			}
		}
		return nil
	}, sched.ContinuousConfig{Slots: 32})
	defer batcher.Close()

	response := must(batcher.Submit(context.Background(), 2))
	for n := range response.C() {
		fmt.Print(n, " ")
	}
	fmt.Println(response.Err())
	// Output: 2 1 0 <nil>
}
