// Package flow runs a function over a channel of items. It is the Map of both sched.Pipeline and cluster.Client.
package flow

import (
	"context"
	"sync/atomic"
)

// Config is what a sched.MapOption sets.
type Config struct{ InOrder bool }

// Stage is what turns an item I into a result R.
type Stage[I, R any] struct {
	Do      func(I) R
	Width   int             // the most calls of Do at once
	Closing <-chan struct{} // closed when the stage takes no more
	Refusal R               // the only result of a Map that starts after that
	// Draining, unless it is nil, is closed when the stage takes no more, but still delivers the results of what it took.
	Draining <-chan struct{}
	// Ended, unless it is nil, is called once the results' channel has been closed.
	Ended func()
}

func (s *Stage[I, R]) closed() bool {
	select {
	case <-s.Closing:
		return true
	case <-s.Draining:
		return true
	default:
		return false
	}
}

// Map behaves as sched.Pipeline's Map says.
func Map[I, R any, Option ~func(*Config)](ctx context.Context, s Stage[I, R], in <-chan I, opts []Option) <-chan R {
	m := &mapping[I, R]{Stage: s, ctx: ctx, in: in, out: make(chan R, s.Width), next: make(chan chan struct{}, 1)}
	for _, opt := range opts {
		opt(&m.Config)
	}
	if m.closed() {
		m.out <- s.Refusal
		m.end()
		return m.out
	}
	m.start()
	m.next <- nil
	return m.out
}

// mapping is one call of Map. Each of its workers has one item at a time.
type mapping[I, R any] struct {
	Stage[I, R]
	Config
	ctx context.Context
	in  <-chan I
	out chan R
	// next is the right to take an item. It carries what closes when the last item's result has gone, if
	// results go in order.
	next    chan chan struct{}
	started int // workers so far; guarded by next
	workers atomic.Int32
	dropped atomic.Bool
}

// start adds a worker. They are added as items come, so that a short Map over a wide stage is cheap.
func (m *mapping[I, R]) start() {
	m.started++
	m.workers.Add(1)
	go m.work()
}

func (m *mapping[I, R]) work() {
	for m.step() {
	}
	if m.workers.Add(-1) == 0 {
		m.end()
	}
}

func (m *mapping[I, R]) end() {
	if close(m.out); m.Ended != nil {
		m.Ended()
	}
}

func (m *mapping[I, R]) step() (more bool) {
	turn := <-m.next
	item, ok := m.take()
	if !ok {
		m.next <- turn
		return false
	}
	var sent chan struct{}
	if m.InOrder {
		sent = make(chan struct{})
		defer close(sent)
	}
	if m.started < m.Width {
		m.start()
	}
	m.next <- sent

	result := m.Do(item)
	if turn != nil {
		<-turn
	}
	m.send(result)
	return true
}

func (m *mapping[I, R]) take() (item I, ok bool) {
	if m.ctx.Err() != nil || m.closed() {
		return item, false
	}
	select {
	case item, ok = <-m.in:
	case <-m.ctx.Done():
	case <-m.Closing:
	case <-m.Draining:
	}
	return item, ok
}

func (m *mapping[I, R]) send(r R) {
	if m.InOrder && m.dropped.Load() {
		return // so that what arrives has no gap
	}
	select {
	case m.out <- r:
		return
	case <-m.ctx.Done():
	case <-m.Closing:
	}
	select {
	case m.out <- r:
	default:
		m.dropped.Store(true)
	}
}
