package algo

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
)

// If an argument is scratch memory, its length and so the tasks are known only in each run. The call then becomes a chain of Late
// tasks. The first works the list of tasks out, each takes its own from that, and those that are left over do nothing.

// The most tasks of a call, for the functions that have more than a few.
const (
	fewTasks      = 4
	sortTasks     = 4 * 64 / digitBits
	topKTasks     = sortTasks + 4
	sumByKeyTasks = 6 + 12 // the sum tree over 2^48 values has 12 levels
)

// maxTemporaries is the most pieces of temporary memory that a call has: those of a TopK that sorts.
const maxTemporaries = 5 + 64/digitBits

// inRun is what a builder has while it works out the tasks of one run.
type inRun struct {
	ctx    context.Context
	unused []*graph.Scratch[byte]
}

func (b *builder) varies() bool {
	return slices.ContainsFunc(b.uses, func(a gpu.Access) bool { return core.UseOf(a).IsScratch() })
}

// lateTasks returns so many tasks, which in each run do those that addTasks adds.
func (b *builder) lateTasks(most int, addTasks func()) []*graph.Task {
	temporaries, uses := make([]*graph.Scratch[byte], maxTemporaries), slices.Clone(b.uses)
	for i := range temporaries {
		temporaries[i] = graph.NewScratch[byte](b.device)
		uses = append(uses, temporaries[i])
	}
	nothing, tasks := (*graph.Task)(dag.NewTask(dag.Spec{})), make([]*graph.Task, most)
	for i := range tasks {
		tasks[i] = graph.Late(b.name, func(ctx context.Context) (*graph.Task, error) {
			if i == 0 {
				b.tasks, b.err, b.run = b.tasks[:0], nil, &inRun{ctx, temporaries}
				addTasks()
				b.run = nil
				b.require(len(b.tasks) <= most, "it has %d tasks, and room for %d: please report this fault in Braid", len(b.tasks), most)
			}
			if b.err != nil || i >= len(b.tasks) {
				return nothing, b.err
			}
			return b.tasks[i], nil
		}).Uses(uses...).On(b.device)
	}
	return tasks
}

// current returns the buffer that an argument is now. After a mistake it may return nil.
func current[T any](b *builder, name string, a gpu.Array[T]) *gpu.Buffer[T] {
	buffer, err := core.Current[T](b.context(), a)
	b.require(err == nil, "%s: %w", name, err)
	return (*gpu.Buffer[T])(buffer)
}

// sized is current for an output, which gets n elements if it is scratch memory.
func sized[T any](b *builder, name string, a gpu.Array[T], n int) *gpu.Buffer[T] {
	if u := core.UseOf(a); u.IsScratch() && b.err == nil {
		err := u.Resize(b.context(), n)
		b.require(err == nil, "%s: %w", name, err)
	}
	return current(b, name, a)
}

// result returns a view of the element that a single result is stored in.
func result[T any](b *builder, name string, a gpu.Array[T]) *gpu.Buffer[T] {
	buffer := sized(b, name, first(a), 1)
	b.require(buffer.Len() > 0, "%s is empty, and the result is stored in its first element", name)
	return buffer
}

func (b *builder) context() context.Context {
	if b.run == nil {
		return context.Background() // which only scratch memory would need
	}
	return b.run.ctx
}

// temporaryInRun takes the next piece of scratch memory.
func temporaryInRun[T any](r *inRun, n int) (*gpu.Buffer[T], error) {
	if len(r.unused) == 0 {
		return nil, fmt.Errorf("it needs more than %d pieces: please report this fault in Braid", maxTemporaries)
	}
	bytes, err := r.unused[0].Alloc(r.ctx, n*sizeOf[T]())
	if r.unused = r.unused[1:]; err != nil {
		return nil, err
	}
	return as[T](bytes), nil
}

func (a argument) declared() gpu.Access {
	if a.written {
		return a.use.As(driver.InOut)
	}
	return a.use.As(driver.In)
}
