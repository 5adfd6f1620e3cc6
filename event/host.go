package event

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/core"
)

// Host is an event for work on the host, which is complete by the time it is recorded. Writes before Record
// are visible after Wait returns nil, or Done closes. Unlike a device's event, it can be waited for before
// it is recorded.
//
// The zero value is ready to use, and must not be copied.
type Host struct {
	mu   sync.Mutex // guards both
	id   uint64
	done chan struct{}
}

var lastHostID atomic.Uint64

// Record marks the work so far as complete, and releases all who wait, now or later. Recording again only
// gives the event a new ID.
func (h *Host) Record() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.id == 0 {
		close(h.channel())
	}
	h.id = lastHostID.Add(1)
}

func (h *Host) channel() chan struct{} {
	if h.done == nil {
		h.done = make(chan struct{})
	}
	return h.done
}

// Done is closed once the event has been recorded.
func (h *Host) Done() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.channel()
}

// Wait waits until the event has been recorded, or ctx ends.
func (h *Host) Wait(ctx context.Context) error {
	defer core.YieldLimits(ctx)()
	select {
	case <-h.Done():
	case <-ctx.Done():
	}
	if h.Recorded() {
		return nil
	}
	return core.ContextError(ctx)
}

// Recorded reports whether Record has been called.
func (h *Host) Recorded() bool { return h.ID() != 0 }

// ID identifies the latest record among all in the process. It is zero, which is invalid, until the first.
func (h *Host) ID() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.id
}
