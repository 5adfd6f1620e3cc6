package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/limit"
)

// Task is one piece of work in a graph. Its methods return it, so that calls can be chained.
type Task dag.Task

var errNilFunc = errors.New("its function is nil")

// Host returns a task that calls fn on a goroutine. fn may block, and may run other graphs. Its context carries
// the values of Submit's, and is cancelled when the run fails or ends. Declare the memory that it touches with Uses.
func Host(name string, fn func(context.Context) error) *Task {
	spec := dag.Spec{Name: name, Host: fn}
	if fn == nil {
		spec.Fail(errNilFunc)
	}
	return (*Task)(dag.NewTask(spec))
}

// GPU returns a task that enqueues anything on a stream: a library's calls, or the user's own cgo. The task
// ends when that work does. Declare the buffers that the work touches with Uses.
//
// fn is called in every run, once the host tasks before it have ended, on a locked thread with the device current. The GPU tasks
// before it may still be running, so fn must not read their results, and it should not wait. It must not keep the stream.
func GPU(name string, fn func(context.Context, *gpu.Stream) error) *Task {
	spec := dag.Spec{Name: name, GPU: func(ctx context.Context, s *core.Stream) error { return fn(ctx, (*gpu.Stream)(s)) }}
	if fn == nil {
		spec.Fail(errNilFunc)
	}
	return (*Task)(dag.NewTask(spec))
}

// Late returns a GPU task whose work fn chooses anew on every run: a launch, copy, fill, transfer, prefetch or GPU
// task, with that run's arguments, geometry and lengths. Declare with Uses all the buffers that any choice may
// touch. Go slices need not be declared, but only declared ones order tasks. A transfer of more than 1 MiB of Go's
// memory, and until the graph is replayed a download to an undeclared slice, delays the enqueueing of other tasks.
//
// fn is called when a [GPU] task's function would be. It may read what the host tasks before it wrote, and slices that the task
// declares, but must neither read nor wait for other results of GPU tasks. The graph is still replayed, for the kinds of work
// that recur. A GPU task counts only if it is [Task.ReplayableAs], as those of package cublas are.
//
// Lengths and scalars can vary with no function: see [Scratch], [Var] and [Task.Bind].
func Late(name string, fn func(context.Context) (*Task, error)) *Task {
	spec := dag.Spec{Name: name, Late: func(ctx context.Context) (*dag.Task, error) {
		t, err := fn(ctx)
		if err != nil {
			return nil, err
		}
		return dag.Resolve(ctx, (*dag.Task)(t))
	}}
	if fn == nil {
		spec.Fail(errNilFunc)
	}
	return (*Task)(dag.NewTask(spec))
}

// Invalid returns a task that is a mistake: a graph that has it fails with err before anything runs. With it, a
// function that makes tasks reports bad arguments as this package's do.
func Invalid(name string, err error) *Task {
	return newTask(name, core.Work{}, cmp.Or(err, errors.New("it is invalid")))
}

func newTask(name string, w core.Work, err error) *Task {
	return (*Task)(dag.NewTask(dag.Spec{Name: name, Work: w, Err: err}))
}

// Launch returns a task that runs a kernel, and is named after it. The buffers among args are its declared
// uses, and the other arguments are copied now. See gpu.Kernel for what may be passed. A [Scratch], a [Var] and a [Len] may be
// passed too, and differ from run to run.
func Launch(k *gpu.Kernel, dims gpu.Dims, args ...any) *Task {
	return (*Task)(dag.NewLaunchTask((*core.Kernel)(k), (*driver.Dims)(&dims), args))
}

// Copy returns a task that copies between buffers of the same length, on any devices. They must not overlap.
func Copy[T any](dst, src *gpu.Buffer[T]) *Task {
	w, err := core.NewCopy(core.UseOf(dst), core.UseOf(src))
	return newTask("copy", w, err)
}

// Fill returns a task that sets every element of dst to v, which may have up to 4,000 bytes.
func Fill[T any](dst *gpu.Buffer[T], v T) *Task {
	w, err := core.NewFill(core.UseOf(dst), core.BytesOf(&v))
	return newTask("fill", w, err)
}

// Upload returns a task that copies src to a buffer of the same length. It keeps the slice, and reads it on
// every run when its turn comes. A slice from a pinned buffer's Data is copied by the device alone.
func Upload[T any](dst *gpu.Buffer[T], src []T) *Task {
	w, err := core.NewCopy(core.UseOf(dst), core.Mem(src))
	return newTask("upload", w, err)
}

// Download returns a task that copies a buffer to dst, of the same length. It keeps the slice, and writes it on
// every run when its turn comes. A slice from a pinned buffer's Data is written by the device alone.
func Download[T any](dst []T, src *gpu.Buffer[T]) *Task {
	w, err := core.NewCopy(core.Mem(dst), core.UseOf(src))
	return newTask("download", w, err)
}

