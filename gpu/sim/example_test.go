package sim_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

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

var double = &gpu.Kernel{Name: "double", Sim: func(x []float32) {
	for i := range x {
		x[i] *= 2
	}
}}

// A test fails one call to see how its program copes, and checks at the end that nothing has leaked.
func ExampleIntercept() {
	failed := false
	backend := sim.New(sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuLaunchKernel" && !failed {
			failed = true
			return gpu.ErrOutOfMemory
		}
		return nil
	}))
	p := must(gpu.Open(backend))
	s, x := must(sched.New(p)), must(gpu.Alloc[float32](p.Devices()[0], 4))
	g := graph.New().Then(graph.Fill(x, 1)).Then(graph.Launch(double, gpu.Cover(4), x))

	fmt.Println(errors.Is(s.Run(context.Background(), g), gpu.ErrOutOfMemory))
	fmt.Println(s.Run(context.Background(), g))
	fmt.Println(p.Close(), backend.Live() == sim.Handles{})
	// Output:
	// true
	// <nil>
	// <nil> true
}

// A fault is for good, as on a real device.
func ExampleBackend_Fault() {
	backend := sim.New()
	p := must(gpu.Open(backend))
	defer p.Close()
	s, x := must(sched.New(p)), must(gpu.Alloc[float32](p.Devices()[0], 4))

	fmt.Println(backend.Fault(0))
	fmt.Println(errors.Is(s.Run(context.Background(), graph.Group(graph.Fill(x, 1))), gpu.ErrDeviceLost))
	// Output:
	// <nil>
	// true
}

// On a GPU a wrong declaration is a race that may never show. The simulator names the task.
func ExampleAudit() {
	p := must(gpu.Open(sim.New()))
	defer p.Close()
	s, x := must(sched.New(p)), must(gpu.Alloc[float32](p.Devices()[0], 4))

	g := graph.New().Then(graph.Fill(x, 1)).Then(graph.Launch(double, gpu.Cover(4), gpu.In(x)).Named("scale"))
	fmt.Println(s.Run(context.Background(), g))
	// Output: task "scale": kernel "double" changed its argument 1, which is declared as In: declare it as Out or InOut
}

// In a bubble, a kernel that sleeps takes virtual time and nothing else does, so overlap can be asserted exactly.
func TestSlotsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := must(gpu.Open(sim.New(sim.Seed(7))))
		defer p.Close()
		work := &gpu.Kernel{Name: "work", Sim: func() { time.Sleep(time.Second) }}
		pipeline := must(sched.NewPipeline(must(sched.New(p)), 3, func(*sched.Slot[int, int]) (*graph.Graph, error) {
			return graph.Group(graph.Launch(work, gpu.Cover(1))), nil
		}))
		items := make(chan int, 6)
		for i := range 6 {
			items <- i
		}
		close(items)

		start := time.Now()
		for result := range pipeline.Map(t.Context(), items) {
			require.NoError(t, result.Err)
		}
		require.Equal(t, 2*time.Second, time.Since(start))
	})
}
