// Package event waits for GPU work and times it.
//
// A [Future] is the result of work that has yet to end, with a channel to select on. Programs that use graphs need only that,
// [WaitAll] and [WaitAny].
//
// The rest is for code that enqueues work on a gpu.Stream itself. An [Event] is a marker in a stream, which the host or another
// stream can wait for:
//
//	filled, err := event.Record(producer) // behind the work so far on the stream producer
//	...
//	err = filled.StreamWait(consumer) // later work on the stream consumer waits for that
//
// Such code needs an event:
//   - before one stream reads what another has copied or computed;
//   - before the host reads memory that a device wrote;
//   - before one stream uses memory that was allocated on another, as by cudaMallocAsync. Memory from gpu.Alloc needs none.
//
// A [Host] is an event for work on the CPU. A [Timer] or two of [Stamp] measure how long work takes on the device.
package event

import (
	"context"

	"github.com/braid/braid/internal/core"
)

// Future is the result of work that ends once. Waiting for it occupies no thread: a goroutine of the device
// polls for all futures, and closes their channels.
type Future core.Future

func (f *Future) core() *core.Future { return (*core.Future)(f) }

// Done is closed when the work has ended, well or badly.
func (f *Future) Done() <-chan struct{} { return f.core().Done() }

// Err returns the work's error. It is nil until Done is closed.
func (f *Future) Err() error { return f.core().Err() }

// Ready reports whether Done is closed.
func (f *Future) Ready() bool { return f.core().Ready() }

// Wait waits for Done and returns Err. If ctx ends first it returns that error, and the work goes on.
func (f *Future) Wait(ctx context.Context) error { return f.core().Wait(ctx) }
