package graph_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// builder turns any bytes into calls that build a graph, right or wrong.
type builder struct {
	input  []byte
	memory []int
	steps  []graph.Step
	graphs []*graph.Graph // the first is submitted

	mu    sync.Mutex // guards ran
	ran   []*graph.Task
	edges [][2]*graph.Task
}

func (b *builder) next(below int) int {
	if len(b.input) == 0 {
		return 0
	}
	v := int(b.input[0]) % below
	b.input = b.input[1:]
	return v
}

// newTask touches the memory that it declares, so the race detector sees a conflict that nothing orders.
func (b *builder) newTask() (t *graph.Task) {
	lo, write := b.next(len(b.memory)), b.next(2) == 1
	part := b.memory[lo:][:b.next(len(b.memory)-lo+1)]
	t = graph.Host("task", func(context.Context) error {
		for i := range part {
			if v := part[i]; write {
				part[i] = v + 1
			}
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.ran = append(b.ran, t)
		return nil
	}).Uses(map[bool]func(gpu.Access) gpu.Access{false: gpu.In, true: gpu.InOut}[write](gpu.Mem(part)))
	b.steps = append(b.steps, t)
	return t
}

// oldStep returns any step so far, or nil.
func (b *builder) oldStep() graph.Step {
	return append([]graph.Step{nil}, b.steps...)[b.next(len(b.steps)+1)]
}

func (b *builder) newGraph() *graph.Graph {
	g := graph.New()
	b.graphs, b.steps = append(b.graphs, g), append(b.steps, g)
	return g
}

func (b *builder) step() graph.Step {
	switch b.next(16) {
	case 12, 13:
		return b.newGraph()
	case 14:
		return graph.If("if", func(context.Context) (bool, error) { return true, nil }, b.newGraph(), nil)
	case 15:
		return b.oldStep()
	}
	return b.newTask()
}

func (b *builder) call() {
	g := b.graphs[b.next(len(b.graphs))]
	switch b.next(6) {
	case 0, 1:
		g.Add(b.step())
	case 2:
		g.Then(b.step())
	case 3:
		g.Then(b.step(), b.step())
	case 4:
		g.After(b.oldStep())
	default:
		earlier := b.oldStep()
		if t, ok := b.oldStep().(*graph.Task); ok {
			if first, ok := earlier.(*graph.Task); ok {
				b.edges = append(b.edges, [2]*graph.Task{first, t})
			}
			t.After(earlier)
		}
	}
}

// FuzzBuilding checks that a graph is either refused with nothing run, or runs each task once and in order.
func FuzzBuilding(f *testing.F) {
	for _, seed := range []string{"", "\x00\x00\x00\x00\x01\x08\x00\x00\x00\x02\x01\x03\x00\x05\x02\x01", "\x00\x03\x0c\x0e\x01\x02\x00\x00\x01\x04\x02\x00\x00\x00\x01\x04", "\x00\x02\x0f\x00"} {
		f.Add([]byte(seed))
	}
	p, _ := gputest.Sim(f, sim.Seed(1))
	s, err := sched.New(p)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, input []byte) {
		b := &builder{input: input, memory: make([]int, 8), graphs: []*graph.Graph{graph.New()}}
		for len(b.input) > 0 {
			b.call()
		}
		r := s.Submit(t.Context(), b.graphs[0])
		if gputest.Await(t, r) != nil {
			require.Empty(t, b.ran, "%v", r.Err())
			return
		}
		place := map[*graph.Task]int{}
		for i, task := range b.ran {
			place[task] = i
			require.NoError(t, r.Future(task).Err())
		}
		assert.Len(t, place, len(b.ran))
		assert.Len(t, b.ran, len(slices.DeleteFunc(b.steps, func(s graph.Step) bool { _, ok := s.(*graph.Task); return !ok })))
		for _, e := range b.edges {
			assert.Less(t, place[e[0]], place[e[1]])
		}
	})
}

// FuzzKernelArguments checks that a launch is either refused, or hands the kernel exactly what it was given.
func FuzzKernelArguments(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5, 6}, int64(-77), 1, 1, 32, 0)
	f.Add([]byte{6, 7}, int64(1)<<40, 0, -1, 1025, 1<<20)
	f.Add([]byte{8, 8}, int64(3), 1<<31, 65536, 0, -1)
	f.Add([]byte{9, 10, 11, 12}, int64(0), 1, 1, 1, 0)
	p, _ := gputest.Sim(f)
	s, err := sched.New(p)
	require.NoError(f, err)
	contents := []int16{1, 2, 3}
	buffer := gputest.Alloc(f, p.Devices()[0], contents...)
	type padded struct {
		A int8
		B float64
		C [3]uint16
	}
	f.Fuzz(func(t *testing.T, kinds []byte, v int64, gridX, gridY, block, shared int) {
		var args, want, got []any
		var params []reflect.Type
		legal, bytes := true, uintptr(0)
		for _, kind := range kinds[:min(len(kinds), 100)] {
			v = v*31 + 7
			n := int(uint64(v) % 4)
			choices := []any{int8(v), uint16(v), int32(v), float64(v), v%2 == 0, padded{int8(v), 0.5, [3]uint16{2: uint16(v)}},
				gpu.In(buffer.Slice(n, 3)), complex64(complex(float32(v), 1)), [2100]byte{2099: byte(v)},
				int(v), &v, contents, gpu.Mem(contents), (*gpu.Buffer[int16])(nil), "text", struct{}{}, [1]uint{}}
			const firstIllegal, theBuffer = 9, 6
			i := int(kind) % len(choices)
			seen, size := choices[i], reflect.TypeOf(choices[i]).Size()
			if i == theBuffer {
				seen, size = append([]int16(nil), contents[n:]...), 8
			}
			args, want, params = append(args, choices[i]), append(want, seen), append(params, reflect.TypeOf(seen))
			legal, bytes = legal && i < firstIllegal, bytes+size
		}
		launched := false
		kernel := &gpu.Kernel{Name: "echo", Sim: reflect.MakeFunc(reflect.FuncOf(params, nil, false), func(in []reflect.Value) []reflect.Value {
			for launched = true; len(got) < len(in); {
				got = append(got, in[len(got)].Interface())
			}
			return nil
		}).Interface()}

		err := s.Run(t.Context(), graph.Group(graph.Launch(kernel, gpu.Dims{Grid: [3]int{gridX, gridY}, Block: [3]int{block}, SharedBytes: shared}, args...)))
		within := func(v, most int) bool { return 0 <= v && v <= most }
		legal = legal && bytes <= 4096 && within(gridX, 1<<31-1) && within(gridY, 65535) && within(block, 1024) &&
			(block > 0 || gridX == 0) && within(shared, 227<<10)
		require.Equal(t, legal, err == nil, "%v", err)
		require.Equal(t, legal && gridX > 0, launched)
		if launched {
			assert.Equal(t, want, got)
		}
		assert.False(t, errors.Is(err, gpu.ErrDeviceLost))
	})
}
