package graph_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func task(name string, uses ...gpu.Access) *graph.Task {
	return graph.Host(name, func(context.Context) error { return nil }).Uses(uses...)
}

func freeze(g *graph.Graph) (*dag.Frozen, error) { return (*dag.Graph)(g).Freeze() }

// edges lists a graph's edges. It is for graphs so small that they keep no join.
func edges(t *testing.T, g *graph.Graph) (list []string) {
	f, err := freeze(g)
	require.NoError(t, err)
	name := func(node int32) string { return f.Tasks[f.DAG.Task[node]].Name() }
	for n := range f.DAG.Len() {
		for _, p := range f.DAG.Preds(n) {
			list = append(list, name(p)+name(n))
		}
	}
	return list
}

func TestEdges(t *testing.T) {
	x := make([]byte, 8)
	all, left, right := gpu.Mem(x), gpu.Mem(x[:4]), gpu.Mem(x[4:])
	check := func(name string, g *graph.Graph, want ...string) {
		t.Run(name, func(t *testing.T) { assert.ElementsMatch(t, want, edges(t, g)) })
	}
	check("Then follows everything so far", graph.New().Then(task("a")).Add(task("b")).Then(task("c")), "ac", "bc")
	check("Add follows nothing", graph.New().Then(task("a")).Add(task("b")))
	check("empty steps keep the order", graph.New().Then(task("a")).Then().Then(graph.New()).Then(task("b")), "ab")
	check("a sub-graph is one step",
		graph.New().Then(task("a")).Then(graph.New().Then(task("b")).Then(task("c")).Add(task("d"))).Then(task("e")),
		"ab", "bc", "ad", "ce", "de")
	a, sub := task("a"), graph.Group(task("b"), task("c"))
	check("After works with sub-graphs, added in any order", graph.New().Add(task("d").After(sub), sub.After(a), a), "ab", "ac", "bd", "cd")
	check("reads follow writes, and writes reads",
		graph.New().Add(task("a", all), task("b", gpu.In(left)), task("c", gpu.In(all)), task("d", gpu.Out(right))), "ab", "ac", "cd")
	check("atomics follow only others",
		graph.New().Add(task("a", gpu.In(all)), task("b", gpu.Atomic(all)), task("c", gpu.Atomic(all)), task("d", gpu.In(left))), "ab", "ac", "bd", "cd")
	check("a task does not conflict with itself", graph.New().Add(task("a", all, gpu.In(all), left)))
	a = task("a", all)
	between := task("b").After(a)
	check("conflicting siblings may be ordered indirectly", graph.New().Then(task("c", all).After(between), between, a), "ab", "bc")
}

func TestMistakes(t *testing.T) {
	p, _ := gputest.Sim(t)
	x, y := gputest.Zeros(t, p.Devices()[0], 2), gputest.Zeros(t, p.Devices()[0], 3)
	check := func(g *graph.Graph, want string) {
		t.Helper()
		checked := g.Check()
		_, err := freeze(g)
		require.ErrorContains(t, err, want)
		assert.EqualError(t, checked, err.Error())
	}
	one := func(s graph.Step) *graph.Graph { return graph.New().Then(s) }

	a, b, c := task("a"), task("b"), task("c")
	check(graph.New().Then(task("before")).Then(a.After(c)).Then(b).Then(c), `cycle: "a" -> "b" -> "c" -> "a"`)
	a = task("a")
	check(one(a.After(a)), `cycle: "a" -> "a"`)
	sub := graph.New()
	check(one(sub.Add(task("inside").After(sub))), `cycle: "inside" -> "inside"`)
	g := graph.New()
	check(g.Then(task("a").After(g)), "cycle")
	g = graph.New()
	check(g.Then(g), "added to itself")
	g = graph.New()
	require.ErrorContains(t, g.Then(one(g)).Check(), "within itself")
	_, err := freeze(g)
	require.ErrorContains(t, err, "cycle of graphs")

	check(one(nil), "Then: a task or sub-graph is nil")
	check(graph.New().Add((*graph.Graph)(nil)), "Add: a task or sub-graph is nil")
	check(one(graph.Group(nil)), "is nil")
	check(one(new(graph.Task)), "zero value")
	check(one(task("a").After(nil)), `task "a": it comes after a nil`)
	check(one(graph.Host("a", nil)), "function is nil")
	check(one(graph.GPU("a", nil)), "function is nil")
	check(one(task("a", x, nil)), "use 2: the buffer is nil")
	check(one(graph.Fill(x, 0).On(nil)), "device is nil")

	a = task("a")
	check(graph.New().Then(a).Then(a), `task "a" is repeated`)
	check(one(a), "already has a parent")
	sub = graph.New()
	check(graph.New().Then(sub, sub), "sub-graph is repeated")
	require.NoError(t, sub.Check(), "a sub-graph is checked by itself")
	_, err = freeze(sub)
	require.ErrorContains(t, err, "submit its parent")
	check(one(task("a").After(task("stranger"))), `task "a": it comes after task "stranger", which is outside the graph`)
	check(one(graph.New().After(graph.New())), "outside")

	check(one(graph.Copy(x, y)), `task "copy": mismatched lengths: the destination has 2 elements and the source 3`)
	check(one(graph.Upload(x, []uint32{1}).Named("weights")), `task "weights": mismatched lengths`)
	check(one(graph.Download(nil, x)), "mismatched lengths")
	check(one(graph.Launch(gputest.Add, gputest.One, 1, uint32(1), x)), "write int32(x)")
	check(one(graph.Launch(nil, gputest.One)), "kernel is nil")
	check(one(graph.Prefetch(x, nil)), "AllocManaged")

	check(graph.New().Then(task("a", x), task("b", gpu.In(x.Slice(1, 2)))), `tasks "a" and "b" conflict`)
	check(graph.Group(task("a", gpu.In(x)), task("b", gpu.In(x)), task("c", gpu.Atomic(x))), `and "c" conflict`)
	check(graph.New().Then(one(task("a", x)).Then(task("b")), one(one(task("c", x)))), `tasks "a" and "c" conflict`)
	pinned, err := gpu.AllocHost[uint32](p.Devices()[0], 2)
	require.NoError(t, err)
	check(graph.New().Then(graph.Copy(pinned, x), task("reader", gpu.In(gpu.Mem(pinned.Data())))), `tasks "copy" and "reader" conflict`)
}

