package sched

import (
	"context"
	"runtime/pprof"
	"runtime/trace"
	"time"

	"github.com/braid/braid/internal/ir"
)

// Profilers see a task by its name: pprof in the label "task", Go's tracer as a task and a region, and NVIDIA's tools
// as an NVTX range.

// labelsKey is the key under which package pprof keeps labels in a context. It is private, so it is found by watching a lookup.
var labelsKey = func() any {
	probe := &keyProbe{Context: context.Background()}
	hasLabels(probe)
	return probe.key
}()

type keyProbe struct {
	context.Context
	key any
}

func (p *keyProbe) Value(key any) any {
	p.key = key
	return nil
}

func labelled(ctx context.Context, task string) context.Context {
	return pprof.WithLabels(ctx, pprof.Labels("task", task))
}

func hasLabels(ctx context.Context) (has bool) {
	pprof.ForLabels(ctx, func(string, string) bool {
		has = true
		return false
	})
	return has
}

// makeLabels prepares the labels of each task that has a function, so that a run need not allocate for them.
func makeLabels(g *ir.Graph) (byTask []context.Context) {
	var byName map[string]context.Context
	for id := range g.Ops {
		op := &g.Ops[id]
		if !op.Kind.OnHost() && !op.Kind.CallsUser() {
			continue
		}
		if byTask == nil {
			byTask, byName = make([]context.Context, len(g.Source.Tasks)), map[string]context.Context{}
		}
		if byTask[op.Task] = byName[op.Name]; byTask[op.Task] == nil {
			byTask[op.Task] = labelled(context.Background(), op.Name)
			byName[op.Name] = byTask[op.Task]
		}
	}
	return byTask
}

// setTaskLabels gives the goroutine the labels of Submit's context, and a task's name.
func setTaskLabels(r *Run, op *ir.Op) {
	if c := r.root().context; c.hasLabels {
		pprof.SetGoroutineLabels(labelled(c, op.Name))
	} else {
		pprof.SetGoroutineLabels(r.compiled.labels[op.Task])
	}
}

// clearTaskLabels leaves the goroutine with only the labels of Submit's context.
func clearTaskLabels(r *Run) { pprof.SetGoroutineLabels(r.root().context) }

// annotate is called as a host task starts, and end as it ends.
func (t hostTask) annotate(ctx context.Context) (_ context.Context, end func()) {
	name := t.op.Name
	ctx, traced := trace.NewTask(ctx, name)
	region, endRange := trace.StartRegion(ctx, name), t.scheduler.platform.Range(name)
	start := time.Since(t.started)
	return ctx, func() {
		if t.timing != nil {
			t.timing.marks[t.id] = opMarks{ran: true, start: start, end: time.Since(t.started)}
		}
		endRange()
		region.End()
		traced.End()
	}
}
