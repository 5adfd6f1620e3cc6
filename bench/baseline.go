//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed cuda
var sources embed.FS

// build compiles the kernels and the C++ program into dir. TASKFLOW names the folder that holds taskflow/taskflow.hpp.
func build(ctx context.Context, dir, arch string) error {
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, "cuda")), os.CopyFS(dir, sources)); err != nil {
		return err
	}
	program := []string{"-O3", "-std=c++20", "-arch=" + arch, "-o", "baseline", "cuda/baseline.cc", "-lcuda", "-Xcompiler=-static-libstdc++"}
	if include := os.Getenv("TASKFLOW"); include != "" {
		include, err := filepath.Abs(include)
		if err != nil {
			return err
		}
		program = append(program, "-DTASKFLOW", "-I", include, "--extended-lambda", "cuda/taskflow.cu")
	}
	for _, args := range [][]string{{"-cubin", "-arch=" + arch, "-o", "kernels.cubin", "cuda/kernels.cu"}, program} {
		nvcc := exec.CommandContext(ctx, cmp.Or(os.Getenv("NVCC"), "nvcc"), args...)
		nvcc.Dir = dir
		if out, err := nvcc.CombinedOutput(); err != nil {
			return fmt.Errorf("building the baseline: %w\n%s", err, out)
		}
	}
	return nil
}

// baseline is the C++ program. It stays alive, and idle, while Braid takes its turn.
type baseline struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// startBaseline starts what build has left in dir.
func startBaseline(ctx context.Context, dir string) (*baseline, error) {
	b := &baseline{cmd: exec.CommandContext(ctx, "./baseline", "kernels.cubin")}
	b.cmd.Dir, b.cmd.Stderr = dir, os.Stderr
	in, err1 := b.cmd.StdinPipe()
	out, err2 := b.cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	b.in, b.out = in, bufio.NewReader(out)
	return b, b.cmd.Start()
}

func (b *baseline) close() error { return errors.Join(b.in.Close(), b.cmd.Wait()) }

func (b *baseline) ask(command string) ([]string, error) {
	if _, err := fmt.Fprintln(b.in, command); err != nil {
		return nil, fmt.Errorf("the baseline has stopped: %w", err)
	}
	line, err := b.out.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("the baseline has stopped: %w", err)
	}
	return strings.Fields(line), nil
}

func (b *baseline) expectOK(command string) error {
	answer, err := b.ask(command)
	if err == nil && (len(answer) != 1 || answer[0] != "ok") {
		return fmt.Errorf("the baseline answered %q to %.20q", answer, command)
	}
	return err
}

func (b *baseline) durations(command string, n int64) ([]time.Duration, error) {
	answer, err := b.ask(fmt.Sprint(command, " ", n))
	if err != nil {
		return nil, err
	}
	times := make([]time.Duration, len(answer))
	for i, field := range answer {
		ns, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, err
		}
		times[i] = time.Duration(ns)
	}
	return times, nil
}

func (b *baseline) load(s shape) error {
	var text strings.Builder
	fmt.Fprint(&text, "shape ", len(s))
	for _, t := range s {
		fmt.Fprint(&text, " ", t.lane, " ", int64(t.takes), " ", len(t.preds))
		for _, p := range t.preds {
			fmt.Fprint(&text, " ", p)
		}
	}
	return b.expectOK(text.String())
}
