package algo

import (
	"fmt"
	"reflect"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
)

// builder collects the tasks of one call, which run one after another, or else its first mistake.
type builder struct {
	name   string
	device *gpu.Device
	uses   []gpu.Access // the arguments, and temporary memory that all runs share
	tasks  []*graph.Task
	err    error
	run    *inRun // nil unless it is adding the tasks of one run
}

// argument is a buffer that the caller passed.
type argument struct {
	name    string
	use     core.Use
	written bool
}

func input[T any](name string, b gpu.Array[T]) argument {
	return argument{name, core.UseOf(b), false}
}

func output[T any](name string, b gpu.Array[T]) argument {
	return argument{name, core.UseOf(b), true}
}

// first returns a view of the element that a result is stored in, if a is a buffer that has one.
func first[T any](a gpu.Array[T]) gpu.Array[T] {
	if b, ok := a.(*gpu.Buffer[T]); ok && b.Len() > 0 {
		return b.Slice(0, 1)
	}
	return a
}

// newBuilder checks that the buffers exist, and that no output overlaps another argument.
func newBuilder(function string, args ...argument) *builder {
	b := &builder{name: "algo." + function}
	uses := make([]core.Use, len(args))
	for i, arg := range args {
		b.require(arg.use.Err() == nil, "%s is a nil buffer", arg.name)
		for _, other := range args[:i] {
			b.require(!arg.written && !other.written || !arg.use.Overlaps(other.use), "%s overlaps %s", other.name, arg.name)
		}
		uses[i], b.uses = arg.use, append(b.uses, arg.declared())
	}
	if b.err == nil {
		b.device = (*gpu.Device)(core.Home(uses))
		b.require(b.device != nil, "its scratch memory has a nil device")
	}
	return b
}

// require notes a mistake unless ok is true.
func (b *builder) require(ok bool, format string, args ...any) {
	if !ok && b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

func (b *builder) requireSameLength(name string, n int, other string, m int) {
	b.require(n == m, "%s has %d elements and %s has %d, but their lengths must be equal", name, n, other, m)
}

func (b *builder) requireRoom(name string, n int, source string, m int) {
	b.require(n >= m, "%s has %d elements, and needs room for all %d of %s", name, n, m, source)
}

// requireWords checks that kernels can move an argument's elements as words.
func requireWords[T any](b *builder, name string, a gpu.Array[T]) {
	size, u := sizeOf[T](), core.UseOf(a)
	b.require(size == 4 || size == 8, "the elements of %s must have 4 or 8 bytes, and %v has %d", name, reflect.TypeFor[T](), size)
	b.require(b.err != nil || u.IsScratch() || int(u.Addr())%size == 0, "the address of %s is not a multiple of %d, the size of its elements", name, size)
}

// temporary allocates memory that lives as long as the tasks that use it. After a mistake it returns nil, which tasks accept.
func temporary[T any](b *builder, n int) *gpu.Buffer[T] {
	if b.err != nil {
		return nil
	}
	var buffer *gpu.Buffer[T]
	var err error
	if b.run != nil {
		buffer, err = temporaryInRun[T](b.run, n)
	} else if buffer, err = gpu.Alloc[T](b.device, n); err == nil {
		b.uses = append(b.uses, buffer)
	}
	b.require(err == nil, "its temporary memory: %w", err)
	return buffer
}

func (b *builder) then(tasks ...*graph.Task) {
	for _, t := range tasks {
		b.tasks = append(b.tasks, t.Named(b.name+"/"+t.Name()).On(b.device))
	}
}

// finish returns the tasks so far and those of addTasks, or else one that is the mistake. addTasks adds no more than most. It is
// called now, or in each run if an argument is scratch memory.
func (b *builder) finish(most int, addTasks func()) []*graph.Task {
	if b.err == nil && b.varies() {
		fixed := b.tasks
		b.tasks = nil
		return append(fixed, b.lateTasks(most, addTasks)...)
	}
	if b.err == nil {
		addTasks()
	}
	if b.err != nil {
		return []*graph.Task{graph.Invalid(b.name, b.err)}
	}
	return b.tasks
}

// build returns the tasks of finish as a graph.
func (b *builder) build(most int, addTasks func()) *graph.Graph {
	g := graph.New()
	for _, t := range b.finish(most, addTasks) {
		g.Then(t)
	}
	return g
}

// simulateThreads makes the simulator run Thread kernels after all. Only tests set it.
var simulateThreads bool

// sequential reports whether a sequential function is to stand in for Thread kernels. The simulator would give each of their
// threads a goroutine, which is hundreds of times as slow.
func (b *builder) sequential() bool {
	return (*core.Device)(b.device).Caps().RunsGo && !simulateThreads
}

// thenCall adds a task in which the simulator calls fn, with a slice for each buffer.
func (b *builder) thenCall(fn any, buffers ...any) {
	b.then(graph.Launch(&gpu.Kernel{Name: "sequential", Sim: fn}, gpu.Indices(1), buffers...))
}
