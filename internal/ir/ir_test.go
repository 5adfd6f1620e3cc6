package ir_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func host(name string) *graph.Task {
	return graph.Host(name, func(context.Context) error { return nil })
}

func closure(name string) *graph.Task {
	return graph.GPU(name, func(context.Context, *gpu.Stream) error { return nil })
}

func TestBuildGivesEachTaskAKindAndADevice(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Devices(2))
	d := p.Devices()
	x, inBody := gputest.Zeros(t, d[1], 1), gputest.Zeros(t, d[0], 1)
	pinned, err := gpu.AllocHost[uint32](d[1], 1)
	require.NoError(t, err)
	g := gputest.Operations(t, p, graph.New().Add(
		gputest.Empty().Named("no memory"),
		graph.Upload(x, []uint32{1}).Named("from Go"),
		graph.Upload(x, pinned.Data()).Named("from pinned"),
		closure("by its memory").Uses(x),
		closure("by On").Uses(x).On(d[0]),
		graph.Late("late", func(context.Context) (*graph.Task, error) { return gputest.Empty(), nil }).Uses(x),
		host("host").Uses(x),
		graph.If("if", func(context.Context) (bool, error) { return true, nil }, graph.Group(graph.Fill(inBody, 1)), nil),
	))
	assert.Equal(t, `0: device "no memory" on 0
1: bulk transfer "from Go" on 1
2: device "from pinned" on 1 after [1]
3: closure "by its memory" on 1 after [2]
4: closure "by On" on 0 after [3]
5: late "late" on 1 after [4]
6: host "host" after [5]
7: control "if"
`, g.String())
	require.NoError(t, g.Verify())
	assert.EqualValues(t, 1, g.Lates)
	assert.Len(t, g.Memory, 2)
	assert.Len(t, g.AllMemory(), 3, "with the body's")
}

func TestHoldingMemoryNamesTheTaskWhoseBufferIsFreed(t *testing.T) {
	p, _ := gputest.Sim(t)
	x, y := gputest.Zeros(t, p.Devices()[0], 1), gputest.Zeros(t, p.Devices()[0], 1)
	memory := gputest.Operations(t, p, graph.Group(graph.Fill(x, 1), graph.Fill(y, 1).Named("second"))).Memory
	require.NoError(t, memory.Hold())
	require.NoError(t, y.Free())

	var mistake *dag.TaskMistake
	require.ErrorAs(t, memory.Hold(), &mistake)
	assert.Equal(t, "second", mistake.Task)
	require.NoError(t, memory.Extend(), "a run still holds it")
	memory.Drop()
	memory.Drop()
	require.Error(t, memory.Extend())
}

func TestVerifyCatchesABrokenPass(t *testing.T) {
	p, _ := gputest.Sim(t)
	g := gputest.Operations(t, p, graph.New().Then(host("a")).Then(host("b")).Then(host("c")))
	withTasks := func(ids ...int32) *plan.DAG {
		deps := *g.Deps
		deps.Task = ids
		return &deps
	}
	reversed, lost := slices.Clone(g.Ops), slices.Clone(g.Ops)
	slices.Reverse(reversed)
	lost[1].Task = 0

	renumbered := g.With(reversed, withTasks(2, 1, 0))
	require.NoError(t, renumbered.Verify())
	assert.Equal(t, ir.OpID(2), renumbered.OpOf(0))
	for want, broken := range map[string]*ir.Graph{
		`task "b" no longer follows all its ancestors`: g.With(reversed, g.Deps),
		"operation 1 is in the graph twice":            g.With(g.Ops, withTasks(0, 1, 1)),
		"operation 2 is not in the graph":              g.With(g.Ops, withTasks(0, 1, plan.None)),
		`task "b" has no operation`:                    g.With(lost, g.Deps),
	} {
		require.EqualError(t, broken.Verify(), want)
	}
}

func TestScheduleCutsSegments(t *testing.T) {
	p, _ := gputest.Sim(t)
	kernel := func(name string) *graph.Task { return gputest.Empty().Named(name) }
	isClosure := func(op *ir.Op) bool { return op.Kind == ir.DeviceFunc }
	for name, c := range map[string]struct {
		middle  *graph.Task
		isolate func(*ir.Op) bool
		want    [][]string
	}{
		"nowhere":                  {closure("b"), nil, [][]string{{"a", "b", "c"}}},
		"at a host task":           {host("b"), nil, [][]string{{"a"}, {"c"}}},
		"around what is isolated":  {closure("b"), isClosure, [][]string{{"a"}, {"b"}, {"c"}}},
		"around a task with limit": {kernel("b").Limit(graph.NewLimit(1)), nil, [][]string{{"a"}, {"b"}, {"c"}}},
	} {
		g := gputest.Operations(t, p, graph.New().Then(kernel("a")).Then(c.middle).Then(kernel("c")))
		program := ir.Schedule(g, ir.Options{Lanes: 4, Isolate: c.isolate})
		got := make([][]string, len(program.Segments))
		for i := range program.Segments {
			for id := range program.Segments[i].Ops {
				got[i] = append(got[i], program.Ops[id].Name)
			}
			assert.Equal(t, slices.Contains(got[i], "b") && g.Ops[1].Kind == ir.DeviceFunc, program.Segments[i].CallsUser, name)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestScratchIsFreedAfterItsLastUserIfThereIsOne(t *testing.T) {
	p, _ := gputest.Sim(t)
	for readers, want := range map[int]map[ir.OpID]int{0: {0: 1}, 1: {1: 1}, 2: {}} {
		scratch := graph.NewScratch[byte](p.Devices()[0])
		g := graph.New().Add(closure("writer").Uses(scratch))
		for range readers {
			g.Add(closure("reader").Uses(gpu.In(scratch)))
		}
		got := map[ir.OpID]int{}
		for id, keys := range ir.Schedule(gputest.Operations(t, p, g), ir.Options{Lanes: 4}).FreeAfter {
			got[id] = len(keys)
		}
		assert.Equal(t, want, got, "%d readers", readers)
	}
}
