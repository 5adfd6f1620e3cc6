package plan_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid/braid/internal/plan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// set is a set of tasks.
type set = *big.Int

func union(sets ...set) set {
	all := new(big.Int)
	for _, s := range sets {
		all.Or(all, s)
	}
	return all
}

func with(s set, task int32) set {
	if task == plan.None {
		return s
	}
	return new(big.Int).SetBit(s, int(task), 1)
}

func subset(a, b set) bool { return new(big.Int).AndNot(a, b).Sign() == 0 }

// randomGraph returns tasks with backward edges and uses, and each task's ancestors by brute force.
func randomGraph(r *rand.Rand, n int) (*plan.Written, []set) {
	w := &plan.Written{Tasks: make([]plan.Declared, n), Nodes: n}
	ancestors := make([]set, n)
	space, atomics := 1+r.IntN(n), r.IntN(3)
	for i := range w.Tasks {
		t := &w.Tasks[i]
		t.Mirror, t.Uses.Lo, ancestors[i] = int32(i), int32(len(w.Uses)), union()
		for range r.IntN(3) {
			lo := uintptr(r.IntN(space))
			length := []int{1, 1, 2, space}[r.IntN(4)]
			w.Uses = append(w.Uses, plan.Use{Lo: lo, Hi: lo + 1 + uintptr(r.IntN(length)), Kind: plan.UseKind(min(r.IntN(2+3*atomics), 1+r.IntN(2)))})
		}
		t.Uses.Hi = int32(len(w.Uses))
		for j := range i {
			named := r.IntN(2*i) == 0
			if named {
				w.Edges = append(w.Edges, plan.Edge{From: int32(j), To: int32(i)})
			}
			if named || conflict(usesOf(w, i), usesOf(w, j)) {
				ancestors[i] = union(ancestors[i], with(ancestors[j], int32(j)))
			}
		}
	}
	return w, ancestors
}

// layers returns rows of tasks, of which each names all of the row above.
func layers(n, width int) (*plan.Written, []set) {
	w := &plan.Written{Tasks: make([]plan.Declared, n), Nodes: n}
	ancestors := make([]set, n)
	for i := range w.Tasks {
		w.Tasks[i].Mirror, ancestors[i] = int32(i), union()
		for row, j := i/width, max(i/width-1, 0)*width; j < row*width; j++ {
			w.Edges = append(w.Edges, plan.Edge{From: int32(j), To: int32(i)})
			ancestors[i] = union(ancestors[i], with(ancestors[j], int32(j)))
		}
	}
	return w, ancestors
}

func TestTasksThatNameTheSamePredecessorsShareTheirWaits(t *testing.T) {
	w, _ := layers(16, 8)
	g, err := plan.Resolve(w, nil)
	require.NoError(t, err)
	p := plan.Schedule(g, make([]plan.Placed, 16), 8, nil)
	steps := p.Segments[0].Steps
	require.Len(t, slices.DeleteFunc(slices.Clone(steps), func(s plan.Step) bool { return s.Kind != plan.WaitSlot }), 7+7)
	require.EqualValues(t, 16, p.ShapeOf(p.Segments[0], func(int32) plan.NodeKind { return plan.Normal }).Graph.Len(), "a CUDA Graph is faster with no join")
}

func usesOf(w *plan.Written, task int) []plan.Use {
	return w.Uses[w.Tasks[task].Uses.Lo:w.Tasks[task].Uses.Hi]
}

func conflict(a, b []plan.Use) bool {
	return slices.ContainsFunc(a, func(u plan.Use) bool {
		return slices.ContainsFunc(b, func(v plan.Use) bool {
			return u.Lo < v.Hi && v.Lo < u.Hi && (u.Kind != v.Kind || u.Kind == plan.Write)
		})
	})
}

// ancestorsIn returns each node's ancestors, with the tasks named by task.
func ancestorsIn(g *plan.DAG, task func(int32) int32) []set {
	all := make([]set, g.Len())
	for n := range g.Len() {
		all[n] = union()
		for _, p := range g.Preds(n) {
			all[n] = union(all[n], with(all[p], task(g.Task[p])))
		}
	}
	return all
}

func itself(task int32) int32 { return task }

