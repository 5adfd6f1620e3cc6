// Command cholesky factorises a symmetric, positive definite matrix in float64, tile by tile, with every edge inferred.
//
//	cholesky [-n ROWS] [-tile ROWS] [-runs N] [-trace FILE]
//
// It checks each result by its residual on the host, and times the tasks as Braid runs them, the same tasks on one
// stream, and cuSOLVER where that is installed. n is at most 46,340, in at most 128 tiles a side.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/braid/braid/examples/internal/traced"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

const (
	maxRows  = 46_340 // whose square cuSOLVER can still count
	maxTiles = 128
	maxRuns  = 1000
	// warmUps is enough runs for a graph with cuBLAS tasks to be replayed.
	warmUps = 8
)

type options struct {
	n, tile, runs int
	traced        bool
}

func main() {
	var o options
	flag.IntVar(&o.n, "n", 0, "rows of the matrix (default 16384, or 512 on the simulator)")
	flag.IntVar(&o.tile, "tile", 0, "rows of a tile (default a sixteenth of the matrix, and from 128 to 1024)")
	flag.IntVar(&o.runs, "runs", 9, "timed runs of each kind")
	trace := flag.String("trace", "", traced.Usage+": one more run of the tiles")
	flag.Parse()
	err := fmt.Errorf("unexpected argument %q", flag.Arg(0))
	if flag.NArg() == 0 {
		err = traced.Run(context.Background(), *trace, func(ctx context.Context) error {
			o.traced = *trace != ""
			return run(ctx, gpu.Auto(), o, os.Stdout)
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cholesky:", err)
		os.Exit(1)
	}
}

func (o *options) complete(simulated bool) error {
	if o.n == 0 {
		if o.n = 16_384; simulated {
			o.n = 512
		}
	}
	if o.tile == 0 {
		o.tile = min(max(o.n/16, 128), 1024)
	}
	switch {
	case o.n < 1 || o.n > maxRows:
		return fmt.Errorf("-n is from 1 to %d, not %d", maxRows, o.n)
	case o.tile < (o.n+maxTiles-1)/maxTiles:
		return fmt.Errorf("-tile is at least %d for %d rows, not %d", (o.n+maxTiles-1)/maxTiles, o.n, o.tile)
	case o.runs < 1 || o.runs > maxRuns:
		return fmt.Errorf("-runs is from 1 to %d, not %d", maxRuns, o.runs)
	}
	o.tile = min(o.tile, o.n)
	return nil
}

// method is one way to factorise.
type method struct {
	name    string
	options []sched.Option
	size    int                    // of its storage
	index   func(row, col int) int // into that
	graph   func(a *gpu.Buffer[float64], failed *gpu.Buffer[uint32]) *graph.Graph
}

func run(ctx context.Context, backend gpu.Backend, o options, out io.Writer) (err error) {
	p, err := gpu.Open(backend)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	d := p.Devices()[0]
	if err := o.complete(d.Simulated()); err != nil {
		return err
	}
	t := tiling{o.n, o.tile}
	methods := []method{
		{"tiles", nil, t.size(), t.index, t.factorise},
		{"tiles, not replayed", []sched.Option{sched.Replay(false)}, t.size(), t.index, t.factorise},
		{"tiles, on one stream", []sched.Option{sched.Replay(false), sched.Streams(1)}, t.size(), t.index, t.factorise},
	}
	fmt.Fprintf(out, "%d rows in tiles of %d, on %v\n", o.n, o.tile, d)
	if !d.Simulated() {
		if solver, err := loadCusolver(); err != nil {
			fmt.Fprintln(out, "Leaving cuSOLVER out:", err)
		} else {
			methods = append(methods, method{"cuSOLVER", nil, o.n * o.n, func(row, col int) int { return col*o.n + row },
				func(a *gpu.Buffer[float64], failed *gpu.Buffer[uint32]) *graph.Graph {
					return solver.factorise(o.n, a, failed)
				}})
		}
	}
	for i, m := range methods {
		values := make([]float64, m.size)
		problem(o.n).sweep(func(row, col int, _ []float64) { values[m.index(row, col)] = problem(o.n).at(row, col) })
		took, err := m.measure(ctx, p, values, o.runs, o.traced && i == 0)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		residual := problem(o.n).residual(func(row, col int) float64 { return values[m.index(row, col)] })
		flops := float64(o.n) * float64(o.n) * float64(o.n) / 3
		fmt.Fprintf(out, "%-21s %8.2f ms %7.3f TFLOP/s   residual %.1e\n", m.name, took.Seconds()*1e3, flops/took.Seconds()/1e12, residual)
		if !(residual < 1e-12) {
			return fmt.Errorf("%s: the residual is too large", m.name)
		}
	}
	return nil
}

// measure replaces values by their factor, and returns the median time that takes on the device. Since tracing slows a
// run, the context's trace gets only an extra one, if asked.
func (m method) measure(tracing context.Context, p *gpu.Platform, values []float64, runs int, trace bool) (_ time.Duration, err error) {
	ctx, d := sched.WithTrace(tracing, nil), p.Devices()[0]
	s, err1 := sched.New(p, m.options...)
	original, err2 := gpu.Alloc[float64](d, m.size)
	a, err3 := gpu.Alloc[float64](d, m.size)
	failed, err4 := gpu.Alloc[uint32](d, 1)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close(), original.Free(), a.Free(), failed.Free()) }()
	if err := s.Run(ctx, graph.Group(graph.Upload(original, values), graph.Fill(failed, 0))); err != nil {
		return 0, err
	}

	reset, factorise := graph.Group(graph.Copy(a, original)), m.graph(a, failed)
	var times []time.Duration
	for range warmUps + runs {
		if err := s.Run(ctx, reset); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := s.Run(ctx, factorise); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	if trace {
		if err := errors.Join(s.Run(ctx, reset), s.Run(tracing, factorise)); err != nil {
			return 0, err
		}
	}
	var status [1]uint32
	if err := s.Run(ctx, graph.Group(graph.Download(values, a), graph.Download(status[:], failed))); err != nil {
		return 0, err
	}
	if status[0] != 0 {
		return 0, errors.New("the matrix is not positive definite")
	}
	return slices.Sorted(slices.Values(times[warmUps:]))[runs/2], nil
}
