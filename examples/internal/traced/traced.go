// Package traced gives the examples their flag -trace.
package traced

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/braid/braid/sched"
)

// Usage describes the flag.
const Usage = "write a trace to this `file`, for Perfetto"

// Run calls fn. If path is not empty, fn's context traces its runs, and they are written there even if fn fails.
func Run(ctx context.Context, path string, fn func(context.Context) error) error {
	return run(ctx, path, new(sched.Trace), fn)
}

// RunReplayed is Run with a trace that lets runs be replayed.
func RunReplayed(ctx context.Context, path string, fn func(context.Context) error) error {
	return run(ctx, path, &sched.Trace{KeepReplay: true}, fn)
}

func run(ctx context.Context, path string, trace *sched.Trace, fn func(context.Context) error) error {
	if path == "" {
		return fn(ctx)
	}
	file, err := os.Create(path) // now, so that a bad path costs no work
	if err != nil {
		return err
	}
	err = fn(sched.WithTrace(ctx, trace))
	if n := trace.Dropped(); n > 0 {
		fmt.Fprintf(os.Stderr, "The trace is full, and lacks %d runs.\n", n)
	}
	return errors.Join(err, trace.WriteJSON(file), file.Close())
}
