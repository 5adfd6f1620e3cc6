package sched_test

import (
	_ "embed"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/sched"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

//go:embed testdata/plans.txt
var goldenPlans string

func describePlan(t *testing.T, s *sched.Scheduler, g *graph.Graph) string {
	frozen, err := (*dag.Graph)(g).Freeze()
	require.NoError(t, err)
	name := func(task int32) string {
		if task == plan.None {
			return "join"
		}
		return frozen.Tasks[task].Name()
	}
	p := must(s.ProgramOf(g)).Plan
	var text strings.Builder
	for i, unit := range p.Units {
		if unit.Segment == plan.None {
			fmt.Fprintf(&text, "unit %d: host %s, then units %v\n", i, name(unit.Task), p.AfterUnit(int32(i)))
			continue
		}
		segment := p.Segments[unit.Segment]
		fmt.Fprintf(&text, "unit %d: device %d, then units %v\n", i, segment.Device, p.AfterUnit(int32(i)))
		for _, step := range segment.Steps {
			fmt.Fprintf(&text, "  lane %d: ", step.Lane)
			switch step.Kind {
			case plan.RunNode:
				fmt.Fprintln(&text, name(segment.Nodes[step.Index].Task))
			case plan.RecordSlot:
				fmt.Fprintln(&text, "record event", step.Index)
			case plan.WaitSlot:
				fmt.Fprintln(&text, "wait for event", step.Index)
			case plan.WaitPort:
				fmt.Fprintln(&text, "wait for port", step.Index)
			case plan.RecordPort:
				fmt.Fprintf(&text, "record port %d, then units %v\n", step.Index, p.AfterPort(step.Index))
			}
		}
	}
	return text.String()
}

func TestGoldenPlans(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Devices(2))
	k := func(name string) *graph.Task { return emptyKernel().Named(name) }
	h := func(name string) *graph.Task { return do(name, func() {}) }
	diamond := func() *graph.Graph { return graph.New().Then(k("a")).Then(k("b"), k("c")).Then(k("d")) }
	x, y := gputest.Zeros(t, p.Devices()[0], 1), gputest.Zeros(t, p.Devices()[0], 1)
	a, b, c, host := k("a"), k("b"), k("c"), h("host")
	first, second := k("first"), k("second")

	var text strings.Builder
	for _, c := range []struct {
		title   string
		streams int
		graph   *graph.Graph
	}{
		{"a chain needs no event but its last", 16, graph.New().Then(k("a")).Then(k("b")).Then(k("c"))},
		{"a diamond needs two waits", 16, diamond()},
		{"a diamond on one stream needs none", 1, diamond()},
		{"an implied edge is dropped", 16, graph.New().Add(a, b.After(a), c.After(a), k("d").After(a, b, c))},
		{"wide stages share a join", 16, graph.New().Then(k("a"), k("b"), k("c"), k("d")).Then(k("e"), k("f"), k("g"), k("h"))},
		{"an edge between segments waits for its task alone", 16,
			graph.New().Add(first, second.After(first), host, k("later").After(first, host))},
		{"an edge between devices is a wait", 16, graph.New().Then(k("a")).Then(k("b").On(p.Devices()[1])).Then(k("c"))},
		{"small transfers are part of the segment", 16, graph.New().Then(h("read")).
			Add(graph.Upload(x, []uint32{0}), graph.Upload(y, []uint32{0}), mix(y, x, 0), graph.Download([]uint32{0}, y))},
	} {
		fmt.Fprintf(&text, "# %s\n%s\n", c.title, describePlan(t, newScheduler(t, p, sched.Streams(c.streams)), c.graph))
	}
	checkGolden(t, "plans.txt", goldenPlans, text.String())
}

// checkGolden compares got with the embedded file, or with -update rewrites the file.
func checkGolden(t *testing.T, file, want, got string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(filepath.Join("testdata", file), []byte(got), 0o600))
		return
	}
	assert.Equal(t, want, got)
}
