// Package event has the points in time that programs wait for and measure between: a device's [Event], the
// host's [Host], a [Future] to select on, and [Stamp] and [Timer].
//
// Graphs need none of them but Future. Code on raw streams needs an event at three moments: before it uses,
// on another stream, device memory that was allocated on a stream (as cudaMallocAsync does, and gpu.Alloc does
// not); before it reads device data that was copied or computed on another stream; and before the host reads
// memory that a device wrote.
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
