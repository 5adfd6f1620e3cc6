package sched

import (
	"context"
	"sync/atomic"
)

// MapOption configures [Pipeline.Map].
type MapOption func(*mapConfig)

type mapConfig struct{ inOrder bool }

// InOrder delivers results in the order of their items, rather than as they finish.
func InOrder() MapOption { return func(c *mapConfig) { c.inOrder = true } }

// Map runs each item from in, and sends its result, which may be an error. It takes at most two items for each
// slot ahead of the receiver, so a slow receiver holds the sender back.
//
// The channel is closed once in is closed, ctx has ended or the pipeline is closed, and nothing of the items
// taken runs any more. In the last two cases Map stops waiting for the receiver, and drops the results for which
// the channel has no room. On a pipeline that is closed already it sends one result, with that error.
func (p *Pipeline[I, O]) Map(ctx context.Context, in <-chan I, opts ...MapOption) <-chan Result[I, O] {
	m := &mapping[I, O]{Pipeline: p, ctx: ctx, in: in, out: make(chan Result[I, O], len(p.slots)), next: make(chan chan struct{}, 1)}
	for _, opt := range opts {
		opt(&m.mapConfig)
	}
	if p.closed() {
		m.out <- Result[I, O]{Err: errPipelineClosed}
		close(m.out)
		return m.out
	}
	m.next <- nil
	m.workers.Store(int32(len(p.slots)))
	for range p.slots {
		go m.work()
	}
	return m.out
}

// mapping is one call of Map. Each of its workers has one item at a time.
type mapping[I, O any] struct {
	*Pipeline[I, O]
	mapConfig
	ctx context.Context
	in  <-chan I
	out chan Result[I, O]
	// next is the right to take an item. It carries what closes when the last item's result has gone, if
	// results go in order.
	next    chan chan struct{}
	workers atomic.Int32
	dropped atomic.Bool
}

func (m *mapping[I, O]) work() {
	for m.step() {
	}
	if m.workers.Add(-1) == 0 {
		close(m.out)
	}
}

func (m *mapping[I, O]) step() (more bool) {
	turn := <-m.next
	item, ok := m.take()
	if !ok {
		m.next <- turn
		return false
	}
	var sent chan struct{}
	if m.inOrder {
		sent = make(chan struct{})
		defer close(sent)
	}
	m.next <- sent

	out, err := m.do(m.ctx, item, nil)
	if turn != nil {
		<-turn
	}
	m.send(Result[I, O]{item, out, err})
	return true
}

func (m *mapping[I, O]) take() (item I, ok bool) {
	if m.ctx.Err() != nil || m.closed() {
		return item, false
	}
	select {
	case item, ok = <-m.in:
	case <-m.ctx.Done():
	case <-m.closing:
	}
	return item, ok
}

func (m *mapping[I, O]) send(r Result[I, O]) {
	if m.inOrder && m.dropped.Load() {
		return // so that what arrives has no gap
	}
	select {
	case m.out <- r:
		return
	case <-m.ctx.Done():
	case <-m.closing:
	}
	select {
	case m.out <- r:
	default:
		m.dropped.Store(true)
	}
}
