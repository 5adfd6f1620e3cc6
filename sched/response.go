package sched

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
)

// ErrSlowReader ends a request of a [ContinuousBatcher] that has more than MaxUnread results waiting to be received.
var ErrSlowReader = errors.New("the request's reader has fallen too far behind: receive its results sooner, or raise MaxUnread")

// responseRoom is the most results that the channel holds. More wait in a list, which takes memory only when it is needed.
const responseRoom = 32

// Response is what one request of a [ContinuousBatcher] yields.
type Response[O any] struct {
	c            chan O
	ctx, batcher context.Context
	maxOverflow  int
	goroutines   *sync.WaitGroup
	finished     atomic.Bool // no more results are taken; set under mu

	mu       sync.Mutex // guards the rest
	overflow []O        // while it is not empty, a goroutine is sending the first
	ended    bool       // the request has left the batcher
	err      error
}

func newResponse[O any](ctx, batcher context.Context, maxUnread int, goroutines *sync.WaitGroup) *Response[O] {
	room := min(maxUnread, responseRoom)
	return &Response[O]{c: make(chan O, room), ctx: ctx, batcher: batcher, maxOverflow: maxUnread - room, goroutines: goroutines}
}

// C returns the channel of the results, in order, for range or select. It is closed behind the last, once the request is in no
// step any more. If the request's context ends, the last results may be left out.
func (r *Response[O]) C() <-chan O { return r.c }

// Err returns why the request has ended, or nil if it has finished without an error. Call it once the channel is closed.
func (r *Response[O]) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *Response[O]) emit(out O) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished.Load() {
		return
	}
	if len(r.overflow) == 0 {
		select {
		case r.c <- out:
			return
		default:
		}
	}
	if len(r.overflow) >= r.maxOverflow {
		r.finishLocked(ErrSlowReader)
		return
	}
	if r.overflow = append(r.overflow, out); len(r.overflow) == 1 {
		r.goroutines.Go(func() { r.forward(out) })
	}
}

// forward sends the overflow, of which next is the first.
func (r *Response[O]) forward(next O) {
	for more := true; more; {
		var err error
		select {
		case r.c <- next:
		case <-r.ctx.Done():
			err = core.ContextError(r.ctx)
		case <-r.batcher.Done():
			err = errBatcherClosed
		}
		next, more = r.advance(err)
	}
}

// advance drops the first of the overflow, or after an error all of it.
func (r *Response[O]) advance(err error) (next O, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.finished.Store(true)
		r.err = cmp.Or(r.err, err)
	} else if r.overflow = r.overflow[1:]; len(r.overflow) > 0 {
		return r.overflow[0], true
	}
	if r.overflow = nil; r.ended {
		close(r.c)
	}
	return next, false
}

func (r *Response[O]) finish(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishLocked(err)
}

func (r *Response[O]) finishLocked(err error) {
	if !r.finished.Swap(true) {
		r.err = err
	}
}

// end is called once, when the request has left the batcher.
func (r *Response[O]) end(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishLocked(err)
	if r.ended = true; len(r.overflow) == 0 {
		close(r.c)
	}
}
