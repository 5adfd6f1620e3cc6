package graph

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
)

// Var stands for the Go variable *v. As an argument of [Launch], it is the value that the variable has in each run.
//
// A task reads the variables that it follows once the host tasks and downloads that it comes after have ended. Set them before
// Submit or in such a task, and leave them alone until the task that follows them has ended. In a graph that [Graph.Add] orders,
// a host task declares that it sets one with Uses(gpu.Out(graph.Var(&v))). For a slice variable, that stands for its elements
// too: declaring only gpu.Mem of the slice does not order a task against [UploadVar] or [DownloadVar].
func Var[T any](v *T) gpu.Access { return core.VariableAt(reflect.ValueOf(v)) }

// Len returns an argument for [Launch] that is the size of r in each run, as a T. If that is too large for a T, the task fails.
func Len[T int32 | uint32 | int64 | uint64](r Range) any {
	return dag.Length{Of: dag.Range(r), Type: reflect.TypeFor[T]()}
}

func reads(a gpu.Access) core.Use { return core.UseOf(a).As(driver.In) }

func writes(a gpu.Access) core.Use { return core.UseOf(a).As(driver.Out) }

func newVarying(name string, fn func(context.Context) (*Task, error), uses ...core.Use) *Task {
	return (*Task)(dag.NewVarying(name, func(ctx context.Context) (*dag.Task, error) {
		t, err := fn(ctx)
		return (*dag.Task)(t), err
	}, uses...))
}

func current[T any](ctx context.Context, a gpu.Array[T]) (*gpu.Buffer[T], error) {
	b, err := core.Current[T](ctx, a)
	return (*gpu.Buffer[T])(b), err
}

func destination[T any](ctx context.Context, a gpu.Array[T], n int) (*gpu.Buffer[T], error) {
	b, err := core.Destination[T](ctx, a, n)
	return (*gpu.Buffer[T])(b), err
}

// UploadVar is [Upload] for the slice that *src is in each run. Scratch memory gets that slice's length. A buffer must be at least
// as long, and its other elements stay as they are. [Var] says when the variable is read.
func UploadVar[T any](dst gpu.Array[T], src *[]T) *Task {
	return newVarying("upload", func(ctx context.Context) (*Task, error) {
		b, err := destination(ctx, dst, len(*src))
		return Upload(b, *src), err
	}, writes(dst), reads(Var(src)))
}

// DownloadVar is [Download] for a source of any length, which it gives to *dst in each run. It reuses that slice's memory if there
// is enough, so to keep one run's result, set *dst to nil before the next.
func DownloadVar[T any](dst *[]T, src gpu.Array[T]) *Task {
	return newVarying("download", func(ctx context.Context) (*Task, error) {
		b, err := current(ctx, src)
		if err != nil {
			return nil, err
		}
		*dst = slices.Grow((*dst)[:0], b.Len())[:b.Len()]
		return Download(*dst, b), nil
	}, reads(src), writes(Var(dst)))
}

// CopyVar is [Copy] for a source of any length. It treats dst as [UploadVar] does.
func CopyVar[T any](dst, src gpu.Array[T]) *Task {
	return newVarying("copy", func(ctx context.Context) (*Task, error) {
		from, err := current(ctx, src)
		if err != nil {
			return nil, err
		}
		to, err := destination(ctx, dst, from.Len())
		return Copy(to, from), err
	}, writes(dst), reads(src))
}

// FillVar is [Fill] for the value that *v has in each run. Scratch memory has its length from an earlier task, or from [Task.Size].
func FillVar[T any](dst gpu.Array[T], v *T) *Task {
	return newVarying("fill", func(ctx context.Context) (*Task, error) {
		b, err := current(ctx, dst)
		return Fill(b, *v), err
	}, writes(dst), reads(Var(v)))
}

// NVar is [N] for the value that *n has in each run. [Var] says when that is read.
func NVar[T int | int32 | int64](n *T) Range {
	if n == nil {
		return Range(dag.InvalidRange(errors.New("the argument of NVar is nil")))
	}
	return Range(dag.VaryingRange(func(context.Context) dag.Range { return dag.NewRange(int(*n), 1) }, reads(Var(n))))
}

// N2Var is [N2] for the values that *width and *height have in each run.
func N2Var[T int | int32 | int64](width, height *T) Range2 {
	if width == nil || height == nil {
		return Range2(dag.InvalidRange(errors.New("an argument of N2Var is nil")))
	}
	return Range2(dag.VaryingRange(func(context.Context) dag.Range { return dag.NewRange(int(*width), int(*height)) }, reads(Var(width)), reads(Var(height))))
}

func (t *Task) vary(method string, fn func(*dag.Spec) error) *Task {
	return t.change(method, func(s *dag.Spec) {
		if err := fn(s); err != nil {
			s.Fail(fmt.Errorf("%s: %w", method, err))
		}
	})
}

// Bind makes a Go kernel's parameter follow a variable, in place of the value that the task was made with. param is its name, and
// pointer points to a variable of exactly its type. [Var] says when that is read.
func (t *Task) Bind(param string, pointer any) *Task {
	return t.vary(fmt.Sprintf("Bind(%q)", param), func(s *dag.Spec) error { return s.Bind(param, pointer) })
}

// Size gives scratch memory, which the task writes, one element for each index of r before the task runs. What it held is lost.
// Without Size it keeps the length that an earlier task gave it, except that the result of a reduction needs none.
func (t *Task) Size(scratch gpu.Access, r Range) *Task {
	return t.vary("Size", func(s *dag.Spec) error { return s.Size(core.UseOf(scratch), dag.Range(r)) })
}

// Cover makes a launch's grid follow r. Along x, it gets as many of its blocks as have a thread for each index. The kernel must
// ignore the extra threads.
func (t *Task) Cover(r Range) *Task {
	return t.vary("Cover", func(s *dag.Spec) error { return s.Cover(dag.Range(r)) })
}
