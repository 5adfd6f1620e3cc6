//go:build linux

// Command bench times Braid beside hand-written CUDA C++, on the same graphs and kernels, checks the results
// of both, and prints the ratios. It needs a GPU, and nvcc to build the C++.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
)

func main() {
	only := flag.String("run", "", "run only the rows that match this regular expression")
	rounds := flag.Int("rounds", 9, "how often the two sides take turns at each row")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	if err := run(context.Background(), *only, *rounds, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// session is what the rows share.
type session struct {
	platform         *gpu.Platform
	device           *gpu.Device
	task, spin, bump *gpu.Kernel
	baseline         *baseline
	rounds           int
}

func run(ctx context.Context, only string, rounds int, profile string) (err error) {
	filter, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	p, err := gpu.Open(cudart.New())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	props, err := p.Devices()[0].Properties()
	if err != nil {
		return err
	}
	base, cubin, err := startBaseline(ctx, props)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, base.close()) }()

	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	s := &session{
		platform: p, device: p.Devices()[0], baseline: base, rounds: rounds,
		task: &gpu.Kernel{Name: "task", Image: cubin}, spin: &gpu.Kernel{Name: "spin", Image: cubin},
		bump: &gpu.Kernel{Name: "bump", Image: cubin},
	}
	fmt.Printf("%s, %d cores, %s\n\n", props.Name, runtime.NumCPU(), runtime.Version())
	fmt.Println("| work | C++ baseline | C++ | Braid | ratio | target |\n|---|---|---|---|---|---|")
	for _, r := range rows() {
		if !filter.MatchString(r.name) {
			continue
		}
		cells, err := r.measure(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Printf("| %s | %s |\n", r.name, cells)
	}
	return nil
}
