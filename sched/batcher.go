package sched

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
)

// ErrOverloaded is the error of a request that finds the queue of a [Batcher] or a [ContinuousBatcher] full.
var ErrOverloaded = errors.New("overloaded: the batcher's queue is full")

var errBatcherClosed = fmt.Errorf("the batcher is %w", gpu.ErrClosed)

// maxBatchSetting bounds each count of a BatchConfig.
const maxBatchSetting = 1 << 24

// BatchConfig configures a [Batcher]. A count of zero takes its default, and none may be above 16,777,216.
type BatchConfig struct {
	// MaxSize is the most requests in a batch. The default is 64.
	MaxSize int
	// MaxQueue is the most requests that wait for a batch. The default is 1,024, or MaxSize if that is more.
	MaxQueue int
	// InFlight is the most batches that run at once: for a Pipeline, its slots. The default is 1.
	InFlight int
	// MaxWait is how long a request waits for others when a batch could start. With zero it does not, and
	// batches form only while InFlight others are running.
	MaxWait time.Duration
}

// Batcher gathers single requests into batches. It has no goroutine while it is idle.
type Batcher[I, O any] struct {
	do      func(context.Context, []I) ([]O, error)
	config  BatchConfig
	ctx     context.Context // of all batches
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex // guards the rest, and the requests' place and batch
	refusal  error      // why no request is taken
	queue    list.List  // of *request[I, O]
	inFlight int
	timer    *time.Timer
}

type request[I, O any] struct {
	ctx     context.Context
	in      I
	out     O
	result  core.Future
	arrived time.Time
	place   *list.Element // while it is queued
	batch   *batch        // once it has been dispatched
}

type batch struct {
	callers int // that still wait
	cancel  context.CancelFunc
}

// NewBatcher returns a batcher that passes batches to do, which returns one output for each input, in order.
// It may reuse that slice, but not memory that an output points to. A Pipeline's Do fits.
//
// The context of a batch has no values, and is cancelled only when all its callers have
// left, or by Close. If do is nil or c is out of range, every request fails and says so.
func NewBatcher[I, O any](do func(context.Context, []I) ([]O, error), c BatchConfig) *Batcher[I, O] {
	b := &Batcher[I, O]{do: do}
	switch {
	case do == nil:
		b.refusal = errors.New("sched.NewBatcher: the function is nil")
	case min(c.MaxSize, c.MaxQueue, c.InFlight) < 0 || c.MaxWait < 0 || max(c.MaxSize, c.MaxQueue, c.InFlight) > maxBatchSetting:
		b.refusal = fmt.Errorf("sched.NewBatcher: %+v has a negative value, or a count above %d", c, maxBatchSetting)
	}
	b.config = BatchConfig{cmp.Or(c.MaxSize, 64), cmp.Or(c.MaxQueue, max(1024, c.MaxSize)), cmp.Or(c.InFlight, 1), c.MaxWait}
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	return b
}

// Do adds in to a batch and returns its output, or the batch's error. It fails at once with [ErrOverloaded] if
// the queue is full. If ctx ends first it returns at once: a request that is still queued is dropped, and a batch
// that has it may go on reading in.
func (b *Batcher[I, O]) Do(ctx context.Context, in I) (out O, err error) {
	if err := core.ContextError(ctx); err != nil {
		return out, err
	}
	r := &request[I, O]{ctx: ctx, in: in, arrived: time.Now()}
	r.result.Init(nil)
	if err := b.enqueue(r); err != nil {
		return out, err
	}
	if err := r.result.Wait(ctx); err != nil {
		b.leave(r)
		return out, err
	}
	return r.out, nil
}

func (b *Batcher[I, O]) enqueue(r *request[I, O]) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusal != nil {
		return b.refusal
	}
	if b.queue.Len() >= b.config.MaxQueue {
		return ErrOverloaded
	}
	r.place = b.queue.PushBack(r)
	b.dispatch()
	return nil
}

func (b *Batcher[I, O]) leave(r *request[I, O]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.place != nil {
		b.queue.Remove(r.place)
	} else if r.batch != nil {
		if r.batch.callers--; r.batch.callers == 0 {
			r.batch.cancel()
		}
	}
}

func (b *Batcher[I, O]) pop() *request[I, O] {
	r := b.queue.Remove(b.queue.Front()).(*request[I, O])
	r.place = nil
	return r
}

// dispatch starts the batches that are due, and sets the timer for the next. The caller holds b.mu.
func (b *Batcher[I, O]) dispatch() {
	c := b.config
	for b.inFlight < c.InFlight && b.queue.Len() > 0 {
		wait := c.MaxWait - time.Since(b.queue.Front().Value.(*request[I, O]).arrived)
		if wait > 0 && b.queue.Len() < min(c.MaxSize, c.MaxQueue) {
			b.wakeAfter(wait)
			return
		}
		var requests []*request[I, O]
		for len(requests) < c.MaxSize && b.queue.Len() > 0 {
			if r := b.pop(); r.ctx.Err() == nil { // else its caller is about to leave
				requests = append(requests, r)
			}
		}
		if len(requests) == 0 {
			continue
		}
		ctx, cancel := context.WithCancel(b.ctx)
		shared := &batch{len(requests), cancel}
		for _, r := range requests {
			r.batch = shared
		}
		b.inFlight++
		b.running.Go(func() {
			defer cancel()
			b.run(ctx, requests)
		})
	}
}

func (b *Batcher[I, O]) wakeAfter(wait time.Duration) {
	if b.timer != nil {
		b.timer.Reset(wait)
		return
	}
	b.timer = time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch()
	})
}

func (b *Batcher[I, O]) run(ctx context.Context, requests []*request[I, O]) {
	ins := make([]I, len(requests))
	for i, r := range requests {
		ins[i] = r.in
	}
	err := protect("batch", func() error {
		outs, err := b.do(ctx, ins)
		if err != nil {
			return err
		}
		if len(outs) != len(requests) {
			return fmt.Errorf("the batch function returned %d outputs for %d inputs", len(outs), len(requests))
		}
		for i, r := range requests { // now, since the next batch may reuse outs
			r.out = outs[i]
		}
		return nil
	})
	if err != nil && b.ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", errBatcherClosed, err)
	}
	// First, so that a caller who comes straight back finds the room.
	b.mu.Lock()
	b.inFlight--
	b.dispatch()
	b.mu.Unlock()
	for _, r := range requests {
		r.result.Resolve(err)
	}
}

// Close fails the queued requests and later ones with gpu.ErrClosed, cancels the batches in flight, and waits
// for them. The batch function must not call it.
func (b *Batcher[I, O]) Close() error {
	b.mu.Lock()
	b.refusal = errBatcherClosed
	for b.queue.Len() > 0 {
		b.pop().result.Resolve(errBatcherClosed)
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	b.mu.Unlock()
	b.stop(errBatcherClosed)
	b.running.Wait()
	return nil
}