func TestCheckFreezesNothing(t *testing.T) {
	a, b := task("a"), task("b")
	g := graph.New().Add(a.After(b))
	require.ErrorContains(t, g.Check(), "outside the graph")
	require.NoError(t, g.Add(b.Named("c")).Check())
	assert.Equal(t, []string{"ca"}, edges(t, g))
	require.NoError(t, g.Check(), "and it takes a frozen graph")
	require.ErrorContains(t, (*graph.Graph)(nil).Check(), "nil")
}

func TestATaskHasTheNameThatErrorsUse(t *testing.T) {
	assert.Equal(t, "spin", gputest.Empty().Name())
	assert.Equal(t, "mine", gputest.Empty().Named("mine").Name())
	assert.Empty(t, (*graph.Task)(nil).Name())
	assert.Empty(t, new(graph.Task).Name())
}

func TestAFrozenGraphPanicsWhenChanged(t *testing.T) {
	a, late := task("a"), task("late")
	sub := graph.Group(a)
	g := graph.New().Then(sub)
	_, err := freeze(g)
	require.NoError(t, err)
	for i, change := range []func(){
		func() { g.Then(late) }, func() { g.Add(late) }, func() { sub.Add(late) }, func() { sub.After(late) },
		func() { a.After(late) }, func() { a.Uses() }, func() { a.On(nil) }, func() { a.Named("b") }, func() { a.Watch() },
	} {
		func() {
			defer func() { assert.Contains(t, recover(), "frozen", "change %d", i) }()
			change()
		}()
	}
	assert.Empty(t, edges(t, graph.New().Then(late)), "a refused step is still free")
	_, err = freeze(graph.New().Then(g))
	require.ErrorContains(t, err, "frozen")
}

func TestGoroutinesMayBuildTogether(t *testing.T) {
	g := graph.New()
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() { g.Then(task(fmt.Sprint(i))) })
	}
	group.Wait()
	assert.Len(t, edges(t, g), 49)
}

// large returns graphs of about n tasks that would have n² edges, or take n² steps, if planned naively.
func large(n int) map[string]func() *graph.Graph {
	x := make([]byte, n)
	group := func(use func(i int) gpu.Access) *graph.Graph {
		tasks := make([]*graph.Task, n/2)
		for i := range tasks {
			tasks[i] = task("", use(i))
		}
		return graph.Group(tasks...)
	}
	writers := func() *graph.Graph { return group(func(i int) gpu.Access { return gpu.Mem(x[i : i+1]) }) }
	readers := func() *graph.Graph { return group(func(int) gpu.Access { return gpu.In(gpu.Mem(x)) }) }
	return map[string]func() *graph.Graph{
		"two wide stages":        func() *graph.Graph { return graph.New().Then(writers()).Then(readers()) },
		"writers, then readers":  func() *graph.Graph { return graph.New().Add(writers(), readers()) },
		"readers, then writers":  func() *graph.Graph { return graph.New().Add(readers(), writers()) },
		"siblings ordered whole": func() *graph.Graph { w := writers(); return graph.New().Then(w, readers().After(w)) },
		"added in reverse":       func() *graph.Graph { w := writers(); return graph.New().Add(readers().After(w), w) },
		"siblings in a chain": func() *graph.Graph {
			tasks := []*graph.Task{task("", gpu.Mem(x[:1]))}
			for i := 1; i < n; i++ {
				tasks = append(tasks, task("", gpu.Mem(x[i:i+1]), gpu.In(gpu.Mem(x[i/2:i/2+1]))).After(tasks[i-1]))
			}
			return graph.Group(tasks...)
		},
		"nested": func() *graph.Graph {
			g := graph.New()
			for range n {
				g = graph.New().Then(g).Then(task(""))
			}
			return g
		},
	}
}

func TestLargeGraphsGetFewEdges(t *testing.T) {
	const n = 20_000
	for name, build := range large(n) {
		f, err := freeze(build())
		require.NoError(t, err, name)
		count := 0
		for node := range f.DAG.Len() {
			count += len(f.DAG.Preds(node))
		}
		assert.InDelta(t, 1.5*n, count, 0.5*n+1, name)
	}
}

func BenchmarkBuildAndResolve(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		for name, build := range large(n) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					_, err := freeze(build())
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/task")
			})
		}
	}
}
