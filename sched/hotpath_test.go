package sched_test

import (
	"context"
	_ "embed"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// These tests count what each way of launching costs. The benchmark times it, but needs a GPU, so CI cannot run that.

// rows returns rows of empty kernels, of which each follows its three neighbours in the row above.
func rows(tasks, width int) *graph.Graph {
	g, all := graph.New(), make([]graph.Step, tasks)
	for i := range all {
		task := emptyKernel()
		if above := i - width; above >= 0 {
			task.After(all[above-min(i%width, 1) : above+min(width-i%width, 2)]...)
		}
		all[i] = task
		g.Add(task)
	}
	return g
}

func TestARunAllocatesNothingForEachTask(t *testing.T) {
	hops := func(n int) *graph.Graph {
		g := graph.New()
		for range n {
			g.Then(emptyKernel()).Then(do("hop", func() {}))
		}
		return g
	}
	for name, c := range map[string]struct {
		graph  *graph.Graph
		replay bool
		most   float64
	}{
		"a replay with a done flag":    {chain(5, emptyKernel), true, 2},
		"a replay with an event":       {graph.Group(emptyKernel(), emptyKernel()), true, 2},
		"a large replay":               {rows(1000, 8), true, 4},
		"one kernel on a stream":       {chain(1, emptyKernel), false, 2},
		"a chain on a stream":          {chain(1000, emptyKernel), false, 4},
		"a stencil on streams":         {rows(1000, 8), false, 7},
		"a chain of host tasks":        {chain(1000, func() *graph.Task { return do("host", func() {}) }), true, 10},
		"100 hops, with done flags":    {hops(100), true, 10 + 100*5},
		"100 hops, with no CUDA Graph": {hops(100), false, 10 + 100*5},
	} {
		s := newScheduler(t, gputest.Open(t, gputest.Null()), sched.Replay(c.replay))
		once := func() {
			r := s.Submit(context.Background(), c.graph)
			if <-r.Done(); r.Err() != nil {
				t.Fatal(r.Err())
			}
		}
		for range 20 {
			once()
			s.AwaitBuilds()
		}
		got := testing.AllocsPerRun(50, once)
		assert.LessOrEqual(t, got, c.most, name)
	}
}

func TestAFirstRunAllocatesLittleForEachTask(t *testing.T) {
	const tasks = 2000
	s := newScheduler(t, gputest.Open(t, gputest.Null()))
	for name, c := range map[string]struct {
		build func() *graph.Graph
		most  float64
	}{
		"a chain, in batches": {func() *graph.Graph { return chain(tasks, emptyKernel) }, 5.2},
		"a stencil":           {func() *graph.Graph { return rows(tasks, 8) }, 6.2},
	} {
		got := testing.AllocsPerRun(5, func() { require.NoError(t, s.Run(context.Background(), c.build())) }) / tasks
		assert.LessOrEqual(t, got, c.most, name)
	}
}

//go:embed testdata/calls.txt
var goldenCalls string

// describeCalls lists calls with their streams numbered in the order of first use. It leaves out the queries, whose
// number depends on timing, and the making of events, which a pool keeps.
func describeCalls(calls []sim.Call) string {
	var text strings.Builder
	var streams []uintptr
	for _, c := range calls {
		if strings.HasSuffix(c.Name, "Query") || c.Name == "cuEventCreate" {
			continue
		}
		if text.WriteString(c.Name); c.Stream != 0 {
			if !slices.Contains(streams, c.Stream) {
				streams = append(streams, c.Stream)
			}
			fmt.Fprint(&text, " on stream ", slices.Index(streams, c.Stream))
		}
		text.WriteString("\n")
	}
	return text.String()
}

func TestGoldenDriverCalls(t *testing.T) {
	diamond := func(*gpu.Buffer[uint32]) *graph.Graph {
		return graph.New().Then(emptyKernel()).Then(emptyKernel(), emptyKernel()).Then(emptyKernel())
	}
	transfers := func(x *gpu.Buffer[uint32]) *graph.Graph {
		return graph.New().Add(graph.Upload(x, []uint32{1}), add(x, 1), graph.Download([]uint32{0}, x))
	}
	closure := func(x *gpu.Buffer[uint32]) *graph.Graph {
		return graph.New().Add(add(x, 1), replayable(func(on *gpu.Stream) error { return addOn(on, x, 1) }, x))
	}
	chosen := func(x *gpu.Buffer[uint32]) *graph.Graph {
		return graph.New().Add(add(x, 1), late(func() *graph.Task { return add(x, 1) }, x))
	}
	long := func(*gpu.Buffer[uint32]) *graph.Graph { return chain(33, emptyKernel) }
	var text strings.Builder
	for _, c := range []struct {
		title  string
		build  func(*gpu.Buffer[uint32]) *graph.Graph
		before int // runs
	}{
		{"a diamond on streams", diamond, 1},
		{"a diamond, replayed with a done flag", diamond, 8},
		{"transfers on a stream", transfers, 1},
		{"transfers, replayed with an event", transfers, 8},
		{"a chain of 33 in batches of 16", long, 1},
		{"a chain of 33, replayed", long, 8},
		{"a closure on a stream", closure, 1},
		{"a closure, captured", closure, 3},
		{"a closure, replayed", closure, 8},
		{"a Late task on a stream", chosen, 1},
		{"a Late task, replayed", chosen, 8},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, backend := gputest.SimWith(t, gputest.Batches(16), sim.KeepLog())
			x := gputest.Zeros(t, p.Devices()[0], 1)
			defer runtime.KeepAlive(x) // or the log may have its release
			s, g, from := newScheduler(t, p), c.build(x), 0
			for range c.before + 1 {
				synctest.Wait()
				from = len(backend.Log())
				require.NoError(t, run(t, s, g))
			}
			calls := slices.DeleteFunc(backend.Log()[from:], func(c sim.Call) bool { return c.Name == "cuGraphInstantiateWithFlags" })
			fmt.Fprintf(&text, "# %s\n%s\n", c.title, describeCalls(calls))
		})
	}
	checkGolden(t, "calls.txt", goldenCalls, text.String())
}
