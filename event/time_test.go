package event_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/gputest"
)

func TestAHostEventWaitsUntilItIsRecorded(t *testing.T) {
	var h, other event.Host
	assert.False(t, h.Recorded())
	assert.Zero(t, h.ID())
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, h.Wait(ctx), context.DeadlineExceeded)

	done, written := h.Done(), 0
	go func() {
		written = 1
		h.Record()
	}()
	require.NoError(t, h.Wait(t.Context()))
	assert.Equal(t, 1, written)
	gputest.Receive(t, done)
	require.NoError(t, h.Wait(ctx), "a record beats an ended context")

	first := h.ID()
	h.Record()
	other.Record()
	assert.Len(t, map[uint64]bool{0: true, first: true, h.ID(): true, other.ID(): true}, 4)
}

// onDeviceClock runs fn on the simulator in virtual time, so that a busy machine cannot change a reading, and
// on CUDA. The stream is held back while fn's work is enqueued, so that the host's speed cannot either.
func onDeviceClock(t *testing.T, fn func(t *testing.T, s *gpu.Stream, release func())) {
	run := func(t *testing.T, p *gpu.Platform) {
		s, gate := held(t, p.Devices()[0])
		fn(t, s, gate.Open)
	}
	t.Run("sim", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p, _ := gputest.Sim(t)
			run(t, p)
		})
	})
	t.Run("cuda", func(t *testing.T) { run(t, gputest.CUDA(t)) })
}

func spin(t *testing.T, s *gpu.Stream, d time.Duration) {
	t.Helper()
	require.NoError(t, s.Launch(gputest.Spin, gputest.One, d))
}

func assertAbout(t *testing.T, want time.Duration) func(time.Duration, error) {
	return func(got time.Duration, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.InEpsilon(t, want.Seconds(), got.Seconds(), 0.1)
	}
}

func TestStampsMeasureOnTheDevice(t *testing.T) {
	onDeviceClock(t, func(t *testing.T, s *gpu.Stream, release func()) {
		var start, end event.Stamp
		require.NoError(t, start.RecordOn(s))
		spin(t, s, 50*time.Millisecond)
		require.NoError(t, end.RecordOn(s))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := start.Elapsed(ctx, &end)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		release()
		assertAbout(t, 50*time.Millisecond)(start.Elapsed(t.Context(), &end))
		assertAbout(t, -50*time.Millisecond)(end.Elapsed(t.Context(), &start))
	})
}

func TestStampsMeasureOnTheHostAndRefuseToMix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t, sim.Devices(2))
		var start, end event.Stamp
		failure := func() error {
			_, err := start.Elapsed(t.Context(), &end)
			return err
		}
		require.ErrorIs(t, failure(), event.ErrUnrecorded)
		start.Record()
		require.ErrorContains(t, failure(), "the end stamp is not recorded")
		time.Sleep(time.Second)
		end.Record()
		assertAbout(t, time.Second)(start.Elapsed(t.Context(), &end))

		require.NoError(t, end.RecordOn(gputest.Stream(t, p.Devices()[0])))
		require.ErrorContains(t, failure(), "the host's clock")
		require.NoError(t, start.RecordOn(gputest.Stream(t, p.Devices()[1])))
		require.ErrorContains(t, failure(), "different devices")
		require.NoError(t, start.Close())
		require.ErrorIs(t, failure(), event.ErrUnrecorded)
	})
}

func TestATimerMeasuresTheWorkAndNotItsEnqueueing(t *testing.T) {
	onDeviceClock(t, func(t *testing.T, s *gpu.Stream, release func()) {
		timer, err := event.NewTimer(s)
		require.NoError(t, err)
		state := func() [3]bool { return [3]bool{timer.Started(), timer.Stopped(), ready(t, timer)} }
		_, err = timer.Elapsed(t.Context())
		require.ErrorIs(t, err, event.ErrUnrecorded)
		require.ErrorIs(t, timer.Stop(), event.ErrUnrecorded)

		require.NoError(t, timer.Start())
		assert.Equal(t, [3]bool{true, false, false}, state())
		spin(t, s, 50*time.Millisecond)
		require.NoError(t, timer.Stop())
		spin(t, s, 50*time.Millisecond)
		assert.Equal(t, [3]bool{true, true, false}, state(), "all is enqueued, and none of it has run")
		release()
		assertAbout(t, 50*time.Millisecond)(timer.Elapsed(t.Context()))
		assert.Equal(t, [3]bool{true, true, true}, state())

		require.NoError(t, timer.Start())
		spin(t, s, 100*time.Millisecond)
		assertAbout(t, 100*time.Millisecond)(timer.Elapsed(t.Context()))
		assert.Equal(t, [3]bool{true, false, false}, state(), "the time so far does not stop it")

		require.NoError(t, timer.Reset())
		assert.Equal(t, [3]bool{}, state())
		require.NoError(t, errors.Join(timer.Close(), timer.Close()))
		require.ErrorIs(t, timer.Start(), gpu.ErrClosed)
		_, err = event.NewTimer(nil)
		require.ErrorContains(t, err, "stream is nil")
	})
}
