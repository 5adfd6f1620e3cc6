package sched

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/braid/braid/internal/core"
)

// ContinuousConfig configures a [ContinuousBatcher]. A count of zero takes its default, and none may be above 16,777,216.
type ContinuousConfig struct {
	// Slots is the most requests that take part in a step. The default is 64.
	Slots int
	// MaxQueue is the most requests that wait for a slot. The default is 1,024.
	MaxQueue int
	// MaxUnread is the most results of one request that wait for its reader. One more ends the request with [ErrSlowReader].
	// The default is 65,536.
	MaxUnread int
}

// ContinuousBatcher serves requests that each take many steps, as the tokens of a language model do. It calls one function for each
// step, with all requests that are under way. They join and leave between two steps, so none waits for a longer one to end.
//
// Any goroutine may call its methods. It has no goroutine while it is idle and all results have been received.
type ContinuousBatcher[I, O any] struct {
	step    func(context.Context, []*Sequence[I, O]) error
	config  ContinuousConfig
	ctx     context.Context // of all steps
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex // guards the rest, and the sequences' places
	refusal  error      // why no request is taken
	queue    list.List  // of *Sequence[I, O]
	active   []*Sequence[I, O]
	free     []int // slots that have been given back. With those of active, they are all that have been used
	stepping bool  // a goroutine is in serve
}

// NewContinuousBatcher returns a batcher that calls step over and over, one call at a time, while there are requests. step advances
// each sequence of the batch, and calls its Emit and Finish as it sees fit.
//
// step must not return before the work that it has started has ended, since a slot may then go to another request. [Scheduler.Run]
// sees to that. Its context has no values, and is cancelled only by Close. Its error or its panic ends all sequences of that step
// that had not finished. If step is nil or c is out of range, every request fails and says so.
func NewContinuousBatcher[I, O any](step func(ctx context.Context, batch []*Sequence[I, O]) error, c ContinuousConfig) *ContinuousBatcher[I, O] {
	b := &ContinuousBatcher[I, O]{step: step}
	switch {
	case step == nil:
		b.refusal = errors.New("sched.NewContinuousBatcher: the function is nil")
	case min(c.Slots, c.MaxQueue, c.MaxUnread) < 0 || max(c.Slots, c.MaxQueue, c.MaxUnread) > maxBatchSetting:
		b.refusal = fmt.Errorf("sched.NewContinuousBatcher: %+v has a negative count, or one above %d", c, maxBatchSetting)
	}
	b.config = ContinuousConfig{cmp.Or(c.Slots, 64), cmp.Or(c.MaxQueue, 1024), cmp.Or(c.MaxUnread, 1<<16)}
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	return b
}

// Submit adds a request, which joins the next step once it has a slot. It does not wait. It fails with [ErrOverloaded] if all slots
// are taken and the queue is full.
//
// When ctx ends, the request leaves the queue at once, or its slot after the step that is in progress. End ctx if you stop
// receiving its results.
func (b *ContinuousBatcher[I, O]) Submit(ctx context.Context, in I) (*Response[O], error) {
	if ctx == nil {
		return nil, errors.New("the context is nil")
	}
	if err := core.ContextError(ctx); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.refusal != nil:
		return nil, b.refusal
	case b.queue.Len() >= b.config.MaxQueue:
		return nil, ErrOverloaded
	}
	s := &Sequence[I, O]{In: in, response: newResponse[O](ctx, b.ctx, b.config.MaxUnread, &b.running)}
	if len(b.active) < b.config.Slots {
		b.admitLocked(s)
	} else {
		s.place, s.unwatch = b.queue.PushBack(s), context.AfterFunc(ctx, func() { b.withdraw(s) })
	}
	return s.response, nil
}

func (b *ContinuousBatcher[I, O]) withdraw(s *Sequence[I, O]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.place != nil {
		b.unqueueLocked(s.place).response.end(core.ContextError(s.response.ctx))
	}
}

