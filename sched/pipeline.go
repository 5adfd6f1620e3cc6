package sched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
)

const maxSlots = 1 << 16

var (
	errPipelineClosed      = fmt.Errorf("the pipeline is %w", gpu.ErrClosed)
	errCancelledByPipeline = fmt.Errorf("%w: %w", errPipelineClosed, context.Canceled)
)

// Slot is the place of one item in a [Pipeline]. It has a graph and buffers of its own, which serve one item
// after another.
type Slot[I, O any] struct {
	// Index is the slot's number, from zero. Use it to spread slots over devices.
	Index int
	// In is the item, while the slot's graph runs.
	In I
	// Out is copied to the caller when the graph has succeeded. It must not point into the slot's own memory,
	// which the next item overwrites. After each item, In and Out go back to what the build function left.
	Out O

	blank Result[I, O]
	graph *graph.Graph
	run   atomic.Pointer[Run] // of the item in it

	mu       sync.Mutex // guards cleanups
	cleanups []func() error
}

// Cleanup registers a function to call when the pipeline closes, or fails to be made. They are called last
// first, once nothing runs in any slot. They must not close the pipeline, its scheduler or its platform.
func (s *Slot[I, O]) Cleanup(fn func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fn != nil {
		s.cleanups = append(s.cleanups, fn)
	}
}

func (s *Slot[I, O]) cleanUp() (err error) {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, fn := range slices.Backward(cleanups) {
		err = errors.Join(err, protect("cleanup", fn))
	}
	return err
}

// Result is an item, and its output or its error.
type Result[I, O any] struct {
	In  I
	Out O
	Err error
}

// Pipeline runs items through a fixed number of slots, so that one's upload overlaps another's kernels and a
// third's download, in bounded memory. Any goroutine may call its methods, but its tasks must not close it.
type Pipeline[I, O any] struct {
	scheduler *Scheduler
	slots     []*Slot[I, O]
	free      chan *Slot[I, O]
	graphs    map[*dag.Frozen]struct{} // the slots'
	turns     *semaphore.Weighted      // see allTurns
	closing   chan struct{}
	stopOnce  sync.Once
	close     func() error

	mu         sync.Mutex    // guards the rest
	nested     map[*Run]int  // runs of the slots, and how many of their tasks wait for a slot
	guests     int           // see takeTurn
	guestsGone chan struct{} // closed when that falls to zero
}

// NewPipeline calls build once for each of 1 to 65,536 slots. build allocates what the slot needs, and returns a
// new graph whose host tasks read the slot's In and write its Out. The scheduler's Close closes the pipeline.
func NewPipeline[I, O any](s *Scheduler, slots int, build func(*Slot[I, O]) (*graph.Graph, error)) (_ *Pipeline[I, O], err error) {
	switch {
	case s == nil || build == nil:
		return nil, errors.New("sched.NewPipeline: the scheduler or the build function is nil")
	case slots < 1 || slots > maxSlots:
		return nil, fmt.Errorf("sched.NewPipeline: a pipeline has from 1 to %d slots, not %d", maxSlots, slots)
	}
	p := &Pipeline[I, O]{
		scheduler: s, free: make(chan *Slot[I, O], slots), closing: make(chan struct{}),
		graphs: map[*dag.Frozen]struct{}{}, nested: map[*Run]int{}, turns: semaphore.NewWeighted(allTurns),
	}
	p.close = core.Once(p.shutDown)
	made := false
	defer func() { // also if build panics
		if !made {
			err = errors.Join(err, p.Close())
		}
	}()
	for i := range slots {
		if err := p.addSlot(build); err != nil {
			return nil, fmt.Errorf("slot %d: %w", i, err)
		}
	}
	if made = s.adopt(p); !made {
		return nil, errClosed
	}
	return p, nil
}

func (p *Pipeline[I, O]) addSlot(build func(*Slot[I, O]) (*graph.Graph, error)) (err error) {
	slot := &Slot[I, O]{Index: len(p.slots)}
	p.slots = append(p.slots, slot)
	p.free <- slot
	if slot.graph, err = build(slot); err != nil {
		return err
	}
	slot.blank = Result[I, O]{In: slot.In, Out: slot.Out}
	frozen, err := freeze(slot.graph)
	if err != nil {
		return err
	}
	if _, shared := p.graphs[frozen]; shared {
		return errors.New("its graph is another slot's too: build a new one for each")
	}
	p.graphs[frozen] = struct{}{}
	_, err = p.scheduler.compile(frozen)
	return err
}

