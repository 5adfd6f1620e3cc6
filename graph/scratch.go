package graph

import (
	"context"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
)

// Scratch is device memory whose length each run chooses, so that inputs of varying size need no buffer for the worst case.
//
// It is an argument like a buffer for Go kernels, [Launch], package algo, [UploadVar], [DownloadVar], [CopyVar] and [FillVar], and
// orders those tasks as a buffer does. It gets its length from a transfer or a function of algo that writes it, or from [Task.Size].
// The function of a [Late] or [GPU] task that declares it with Uses reaches it through Alloc and Buffer.
//
// Each run has its own, which the bodies of its If and While tasks share. It is allocated in the order of a stream and freed
// likewise, behind its last user, where later tasks can have its room at once. If several tasks are its last readers, or a body
// uses it, it goes when the run ends.
type Scratch[T any] core.Scratch[T]

// NewScratch returns scratch memory on a device. It holds nothing between runs.
func NewScratch[T any](d *gpu.Device) *Scratch[T] {
	return (*Scratch[T])(core.NewScratch[T]((*core.Device)(d)))
}

// Alloc gives the scratch memory n elements with undefined contents, in place of any that it had in this run. ctx
// is that of a task that declares it as Out or InOut. The buffer is only for tasks that declare the scratch memory.
func (s *Scratch[T]) Alloc(ctx context.Context, n int) (*gpu.Buffer[T], error) {
	b, err := (*core.Scratch[T])(s).Alloc(ctx, n)
	return (*gpu.Buffer[T])(b), err
}

// Buffer returns the memory that an earlier task of this run has given it. ctx is that of a task that declares s.
func (s *Scratch[T]) Buffer(ctx context.Context) (*gpu.Buffer[T], error) {
	b, err := (*core.Scratch[T])(s).Buffer(ctx)
	return (*gpu.Buffer[T])(b), err
}
