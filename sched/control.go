package sched

import (
	"context"
	"fmt"
	"sync"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/plan"
)

// The body of an If or a While is a graph with runs of its own, so it is planned and replayed like any other. The
// outermost run, its root, holds its memory and gives its tasks their context.

func (b *binding) bindBodies(task int32) error {
	t := &b.tasks[task]
	t.role = hostControl
	var bodies [2]*binding
	for i, frozen := range t.Control.Bodies {
		if frozen == nil {
			continue
		}
		body := b.scheduler.newBinding(frozen, b.audit)
		if body.err != nil {
			return body.err
		}
		bodies[i], body.queue = body, new(queue)
		for _, p := range body.pools {
			b.use(p.device)
		}
		b.scratch.inherit(&body.scratch)
	}
	if b.bodies == nil {
		b.bodies = map[int32][2]*binding{}
	}
	b.bodies[task] = bodies
	return nil
}

// withBodies yields b, and its bodies at all depths.
func (b *binding) withBodies(yield func(*binding) bool) {
	for pending := []*binding{b}; len(pending) > 0; pending = pending[1:] {
		if pending[0] == nil {
			continue
		}
		if !yield(pending[0]) {
			return
		}
		for _, bodies := range pending[0].bodies {
			pending = append(pending, bodies[:]...)
		}
	}
}

// allMemory returns what the graph and its bodies use.
func (b *binding) allMemory() (all []heldMemory) {
	if b.bodies == nil {
		return b.memory
	}
	seen := map[*core.Allocation]struct{}{}
	for part := range b.withBodies {
		for _, m := range part.memory {
			if _, known := seen[m.Allocation]; !known {
				seen[m.Allocation], all = struct{}{}, append(all, m)
			}
		}
	}
	return all
}

func (b *binding) loadBodies(task int32) error {
	for _, body := range b.bodies[task] {
		if body == nil || body.loaded {
			continue
		}
		switch at, err := body.load(); {
		case err == nil:
		case at == plan.None || body.tasks[at].role == hostControl:
			return err
		default:
			return body.tasks[at].failure(err)
		}
	}
	return nil
}

// bodyOf says whose body a run is running.
type bodyOf struct {
	root  *Run
	task  *dag.Spec
	round int // from one, in a While
}

// root returns the run that was submitted, of which r is or runs a part.
func (r *Run) root() *Run {
	if r.body != nil {
		return r.body.root
	}
	return r
}

// bodyError is the error of a body's run, and where that was.
type bodyError struct {
	task  string
	round int
	err   error
}

func (e *bodyError) Error() string {
	if e.round == 0 {
		return fmt.Sprintf("in %q: %v", e.task, e.err)
	}
	return fmt.Sprintf("in round %d of %q: %v", e.round, e.task, e.err)
}

func (e *bodyError) Unwrap() error { return e.err }

// explain names only the innermost body, so that an error's size does not grow with the depth.
func (b *bodyOf) explain(err error) error {
	if _, explained := err.(*bodyError); explained || err == nil { //nolint:errorlint // a nested Run's may be further in
		return err
	}
	return &bodyError{b.task.Name, b.round, err}
}

// control carries out an If or a While.
func (r *Run) control(ctx context.Context, task int32) error {
	t, bodies := &r.binding.tasks[task], r.binding.bodies[task]
	if t.Control.Loop {
		return r.loop(ctx, task, bodies[0])
	}
	holds, err := t.Control.Cond(ctx)
	body := bodies[1]
	if holds {
		body = bodies[0]
	}
	if err != nil || body == nil {
		return t.failure(err)
	}
	inner := r.startBody(ctx, body, bodyOf{r.root(), t.Spec, 0})
	r.decide(task, inner)
	return inner.awaitBody()
}

func (r *Run) loop(ctx context.Context, task int32, body *binding) error {
	t := &r.binding.tasks[task]
	var last *Run
	defer func() { // also if the condition panics
		if last != nil {
			r.decide(task, last)
		}
	}()
	for round := 1; ; round++ {
		if again, err := t.Control.Cond(ctx); err != nil || !again {
			return t.failure(err)
		}
		last = r.startBody(ctx, body, bodyOf{r.root(), t.Spec, round})
		if err := last.awaitBody(); err != nil {
			return err
		}
	}
}