// Slots returns the number of slots, which is the most items that run at once.
func (p *Pipeline[I, O]) Slots() int { return len(p.slots) }

// Do waits for a free slot, runs an item in it, and returns the slot's Out.
//
// If ctx ends first, Do returns at once. The item's run is then cancelled, and its slot becomes free when the
// tasks that had started have ended; until then they may still read in.
//
// A Do whose ctx has the values of one of the pipeline's own tasks counts as that task waiting, and gets
// [ErrDeadlock] if all slots then would be. Use a fresh context for work that the task does not wait for.
func (p *Pipeline[I, O]) Do(ctx context.Context, in I) (O, error) { return p.do(ctx, in, ctx.Done()) }

func (p *Pipeline[I, O]) do(ctx context.Context, in I, giveUp <-chan struct{}) (out O, err error) {
	guest, err := p.takeTurn(ctx)
	if err != nil {
		return out, err
	}
	slot, err := p.acquire(ctx)
	if err != nil {
		p.endTurn(guest)
		return out, err
	}
	slot.In = in
	run := p.scheduler.submit(ctx, slot.graph, callerWaits, nil)
	if slot.run.Store(run); p.closed() { // Close may have passed this slot already
		run.cancel(errCancelledByPipeline)
	}
	if err = run.result.Block(ctx, giveUp); err != nil {
		run.cancel(err)
	}
	if !run.Ready() {
		go func() {
			<-run.Done()
			p.release(slot, guest)
		}()
		return out, cmp.Or(err, core.ContextError(ctx))
	}
	if run.Err() == nil {
		out = slot.Out
	}
	p.release(slot, guest)
	return out, run.Err()
}

func (p *Pipeline[I, O]) closed() bool {
	select {
	case <-p.closing:
		return true
	default:
		return false
	}
}

func (p *Pipeline[I, O]) acquire(ctx context.Context) (slot *Slot[I, O], err error) {
	select {
	case slot = <-p.free:
	default:
		if slot, err = p.await(ctx); err != nil {
			return nil, err
		}
	}
	if p.closed() {
		p.free <- slot
		return nil, errPipelineClosed
	}
	return slot, nil
}

// await waits for a slot, unless every slot's item would then be waiting for one.
func (p *Pipeline[I, O]) await(ctx context.Context) (*Slot[I, O], error) {
	if callers := p.enclosingRuns(ctx); len(callers) > 0 {
		defer p.countNested(callers, -1)
		if p.countNested(callers, +1) == len(p.slots) {
			return nil, ErrDeadlock
		}
	}
	select {
	case slot := <-p.free:
		return slot, nil
	case <-p.closing:
		return nil, errPipelineClosed
	case <-ctx.Done():
		return nil, core.ContextError(ctx)
	}
}

// enclosingRuns returns the runs of slots that ctx comes from.
func (p *Pipeline[I, O]) enclosingRuns(ctx context.Context) (runs []*Run) {
	for r := activeRunOf(ctx); r != nil; r = r.parent() {
		if _, own := p.graphs[r.source]; own {
			runs = append(runs, r)
		}
	}
	return runs
}

func (p *Pipeline[I, O]) countNested(runs []*Run, change int) (waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range runs {
		if p.nested[r] += change; p.nested[r] == 0 {
			delete(p.nested, r)
		}
	}
	return len(p.nested)
}

func (p *Pipeline[I, O]) release(slot *Slot[I, O], guest bool) {
	slot.In, slot.Out = slot.blank.In, slot.blank.Out
	slot.run.Store(nil)
	p.free <- slot
	p.endTurn(guest)
}

// Close cancels the items in flight, waits for them, and calls the slots' cleanups. Those items, and later ones,
// fail with gpu.ErrClosed. Later calls return the same result.
func (p *Pipeline[I, O]) Close() error {
	if p == nil {
		return nil
	}
	return p.close()
}

func (p *Pipeline[I, O]) stop() { p.stopOnce.Do(func() { close(p.closing) }) }

func (p *Pipeline[I, O]) shutDown() (err error) {
	p.stop()
	for _, slot := range p.slots {
		if run := slot.run.Load(); run != nil {
			run.cancel(errCancelledByPipeline)
		}
	}
	for range p.slots {
		<-p.free
	}
	for _, slot := range slices.Backward(p.slots) {
		err = errors.Join(err, slot.cleanUp())
	}
	p.scheduler.disown(p)
	return err
}
