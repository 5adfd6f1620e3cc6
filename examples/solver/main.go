// Command solver solves Poisson's equation on a square grid by conjugate gradients, and checks the solution on the host.
//
//	solver [-size N] [-tolerance X] [-rounds N] [-source X] [-shift X] [-rewrite=false] [-trace FILE]
//
// The kernels and the graph are in internal/poisson, which the benchmark shares. If the method does not converge, the command says
// why, and its exit status is 1. To see that, try -rounds 10, -source NaN or -shift -1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/braid/braid/examples/internal/traced"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/poisson"
	"github.com/braid/braid/sched"
)

// maxDrift is how many times the tolerance the true residual may be.
const maxDrift = 2

type options struct {
	size          int
	source, shift float64
	stop          poisson.Stop
	rewrite       bool
}

func main() {
	var o options
	flag.IntVar(&o.size, "size", 128, "the grid's side, in cells")
	flag.Float64Var(&o.stop.Tolerance, "tolerance", 1e-8, "the residual to reach, relative to the source")
	flag.IntVar(&o.stop.MaxRounds, "rounds", 50_000, "the most rounds to run")
	flag.Float64Var(&o.source, "source", 1, "the right-hand side, which is the same in each cell")
	flag.Float64Var(&o.shift, "shift", 0, "a number to add to the matrix's diagonal")
	flag.BoolVar(&o.rewrite, "rewrite", true, "let Braid fuse the kernels and run the loop on the device")
	trace := flag.String("trace", "", traced.Usage)
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "solver: unexpected argument %q: there are only flags, as in -size 256 -rewrite=false\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the program
	if err := traced.Run(ctx, *trace, func(ctx context.Context) error { return run(ctx, gpu.Auto(), o, os.Stdout) }); err != nil {
		fmt.Fprintln(os.Stderr, "solver:", err)
		os.Exit(1)
	}
}

func (o options) check() error {
	switch {
	case o.size < 1 || o.size > poisson.MaxSide:
		return fmt.Errorf("-size goes from 1 to %d, and is %d", poisson.MaxSide, o.size)
	case !(o.stop.Tolerance > 0 && o.stop.Tolerance < 1):
		return fmt.Errorf("-tolerance must be above 0 and below 1, and is %g", o.stop.Tolerance)
	case o.stop.MaxRounds < 1:
		return fmt.Errorf("-rounds must be at least 1, and is %d", o.stop.MaxRounds)
	}
	return nil
}

func run(ctx context.Context, backend gpu.Backend, o options, out io.Writer) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	p, err := gpu.Open(backend)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	s, err := sched.New(p, sched.Rewrite(o.rewrite))
	if err != nil {
		return err
	}
	problem := poisson.Uniform(o.size, o.source)
	problem.Shift = o.shift
	solver, err := poisson.New(ctx, s, p.Devices()[0], problem, o.stop)
	if err != nil {
		return err
	}
	defer solver.Close()
	if err := s.Prepare(ctx, solver.Graph); err != nil {
		return err
	}

	start := time.Now()
	if err := s.Run(ctx, solver.Graph); err != nil {
		return err
	}
	took := time.Since(start)
	x, status, err := solver.Result(ctx)
	if err != nil {
		return err
	}
	residual := problem.Residual(x)
	if !(residual <= maxDrift*o.stop.Tolerance) {
		return fmt.Errorf("the true residual is %.3g after %d rounds: rounding keeps it above %g, so raise -tolerance", residual, status.Rounds, o.stop.Tolerance)
	}
	fmt.Fprintf(out, "Solved a grid of %d by %[1]d on %v in %d rounds. The true residual is %.3g.\n", o.size, p.Devices()[0], status.Rounds, residual)
	fmt.Fprintf(out, "It took %v, or %.1f µs a round, and %d tasks ran fused.\n",
		took.Round(time.Microsecond), took.Seconds()*1e6/float64(max(status.Rounds, 1)), s.Stats().Fused)
	return nil
}
