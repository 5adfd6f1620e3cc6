// Package simtest checks that the Go function which the simulator calls for a kernel gives the same results as the code that a GPU
// runs. It needs no GPU, since it interprets that code.
//
//	err := simtest.Compare(t.Context(), roots, gpu.Cover(len(x)),
//		int32(len(x)), simtest.In(x), simtest.Out[float32](len(x)))
//
// The error describes the first element that differs.
package simtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// Compare launches a kernel twice on the same arguments: its Sim on the simulator, and its code on the interpreter, or
// with BRAID_BACKEND=cuda on a GPU. It returns the error of either launch, or else one that describes the first
// element in which their buffers differ. A kernel that is written in Go is compared with what braidc made of it.
//
// The arguments are those of a launch, with [In], [Out] or [InOut] in the place of each buffer. The slices that they were
// given are not changed. Numbers must match bit for bit, unless [Buffer.Within] says otherwise, but all NaNs are equal.
func Compare(ctx context.Context, k *gpu.Kernel, dims gpu.Dims, args ...any) error {
	switch {
	case k == nil:
		return errors.New("simtest.Compare: the kernel is nil")
	case k.Sim == nil || k.Source == "" && len(k.Image) == 0:
		return fmt.Errorf("simtest.Compare: kernel %q needs both a Sim, and a Source or an Image", k.Name)
	}
	for i, arg := range args {
		_, onDevice := arg.(gpu.Access)
		if b, ok := arg.(Buffer); ok && b.upload == nil || onDevice || reflect.ValueOf(arg).Kind() == reflect.Slice {
			return fmt.Errorf("simtest.Compare: argument %d is of type %T: make each buffer with simtest.In, Out or InOut", i+1, arg)
		}
	}
	var backend gpu.Backend = sim.New(sim.Interpret(true))
	if os.Getenv("BRAID_BACKEND") == "cuda" {
		backend = cudart.New()
	}
	want, err := launch(ctx, sim.New(), k, dims, args)
	if err != nil {
		return fmt.Errorf("running the Sim: %w", err)
	}
	got, err := launch(ctx, backend, k, dims, args)
	if err != nil {
		return fmt.Errorf("running the code: %w", err)
	}
	for i, arg := range args {
		if b, ok := arg.(Buffer); ok {
			if difference := b.tolerance.firstDifference(want[i], got[i]); difference != "" {
				return fmt.Errorf("kernel %q: argument %d %s", k.Name, i+1, difference)
			}
		}
	}
	return nil
}

// launch returns, by argument, a slice of what each buffer holds afterwards.
func launch(ctx context.Context, backend gpu.Backend, k *gpu.Kernel, dims gpu.Dims, args []any) (results []reflect.Value, err error) {
	p, err := gpu.Open(backend)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	s, err := sched.New(p)
	if err != nil {
		return nil, err
	}
	g, passed := graph.New(), make([]any, len(args))
	var downloads []graph.Step
	results = make([]reflect.Value, len(args))
	for i, arg := range args {
		b, ok := arg.(Buffer)
		if passed[i] = arg; !ok {
			continue
		}
		on, err := b.upload(p.Devices()[0], g)
		if err != nil {
			return nil, fmt.Errorf("argument %d: %w", i+1, err)
		}
		passed[i], results[i], downloads = on.access, on.result, append(downloads, on.download)
	}
	// Inferred edges would let an input's download run beside a kernel that wrongly writes it.
	return results, s.Run(ctx, graph.New().Then(g.Add(graph.Launch(k, dims, passed...))).Then(downloads...))
}
