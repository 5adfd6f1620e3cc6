package core

import (
	"context"
	"sync/atomic"
)

// Future is a result that arrives once.
type Future struct {
	done  chan struct{}
	err   error // set before done closes
	guard Guard
}

// Guard can refuse a wait that would never end.
type Guard interface {
	// BeginWait is called before a wait for f blocks. Unless it fails, end is called afterwards, if not nil.
	BeginWait(ctx context.Context, f *Future) (end func(), err error)
}

// NewFuture returns a pending future. guard may be nil.
func NewFuture(guard Guard) *Future {
	f := new(Future)
	f.Init(guard)
	return f
}

// Resolved returns a future that has its result already.
func Resolved(err error) *Future {
	f := NewFuture(nil)
	f.Resolve(err)
	return f
}

// Init makes a zero Future pending.
func (f *Future) Init(guard Guard) { f.done, f.guard = make(chan struct{}), guard }

// Resolve sets the result. It is called once.
func (f *Future) Resolve(err error) {
	f.err = err
	close(f.done)
}

// Done is closed when the result is there.
func (f *Future) Done() <-chan struct{} { return f.done }

// Ready reports whether the result is there.
func (f *Future) Ready() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// Err returns the result, or nil while there is none.
func (f *Future) Err() error {
	if !f.Ready() {
		return nil
	}
	return f.err
}

// Wait returns the result, or the context's error if that ends first.
func (f *Future) Wait(ctx context.Context) error {
	if err := f.Block(ctx, ctx.Done()); err != nil {
		return err
	}
	if !f.Ready() {
		return ContextError(ctx)
	}
	return f.err
}

// Block waits until the result is there or giveUp closes. It fails only if the guard refuses the wait.
func (f *Future) Block(ctx context.Context, giveUp <-chan struct{}) error {
	waiter := noteWait(ctx)
	if f.Ready() {
		return nil
	}
	if f.guard != nil {
		end, err := f.guard.BeginWait(ctx, f)
		if err != nil {
			return err
		}
		if end != nil {
			defer end()
		}
	}
	if waiter != nil {
		waiter.LendPermits()
		defer waiter.RecallPermits(ctx.Done())
	}
	select {
	case <-f.done:
	case <-giveUp:
	}
	return nil
}

// Waiter is a host task that wants to know when it waits through one of Braid's functions.
type Waiter interface {
	// NoteWait is called for every wait, even one that does not block.
	NoteWait()
	// LendPermits is called before a wait blocks. The runs that the task has submitted may then use its permits of limits.
	LendPermits()
	// RecallPermits is called after that wait. It returns once the permits are back, or giveUp closes.
	RecallPermits(giveUp <-chan struct{})
}

// WaiterKey finds the Waiter in a task's context.
type WaiterKey struct{}

// noteWait returns the Waiter of ctx, or nil.
func noteWait(ctx context.Context) Waiter {
	waiter, _ := ctx.Value(WaiterKey{}).(Waiter)
	if waiter != nil {
		waiter.NoteWait()
	}
	return waiter
}

// YieldLimits is for a wait that is not for a Future. Call it as the wait begins, and its result as the wait ends.
func YieldLimits(ctx context.Context) (recall func()) {
	waiter := noteWait(ctx)
	if waiter == nil {
		return func() {}
	}
	waiter.LendPermits()
	return func() { waiter.RecallPermits(ctx.Done()) }
}

// Once is sync.OnceValue, but its later callers wait on a channel, which lets a synctest bubble's time pass.
func Once(fn func() error) func() error {
	var called atomic.Bool
	result := NewFuture(nil)
	return func() (err error) {
		if called.Swap(true) {
			<-result.done
			return result.err
		}
		defer func() { result.Resolve(err) }()
		return fn()
	}
}

// ContextError returns nil while ctx is live, and then an error that is both its Err and its Cause.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); cause != err { //nolint:errorlint // identity is what is asked
		return &cancellation{err, cause}
	}
	return err
}

// Cancellation returns the error that ContextError gives for a context that was cancelled with cause, which may be nil.
func Cancellation(cause error) error {
	if cause == nil || cause == context.Canceled { //nolint:errorlint // identity is what is asked
		return context.Canceled
	}
	return &cancellation{context.Canceled, cause}
}

// CauseOf undoes Cancellation. It returns any other error as it is.
func CauseOf(err error) error {
	if c, ok := err.(*cancellation); ok && c.err == context.Canceled { //nolint:errorlint // identity is what is asked
		return c.cause
	}
	return err
}

type cancellation struct{ err, cause error }

func (c *cancellation) Error() string { return c.err.Error() + ": " + c.cause.Error() }

func (c *cancellation) Unwrap() []error { return []error{c.err, c.cause} }
