package sched

import (
	"context"
	"runtime/pprof"
	"runtime/trace"
	"time"
)

// Profilers see a task by its name: pprof in the label "task", Go's tracer as a task and a region, and NVIDIA's tools
// as an NVTX range.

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

// makeLabels prepares each task's, so that a run need not allocate for them.
func (b *binding) makeLabels() {
	byName := map[string]context.Context{}
	for i := range b.tasks {
		if t := &b.tasks[i]; t.role.onHost() || t.role.callsUser() {
			if t.labels = byName[t.Name]; t.labels == nil {
				t.labels = labelled(context.Background(), t.Name)
				byName[t.Name] = t.labels
			}
		}
	}
}

// label gives the run's own goroutine the labels of Submit's context, and a task's name.
func (w worker) label(t *boundTask) {
	if w.call.labelled = true; w.run.ownLabels {
		pprof.SetGoroutineLabels(labelled(w.run.ctx, t.Name))
	} else {
		pprof.SetGoroutineLabels(t.labels)
	}
}

func (w worker) unlabel() {
	if w.call != nil && w.call.labelled {
		w.call.labelled = false
		pprof.SetGoroutineLabels(w.run.ctx)
	}
}

// watched reports whether anybody asks more of a host task than its label.
func (r *Run) watched() bool { return r.timing != nil || r.scheduler.profiled || trace.IsEnabled() }

// annotate is called as a host task starts, and end as it ends.
func (r *Run) annotate(ctx context.Context, task int32) (_ context.Context, end func()) {
	name := r.binding.tasks[task].Name
	ctx, traced := trace.NewTask(ctx, name)
	region, endRange := trace.StartRegion(ctx, name), r.scheduler.platform.Range(name)
	start := time.Since(r.started)
	return ctx, func() {
		if r.timing != nil {
			r.timing.marks[task] = taskMarks{ran: true, start: start, end: time.Since(r.started)}
		}
		endRange()
		region.End()
		traced.End()
	}
}