func (r *Run) startBody(ctx context.Context, body *binding, of bodyOf) *Run {
	inner := &Run{scheduler: r.scheduler, ctx: ctx, graph: body.graph, body: &of}
	inner.result.Init(nil)
	if inner.enlist(body) != nil {
		return inner.refuse(errCancelledByClose) // its root holds the memory, so nothing else can refuse it
	}
	inner.join(true)
	return inner
}

// awaitBody waits for a body's run, and lets it have the places of the task that started it.
func (r *Run) awaitBody() error {
	if len(r.body.task.Limits) > 0 {
		defer core.YieldLimits(r.ctx)()
	}
	<-r.Done()
	return r.body.explain(r.Err())
}

// innerState is what a run knows of its bodies' futures.
type innerState struct {
	branches map[int32]*branch // by task; under the run's lock

	mu      sync.Mutex // guards futures, and is held until a new one is in its place
	futures map[*dag.Task]*core.Future
}

// branch is an If or a While in one run.
type branch struct {
	run     *Run // of the body that was chosen, or of the last round; nil until that is known
	pending []innerFuture
}

// innerFuture is a future, and the rest of the way to its task.
type innerFuture struct {
	*core.Future
	path []*dag.Task
}

var errNotChosen = fmt.Errorf("%w: its body was not run", ErrSkipped)

// innerLocked returns r.inner, which it makes if need be. The caller holds r.mu.
func (r *Run) innerLocked() *innerState {
	if r.inner == nil {
		r.inner = &innerState{branches: map[int32]*branch{}}
	}
	return r.inner
}

func (in *innerState) branch(task int32) *branch {
	if in.branches[task] == nil {
		in.branches[task] = new(branch)
	}
	return in.branches[task]
}

// innerFuture returns the future of the task at the end of path.
func (r *Run) innerFuture(path []*dag.Task) *core.Future {
	r.mu.Lock()
	in := r.innerLocked()
	r.mu.Unlock()
	in.mu.Lock()
	defer in.mu.Unlock()
	t := path[len(path)-1]
	if in.futures[t] == nil {
		if in.futures == nil {
			in.futures = map[*dag.Task]*core.Future{}
		}
		in.futures[t] = core.NewFuture((*runGuard)(r))
		r.pass(innerFuture{in.futures[t], path})
	}
	return in.futures[t]
}

// pass hands f down to the run that has its task, or leaves it with the first task that has yet to decide.
func (r *Run) pass(f innerFuture) {
	for r != nil {
		task, chosen := r.graph.Index(f.path[0])
		if !chosen {
			f.Resolve(errNotChosen)
			return
		}
		f.path = f.path[1:]
		r = r.take(task, f)
	}
}

// take keeps f, or returns the run to pass it to.
func (r *Run) take(task int32, f innerFuture) *Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(f.path) == 0 {
		r.follow(task, f.Future)
		return nil
	}
	b := r.innerLocked().branch(task)
	if b.run == nil {
		b.pending = append(b.pending, f)
		if r.settleBranch(task); !f.Ready() {
			r.watchContext()
		}
	}
	return b.run
}

// decide says which run the futures of a task's bodies follow.
func (r *Run) decide(task int32, inner *Run) {
	r.mu.Lock()
	b := r.innerLocked().branch(task)
	pending := b.pending
	b.run, b.pending = inner, nil
	r.mu.Unlock()
	for _, f := range pending {
		inner.pass(f)
	}
}

// settleBranch skips the futures of a task's bodies if the task has ended without running one. The caller holds r.mu.
func (r *Run) settleBranch(task int32) {
	b := r.inner.branches[task]
	if b == nil || len(b.pending) == 0 {
		return
	}
	known, err := r.outcome(task)
	if !known {
		return
	}
	reason := errNotChosen
	if err != nil {
		reason = skipped(err)
	}
	for _, f := range b.pending {
		f.Resolve(reason)
	}
	b.pending = nil
}