func (b *ContinuousBatcher[I, O]) unqueueLocked(place *list.Element) *Sequence[I, O] {
	s := b.queue.Remove(place).(*Sequence[I, O])
	s.place = nil
	s.unwatch()
	return s
}

func (b *ContinuousBatcher[I, O]) admitLocked(s *Sequence[I, O]) {
	if s.slot = len(b.active); len(b.free) > 0 {
		s.slot, b.free = b.free[len(b.free)-1], b.free[:len(b.free)-1]
	}
	if b.active = append(b.active, s); !b.stepping {
		b.stepping = true
		b.running.Go(b.serve)
	}
}

// serve takes steps until there is no request.
func (b *ContinuousBatcher[I, O]) serve() {
	var batch, given []*Sequence[I, O]
	defer func() {
		if len(batch) > 0 { // the step has panicked or called Goexit
			b.endStep(batch, abnormalExit("step", recover()))
			b.running.Go(b.serve)
		}
	}()
	for batch = b.nextBatch(nil); len(batch) > 0; batch = b.nextBatch(batch[:0]) {
		given = append(given[:0], batch...) // which the function may reorder
		b.endStep(batch, b.step(b.ctx, given))
	}
}

func (b *ContinuousBatcher[I, O]) endStep(batch []*Sequence[I, O], err error) {
	if err != nil && b.ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", errBatcherClosed, err)
	}
	for _, s := range batch {
		if s.steps++; err != nil {
			s.Finish(err)
		}
	}
}

// nextBatch lets sequences leave and join, and appends those that are then under way. It is called only between steps.
func (b *ContinuousBatcher[I, O]) nextBatch(batch []*Sequence[I, O]) []*Sequence[I, O] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active = slices.DeleteFunc(b.active, func(s *Sequence[I, O]) bool {
		err := cmp.Or(b.refusal, core.ContextError(s.response.ctx))
		leaves := err != nil || s.response.finished.Load()
		if leaves {
			b.free = append(b.free, s.slot)
			s.response.end(err)
		}
		return leaves
	})
	for len(b.active) < b.config.Slots && b.queue.Len() > 0 {
		b.admitLocked(b.unqueueLocked(b.queue.Front()))
	}
	b.stepping = len(b.active) > 0
	return append(batch, b.active...)
}

// Close cancels the step that is in progress, and waits for it. All requests that have not ended, and later ones, fail with
// gpu.ErrClosed. So do those whose readers are far behind, and the results that their channels have no room for are dropped. The
// step function must not call it.
func (b *ContinuousBatcher[I, O]) Close() error {
	b.mu.Lock()
	b.refusal = errBatcherClosed
	for b.queue.Len() > 0 {
		b.unqueueLocked(b.queue.Front()).response.end(errBatcherClosed)
	}
	b.mu.Unlock()
	b.stop(errBatcherClosed)
	b.running.Wait()
	return nil
}

// Sequence is a request of a [ContinuousBatcher], as the step function sees it. Its methods are for use during a step.
type Sequence[I, O any] struct {
	// In is what was submitted. The step function may change it, to keep state from one step to the next.
	In I

	slot, steps int
	response    *Response[O]
	place       *list.Element // while it is queued
	unwatch     func() bool   // likewise
}

// Slot returns a number below the batcher's Slots, which no other sequence has until this one's last step has ended. Use it to
// choose the sequence's part of a cache.
func (s *Sequence[I, O]) Slot() int { return s.slot }

// Steps returns how many steps the sequence has been in before this one. At zero, its slot holds what an earlier request left.
func (s *Sequence[I, O]) Steps() int { return s.steps }

// Emit sends a result to the request's reader. It never waits. After Finish, it does nothing.
func (s *Sequence[I, O]) Emit(out O) { s.response.emit(out) }

// Finish makes this step the sequence's last. err, which may be nil, becomes that of its Response. Only the first call counts.
func (s *Sequence[I, O]) Finish(err error) { s.response.finish(err) }
