package sched

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
)

// A pipeline's turns are a semaphore that serves its callers in order. An item takes one turn, and RunBetween takes them all.
const allTurns = math.MaxInt64

// RunBetween runs g while no item is in the pipeline, and returns its error. Use it to read or reset memory that the items share,
// such as running totals. It waits for the items whose Do was called earlier, and later ones wait for it.
//
// If ctx ends it stops waiting, or cancels g and waits for that. One of the pipeline's own tasks that calls it with its context gets
// [ErrDeadlock], and so does a task of g that calls Do.
func (p *Pipeline[I, O]) RunBetween(ctx context.Context, g *graph.Graph) error {
	switch {
	case ctx == nil:
		return errors.New("the context is nil")
	case len(p.enclosingRuns(ctx)) > 0 || p.isBetween(ctx):
		return ErrDeadlock
	case p.turns.Acquire(ctx, allTurns) != nil:
		return core.ContextError(ctx)
	}
	defer p.turns.Release(allTurns)
	if err := p.awaitGuests(ctx); err != nil {
		return err
	}
	// The slots, which are all free, keep Close from cleaning up meanwhile.
	var taken []*Slot[I, O]
	defer func() {
		for _, slot := range taken {
			p.free <- slot
		}
	}()
	for range p.slots {
		slot, err := p.acquire(ctx)
		if err != nil {
			return err
		}
		taken = append(taken, slot)
	}
	run := p.scheduler.submit(context.WithValue(ctx, betweenKey{p}, true), g, callerWaits, nil)
	select {
	case <-run.Done():
	case <-p.closing:
		run.cancel(errCancelledByPipeline)
	case <-ctx.Done():
		run.cancel(core.ContextError(ctx))
	}
	<-run.Done()
	return run.Err()
}

// betweenKey marks the context of a pipeline's RunBetween.
type betweenKey struct{ pipeline dependent }

func (p *Pipeline[I, O]) isBetween(ctx context.Context) bool {
	for r := activeRunOf(ctx); r != nil; r = r.parent() {
		if r.stop.Context.Value(betweenKey{p}) != nil {
			return true
		}
	}
	return false
}

// takeTurn lets an item in. One that another item waits for goes ahead of a RunBetween that is waiting, since that waits for the
// other. It is then a guest, which has no turn.
func (p *Pipeline[I, O]) takeTurn(ctx context.Context) (guest bool, err error) {
	switch {
	case p.turns.TryAcquire(1):
	case p.addGuest(p.enclosingRuns(ctx)):
		return true, nil
	case p.isBetween(ctx):
		return false, ErrDeadlock
	case p.turns.Acquire(ctx, 1) != nil:
		return false, core.ContextError(ctx)
	}
	return false, nil
}

// addGuest reports false if all the hosts have ended, since a RunBetween may then be past awaitGuests.
func (p *Pipeline[I, O]) addGuest(hosts []*Run) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(hosts, func(r *Run) bool { return !r.Ready() }) {
		return false
	}
	if p.guests++; p.guests == 1 {
		p.guestsGone = make(chan struct{})
	}
	return true
}

func (p *Pipeline[I, O]) endTurn(guest bool) {
	if !guest {
		p.turns.Release(1)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.guests--; p.guests == 0 {
		close(p.guestsGone)
	}
}

// awaitGuests waits for those that have outlived their hosts. They may need more slots, so the caller must not hold any.
func (p *Pipeline[I, O]) awaitGuests(ctx context.Context) error {
	p.mu.Lock()
	guests, gone := p.guests, p.guestsGone
	p.mu.Unlock()
	if guests == 0 {
		return nil
	}
	select {
	case <-gone:
		return nil
	case <-ctx.Done():
		return core.ContextError(ctx)
	}
}
