package sched

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxTraced is the most tasks and runs that a Trace keeps.
const maxTraced = 1 << 20

// Trace collects the timelines of runs, up to 1,048,576 tasks and runs in all. Its zero value is ready to use, and any
// goroutine may call its methods.
//
// By default a traced run is not replayed: its GPU tasks are launched one by one, each between two timing events. It is
// therefore a few microseconds a task slower.
type Trace struct {
	// KeepReplay lets traced runs be replayed, so that the trace shows them at nearly their usual speed. All tasks of one replay
	// then share one Span. Set it before the first run.
	KeepReplay bool

	mu      sync.Mutex // guards the rest
	runs    []RunTrace
	size    int
	dropped int
}

type traceKey struct{}

// WithTrace returns a context whose runs are traced: those of Submit, Run and a pipeline's Do and Map, and the runs and
// bodies nested in them. Each is in t by the time its Done closes. With a nil t, they are not traced.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

func traceOf(ctx context.Context) *Trace {
	t, _ := ctx.Value(traceKey{}).(*Trace)
	return t
}

// RunTrace is the timeline of one run.
type RunTrace struct {
	// Body names the If or While of which this is a run of the body. It is empty for a run that was submitted.
	Body string
	// Start is when the run began, after the runs that it was queued behind.
	Start    time.Time
	Duration time.Duration
	Err      error
	// Tasks holds the tasks that ran, in an order in which they can.
	Tasks []Span
	// CriticalPath holds indexes into Tasks: last the task that ended last, and before each the one that it had to wait
	// for longest.
	CriticalPath []int
}

// Span is when and where a task ran.
type Span struct {
	Task string
	// Device is an ID, and Stream a number within the scheduler's streams there. Both are -1 on the host.
	Device, Stream int
	// Start and End count from the run's Start. The device times a GPU task, and its clock is matched to the host's to
	// within a few microseconds.
	Start, End time.Duration
	// Wait is the time from the end of the task's last predecessor, or else from the run's Start, to its own.
	Wait time.Duration
	// Fused names the launch that the task has shared with others, as in "scale + add", and is else empty. The times are then
	// those of the whole launch.
	Fused string
	// ReplayedTasks is zero, unless the span is that of a replay. It is then the number of tasks in that, and Task is the first of them.
	ReplayedTasks int
}

// Runs returns the runs that have ended, in that order.
func (t *Trace) Runs() []RunTrace {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.runs)
}

// Dropped returns how many runs were not traced, because t had no room for them.
func (t *Trace) Dropped() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

// reserve reports whether there is room for a run of so many tasks.
func (t *Trace) reserve(tasks int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size+tasks >= maxTraced {
		t.dropped++
		return false
	}
	t.size += tasks + 1
	return true
}

func (t *Trace) add(run RunTrace) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs = append(t.runs, run)
}