// Prefetch returns a task that moves a managed buffer to a device, or with nil to the host. It counts as a read.
func Prefetch[T any](managed *gpu.Buffer[T], to *gpu.Device) *Task {
	w, err := core.NewPrefetch(core.UseOf(managed), (*core.Device)(to))
	return (*Task)(dag.NewTask(dag.Spec{Name: "prefetch", Work: w, Device: (*core.Device)(to), Err: err}))
}

func (t *Task) change(method string, fn func(*dag.Spec)) *Task {
	(*dag.Task)(t).Change(method, fn)
	return t
}

// After makes the task wait for steps, which are part of the same submitted graph.
func (t *Task) After(steps ...Step) *Task {
	return t.change("After", func(s *dag.Spec) {
		if s.After == nil {
			s.After = make([]dag.Step, 0, len(steps))
		}
		s.After = unwrap(s.After, steps)
	})
}

// Uses declares memory that the task touches. Conflicting uses order tasks, and a declared buffer outlives
// the run even if it is freed.
func (t *Task) Uses(uses ...gpu.Access) *Task {
	return t.change("Uses", func(s *dag.Spec) {
		for i, a := range uses {
			if u := core.UseOf(a); u.Err() != nil {
				s.Fail(fmt.Errorf("use %d: %w", i+1, u.Err()))
			} else {
				s.Uses = append(s.Uses, u)
			}
		}
	})
}

// Override replaces how a launch uses its buffers: each argument that lies within one of uses gets that use's mode. It is for
// a Go kernel whose inferred uses order it more strictly than the program needs. For example, kernels that add floats
// atomically may overlap if their buffer is overridden as gpu.Atomic.
func (t *Task) Override(uses ...gpu.Access) *Task {
	return t.change("Override", func(s *dag.Spec) {
		for i, a := range uses {
			u := core.UseOf(a)
			if err := cmp.Or(u.Err(), s.Override(u)); err != nil {
				s.Fail(fmt.Errorf("override %d: %w", i+1, err))
			}
		}
	})
}

// On chooses the task's device. By default that is its buffers' device, and else the platform's first. It
// means nothing to a host task.
func (t *Task) On(d *gpu.Device) *Task {
	return t.change("On", func(s *dag.Spec) {
		if s.Device = (*core.Device)(d); d == nil {
			s.Fail(core.ErrNilDevice)
		}
	})
}

// Named sets the name that errors call the task by.
func (t *Task) Named(name string) *Task {
	return t.change("Named", func(s *dag.Spec) { s.Name = name })
}

// Name returns the name that errors, traces and pictures call the task by. That of a nil task is empty.
func (t *Task) Name() string {
	if t == nil {
		return ""
	}
	return (*dag.Task)(t).Name()
}

// Watch makes the task's future resolve as soon as the task is complete. Otherwise it may resolve as late as the run's, since
// watching for the end of a GPU task takes a little time, and keeps it from being fused with later ones.
func (t *Task) Watch() *Task { return t.change("Watch", func(s *dag.Spec) { s.Watched = true }) }

// Limit makes the task hold one of l's permits while it runs: for a GPU task, until its work has ended. A task may
// have several limits.
func (t *Task) Limit(l *Limit) *Task {
	return t.change("Limit", func(s *dag.Spec) { s.AddLimit((*limit.Limit)(l)) })
}

// Priority is a hint. As with streams, lower numbers are more urgent, and the default is zero. The most urgent
// task gets a limit's next permit, and a device starts the kernels of tasks below zero before others.
func (t *Task) Priority(priority int) *Task {
	return t.change("Priority", func(s *dag.Spec) { s.Priority = priority })
}

// Replayable promises that a [GPU] task's function enqueues the same work every time, and does nothing else that
// matters. In one run it is then called a second time, with a private stream that captures the work, and once the
// graph is replayed it is not called at all. A function that cannot be captured, such as one that waits, records an
// event or transfers Go memory, is called in every run instead. Other tasks need no such promise.
func (t *Task) Replayable() *Task {
	return t.change("Replayable", func(s *dag.Spec) { s.Replayable = true })
}

// ReplayableAs is [Task.Replayable] for a [GPU] task that a [Late] task may return. It also promises that all tasks with this key
// and the same Uses enqueue the same work, so the key must tell of everything else that the work depends on, such as shapes and
// scalars. The graph is then replayed for the keys that recur. An empty key makes no such promise.
//
// To be replayed on a [Scratch], the task must declare the buffer that the Late task's function got from that, and not the Scratch.
func (t *Task) ReplayableAs(key string) *Task {
	return t.change("ReplayableAs", func(s *dag.Spec) { s.Replayable, s.ReplayKey = true, key })
}
