//go:build linux

package main

import (
	"bufio"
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

	"github.com/braid/braid/gpu"
)

//go:embed cuda
var sources embed.FS

// baseline is the C++ program. It stays alive, and idle, while Braid takes its turn.
type baseline struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
	dir string
}

// startBaseline builds the kernels and the C++ program, and starts it.
func startBaseline(ctx context.Context, props gpu.Properties) (b *baseline, cubin []byte, err error) {
	dir, err := os.MkdirTemp("", "braid-bench")
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, nil, err
	}
	for _, args := range [][]string{
		{"-cubin", fmt.Sprintf("-arch=sm_%d%d", props.Major, props.Minor), "-o", "kernels.cubin", "cuda/kernels.cu"},
		{"-O3", "-std=c++17", "-cudart=none", "-o", "baseline", "cuda/baseline.cc", "-lcuda"},
	} {
		nvcc := exec.CommandContext(ctx, "nvcc", args...)
		nvcc.Dir = dir
		if out, err := nvcc.CombinedOutput(); err != nil {
			return nil, nil, fmt.Errorf("building the baseline: %w\n%s", err, out)
		}
	}
	if cubin, err = os.ReadFile(filepath.Join(dir, "kernels.cubin")); err != nil {
		return nil, nil, err
	}

	b = &baseline{cmd: exec.CommandContext(ctx, "./baseline", "kernels.cubin"), dir: dir}
	b.cmd.Dir, b.cmd.Stderr = dir, os.Stderr
	in, err1 := b.cmd.StdinPipe()
	out, err2 := b.cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return nil, nil, err
	}
	b.in, b.out = in, bufio.NewReader(out)
	return b, cubin, b.cmd.Start()
}

func (b *baseline) close() error { return errors.Join(b.in.Close(), b.cmd.Wait(), os.RemoveAll(b.dir)) }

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
		fmt.Fprint(&text, " ", t.lane, " ", len(t.preds))
		for _, p := range t.preds {
			fmt.Fprint(&text, " ", p)
		}
	}
	return b.expectOK(text.String())
}
