package sched_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/sched"
)

// doubler is a batcher, in virtual time, whose batches take a second unless they are cancelled.
type doubler struct {
	*sched.Batcher[int, int]
	batches chan []int
	start   time.Time
}

func withDoubler(t *testing.T, c sched.BatchConfig, fn func(t *testing.T, d doubler)) {
	synctest.Test(t, func(t *testing.T) {
		d := doubler{batches: make(chan []int, 1000), start: time.Now()}
		d.Batcher = sched.NewBatcher(func(ctx context.Context, in []int) (out []int, err error) {
			d.batches <- in
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			for _, v := range in {
				out = append(out, 2*v)
			}
			return out, nil
		}, c)
		fn(t, d)
		require.NoError(t, d.Close())
	})
}

type answer struct {
	out int
	err error
	at  time.Duration
}

// ask makes a request, and returns once it is queued.
func (d doubler) ask(in int, patience time.Duration) <-chan answer {
	c := make(chan answer, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		out, err := d.Do(ctx, in)
		c <- answer{out, err, time.Since(d.start)}
	}()
	synctest.Wait()
	return c
}

const ms = time.Millisecond

func TestABatchStartsWhenItIsFullOrHasWaited(t *testing.T) {
	withDoubler(t, sched.BatchConfig{MaxSize: 2, InFlight: 2, MaxWait: 100 * ms}, func(t *testing.T, d doubler) {
		a, b, c := d.ask(1, time.Hour), d.ask(2, time.Hour), d.ask(3, time.Hour)
		assert.Equal(t, []answer{{2, nil, 1000 * ms}, {4, nil, 1000 * ms}, {6, nil, 1100 * ms}}, []answer{<-a, <-b, <-c})
		assert.Equal(t, [][]int{{1, 2}, {3}}, [][]int{<-d.batches, <-d.batches})
	})
}

func TestOverloadIsRefusedAtOnceAndExpiredRequestsAreDropped(t *testing.T) {
	withDoubler(t, sched.BatchConfig{MaxSize: 4, MaxQueue: 2}, func(t *testing.T, d doubler) {
		d.ask(1, time.Hour)
		expired, kept := d.ask(2, 10*ms), d.ask(3, time.Hour)
		assert.Equal(t, answer{0, sched.ErrOverloaded, 0}, <-d.ask(4, time.Hour))
		assert.Equal(t, answer{0, context.DeadlineExceeded, 10 * ms}, <-expired)
		late := d.ask(5, time.Hour)
		assert.Equal(t, []answer{{6, nil, 2000 * ms}, {10, nil, 2000 * ms}}, []answer{<-kept, <-late})
		assert.Equal(t, [][]int{{1}, {3, 5}}, [][]int{<-d.batches, <-d.batches})
	})
}

func TestABatchIsCancelledOnlyWhenAllItsCallersHaveLeft(t *testing.T) {
	withDoubler(t, sched.BatchConfig{MaxSize: 2, MaxWait: time.Hour}, func(t *testing.T, d doubler) {
		d.ask(1, 10*ms)
		assert.Equal(t, answer{4, nil, 1000 * ms}, <-d.ask(2, time.Hour))

		d.ask(3, 10*ms)
		d.ask(4, 20*ms)
		d.ask(5, time.Hour)
		assert.Equal(t, answer{12, nil, 2020 * ms}, <-d.ask(6, time.Hour), "the abandoned batch made room")
	})
}

func TestClosingABatcher(t *testing.T) {
	withDoubler(t, sched.BatchConfig{}, func(t *testing.T, d doubler) {
		running, queued := d.ask(1, time.Hour), d.ask(2, time.Hour)
		require.NoError(t, d.Close())
		for _, a := range []answer{<-running, <-queued, <-d.ask(3, time.Hour)} {
			require.ErrorIs(t, a.err, gpu.ErrClosed)
			assert.Zero(t, a.at)
		}
	})
}

func TestManyCallersGetTheirOwnOutputs(t *testing.T) {
	withDoubler(t, sched.BatchConfig{MaxSize: 7, InFlight: 3, MaxWait: ms}, func(t *testing.T, d doubler) {
		var group errgroup.Group
		for i := range 500 {
			group.Go(func() error {
				out, err := d.Do(t.Context(), i)
				assert.Equal(t, 2*i, out)
				return err
			})
		}
		require.NoError(t, group.Wait())
		assert.Len(t, d.batches, 72)
		assert.Equal(t, 24*time.Second, time.Since(d.start))
	})
}

func TestABadBatchFailsItsCallersAndNotTheBatcher(t *testing.T) {
	b := sched.NewBatcher(func(_ context.Context, in []string) ([]string, error) {
		switch in[0] {
		case "boom":
			return in, errBoom
		case "0 outputs for 1 inputs":
			return nil, nil
		case "panic":
			panic("ouch")
		case "Goexit":
			runtime.Goexit()
		}
		return in, nil
	}, sched.BatchConfig{})
	defer b.Close()
	for _, want := range []string{"boom", "0 outputs for 1 inputs", "panic", "Goexit"} {
		out, err := b.Do(t.Context(), want)
		require.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
	out, err := b.Do(t.Context(), "fine")
	require.NoError(t, err)
	assert.Equal(t, "fine", out)

	_, err = sched.NewBatcher[int, int](nil, sched.BatchConfig{}).Do(t.Context(), 0)
	require.ErrorContains(t, err, "nil")
	_, err = sched.NewBatcher(func(_ context.Context, in []int) ([]int, error) { return in, nil }, sched.BatchConfig{MaxSize: -1}).Do(t.Context(), 0)
	require.ErrorContains(t, err, "negative")
}

func TestTheBatchFunctionMayReuseItsSlice(t *testing.T) {
	var outs []int
	b := sched.NewBatcher(func(_ context.Context, in []int) ([]int, error) {
		outs = append(outs[:0], in...)
		return outs, nil
	}, sched.BatchConfig{MaxSize: 8})
	var group errgroup.Group
	for id := range 32 {
		group.Go(func() error {
			for range 200 {
				if out, err := b.Do(t.Context(), id); err != nil || !assert.Equal(t, id, out) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.NoError(t, b.Close())
}