func TestResolveGivesExactlyTheAncestorsThatConflictsAndEdgesCallFor(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := 1 + r.IntN(120)
		if seed == 0 {
			n = 2500 // beyond the window in which implied edges are found
		}
		w, want := randomGraph(r, n)
		g, err := plan.Resolve(w, nil)
		require.NoError(t, err)
		for node, got := range ancestorsIn(g, itself) {
			if task := g.Task[node]; task != plan.None {
				require.Zero(t, want[task].Cmp(got), "seed %d, task %d", seed, task)
			}
		}
	}
}

// replay follows a plan, and works out what has ended, and which host tasks were waited for, when each task starts.
type replay struct {
	*plan.Plan
	ended, waited []set // by unit: when it starts
	before, hosts []set // by task
	ports         []set
	waits         []int32
}

func (r *replay) release(next []int32, ended, waited set) {
	for _, u := range next {
		r.ended[u], r.waited[u] = union(r.ended[u], ended), union(r.waited[u], waited)
		if r.waits[u]--; r.waits[u] == 0 {
			r.run(u)
		}
	}
}

func (r *replay) run(u int32) {
	unit, ended, waited := r.Units[u], r.ended[u], r.waited[u]
	if unit.Segment == plan.None {
		if unit.Task != plan.None && r.before[unit.Task] == nil { // else it is an epilogue
			r.before[unit.Task], r.hosts[unit.Task] = ended, waited
			waited = with(waited, unit.Task)
		}
		r.release(r.AfterUnit(u), with(ended, unit.Task), waited)
		return
	}
	s := r.Segments[unit.Segment]
	lanes, slots := slices.Repeat([]set{ended}, s.Lanes), make([]set, s.Slots)
	for _, step := range s.Steps {
		switch lane := &lanes[step.Lane]; step.Kind {
		case plan.RunNode:
			task := s.Nodes[step.Index].Task
			r.before[task], r.hosts[task], *lane = *lane, waited, with(*lane, task)
		case plan.RecordSlot:
			slots[step.Index] = *lane
		case plan.WaitSlot:
			*lane = union(*lane, slots[step.Index])
		case plan.RecordPort:
			r.ports[step.Index] = *lane
		case plan.WaitPort:
			*lane = union(*lane, r.ports[step.Index])
		}
	}
	r.release(r.AfterUnit(u), ended, waited)
	for _, port := range s.Ports {
		r.release(r.AfterPort(port), r.ports[port], waited)
	}
}

func TestPlansKeepEveryEdgeAndWaitForNoOtherHostTask(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		n, lanes, devices, hostOdds := 1+r.IntN(150), 1+r.IntN(20), 1+r.IntN(3), 2+r.IntN(20)
		w, ancestors := randomGraph(r, n)
		if seed%5 == 0 {
			w, ancestors = layers(n, 3+r.IntN(10))
		}
		temp := plan.BorrowWorkspace() // with the leftovers of earlier seeds in it
		g, err := plan.Resolve(w, temp)
		require.NoError(t, err)
		temp = reuse(temp)
		tasks := make([]plan.Placed, n)
		for i := range tasks {
			rarely := func() bool { return r.IntN(10) == 0 }
			tasks[i] = plan.Placed{
				Device: int16(r.IntN(devices)), NotReplayable: rarely(), Watched: rarely(), WaitOnHost: rarely(), Epilogue: rarely(),
				OwnSegment: rarely(), Urgent: rarely(),
			}
			if r.IntN(hostOdds) == 0 {
				tasks[i] = plan.Placed{Device: plan.None}
			}
		}
		p := plan.Schedule(g, tasks, lanes, temp)
		reuse(temp).Return()

		none := slices.Repeat([]set{union()}, len(p.Units))
		run := &replay{p, none, slices.Clone(none), make([]set, n), make([]set, n), make([]set, len(p.Ports)), slices.Clone(p.Waits)}
		for _, root := range p.Roots {
			run.run(root)
		}
		for task, want := range ancestors {
			require.NotNil(t, run.before[task], "seed %d: task %d never runs", seed, task)
			require.True(t, subset(want, run.before[task]), "seed %d: task %d starts early", seed, task)
			require.True(t, subset(run.hosts[task], want), "seed %d: task %d waits for a stranger", seed, task)
			require.True(t, !tasks[task].WaitOnHost || subset(want, run.ended[unitOf(p, int32(task))]), "seed %d: task %d is enqueued early", seed, task)
			require.True(t, !tasks[task].OwnSegment || len(p.Segments[p.Units[p.Places[task].Unit].Segment].Nodes) == 1, "seed %d: task %d shares its segment", seed, task)
		}
		for _, s := range p.Segments {
			require.LessOrEqual(t, s.Lanes, lanes)
			require.LessOrEqual(t, s.Urgent, plan.UrgentShare(lanes))
			for _, node := range s.Nodes {
				require.Equal(t, node.Task != plan.None && tasks[node.Task].Urgent && lanes > 1, int(node.Lane) >= s.Lanes-s.Urgent, "seed %d", seed)
			}
			checkSegment(t, p, s, run, ancestors)
		}
	}
}

