package event

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/braid/braid/internal/core"
)

// Completion is a [*Future] or a *sched.Run. To wait for a mix of the two, name it: WaitAll[Completion](ctx, run, future).
type Completion interface {
	Done() <-chan struct{}
	Err() error
	Wait(context.Context) error
}

// maxAny is the most results that WaitAny takes. A select has room for one more case.
const maxAny = 1<<16 - 1

// WaitAll waits for all results, even if one fails, and returns the error of the first in the list that did. If
// ctx ends first it returns that error.
func WaitAll[R Completion](ctx context.Context, results ...R) error {
	if err := checkNotNil(results); err != nil {
		return err
	}
	var first error
	for _, r := range results {
		if err := r.Wait(ctx); !isDone(r) {
			return err // the wait failed, and not the work
		}
		if first == nil {
			first = r.Err()
		}
	}
	return first
}

// WaitAny waits for one of 1 to 65,535 results, and returns its index and its error. Of those that are there
// already it takes the first. If ctx ends first it returns -1 and that error.
func WaitAny[R Completion](ctx context.Context, results ...R) (int, error) {
	if len(results) == 0 || len(results) > maxAny {
		return -1, fmt.Errorf("WaitAny takes from 1 to %d results, not %d", maxAny, len(results))
	}
	if err := checkNotNil(results); err != nil {
		return -1, err
	}
	defer core.YieldLimits(ctx)()
	cases := make([]reflect.SelectCase, len(results)+1)
	for i, r := range results {
		if isDone(r) {
			return i, r.Err()
		}
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(r.Done())}
	}
	if err := refusal(ctx, results); err != nil {
		return -1, err
	}
	cases[len(results)] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}
	if i, _, _ := reflect.Select(cases); i < len(results) {
		return i, results[i].Err()
	}
	return -1, core.ContextError(ctx)
}

// refusal returns an error if each of the results would refuse a wait, as a run does that can never end first.
func refusal[R Completion](ctx context.Context, results []R) (err error) {
	ended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	cancel()
	for _, r := range results {
		if err = r.Wait(ended); errors.Is(err, context.Canceled) || isDone(r) {
			return nil
		}
	}
	return err
}

func isDone[R Completion](r R) bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func checkNotNil[R Completion](results []R) error {
	for _, r := range results {
		if core.IsNil(r) {
			return errors.New("a result to wait for is nil")
		}
	}
	return nil
}