// reuse returns a workspace, and borrows it again after filling it with garbage.
func reuse(w *plan.Workspace) *plan.Workspace {
	w.Return()
	w = plan.BorrowWorkspace()
	for range 200 {
		copy(plan.Temp[int32](w, 64), slices.Repeat([]int32{-7}, 64))
	}
	w.Return()
	return plan.BorrowWorkspace()
}

func unitOf(p *plan.Plan, task int32) int32 {
	return p.Segments[slices.IndexFunc(p.Segments, func(s *plan.Segment) bool {
		return slices.ContainsFunc(s.Nodes, func(n plan.Node) bool { return n.Task == task })
	})].Unit
}

// checkSegment checks that a segment's tails cover it, and that its CUDA Graph has its edges and no others.
func checkSegment(t *testing.T, p *plan.Plan, s *plan.Segment, run *replay, ancestors []set) {
	members, covered := union(), union()
	inside := make([]set, len(s.Nodes))
	want := map[int32]set{}
	for i, node := range s.Nodes {
		members, inside[i] = with(members, node.Task), union()
		for _, a := range s.After(int32(i)) {
			inside[i] = union(inside[i], with(inside[a], s.Nodes[a].Task))
		}
		want[node.Task] = inside[i]
		if node.Port != plan.None && p.Ports[node.Port].Tail {
			covered = union(covered, run.ports[node.Port])
		}
	}
	require.True(t, subset(members, covered))

	l := p.ShapeOf(s, func(int32) plan.NodeKind { return plan.Normal })
	taskOf := func(item int32) int32 {
		if item == plan.None {
			return plan.None
		}
		return l.Items[item].Task
	}
	lanes := 1 + len(s.Nodes)%4
	narrow := l.OnLanes(lanes)
	require.LessOrEqual(t, narrow.Width(), lanes)
	for node, got := range ancestorsIn(narrow.Graph, taskOf) {
		if task := taskOf(narrow.Graph.Task[node]); task != plan.None {
			require.True(t, subset(want[task], got))
		}
	}
	earlier := union() // the tasks of the pieces so far
	for _, piece := range l.Pieces(8 + lanes) {
		require.LessOrEqual(t, int(piece.Len()), 8+lanes)
		all := earlier
		for node, got := range ancestorsIn(piece, taskOf) {
			if task := taskOf(piece.Task[node]); task != plan.None {
				require.True(t, subset(want[task], union(earlier, got)))
				all = with(all, task)
			}
		}
		earlier = all
	}
	require.Zero(t, members.Cmp(earlier))
	chains := slices.Repeat([]set{union()}, l.Chains)
	for node, got := range ancestorsIn(l.Graph, taskOf) {
		item := l.Graph.Task[node]
		if item == plan.None {
			continue
		}
		it := l.Items[item]
		if it.Task != plan.None {
			require.Zero(t, want[it.Task].Cmp(got))
			require.True(t, subset(got, ancestors[it.Task]))
			continue
		}
		at := p.Ports[it.Port].Node
		require.Zero(t, with(inside[at], s.Nodes[at].Task).Cmp(got))
		if p.Ports[it.Port].Polled {
			require.True(t, subset(chains[it.Chain], got))
			chains[it.Chain] = got
		}
	}
}
