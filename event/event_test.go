package event_test

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func record(t *testing.T, s *gpu.Stream, opts ...event.Option) *event.Event {
	t.Helper()
	e, err := event.Record(s, opts...)
	require.NoError(t, err)
	return e
}

func ready(t *testing.T, e interface{ Ready() (bool, error) }) bool {
	t.Helper()
	ready, err := e.Ready()
	require.NoError(t, err)
	return ready
}

// held returns a stream that is running a shut gate.
func held(t *testing.T, d *gpu.Device) (*gpu.Stream, *gputest.Gate) {
	t.Helper()
	s, gate := gputest.Stream(t, d), gputest.NewGate(t, d)
	require.NoError(t, s.Launch(gate.Launch()))
	return s, gate
}

func TestAnEventMarksTheWorkBeforeIt(t *testing.T) {
	for name, opts := range map[string][]event.Option{
		"plain": nil, "timing": {event.Timing()}, "blocking": {event.BlockingSync()}, "interprocess": {event.Interprocess()},
	} {
		t.Run(name, func(t *testing.T) {
			gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
				s, gate := held(t, d)
				e := record(t, s, opts...)
				future := e.Future()
				gputest.Pending(t, future)
				assert.False(t, ready(t, e))
				assert.False(t, future.Ready())
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				require.ErrorIs(t, e.Wait(ctx), context.DeadlineExceeded)

				gate.Open()
				require.NoError(t, e.Wait(t.Context()))
				assert.True(t, gate.Left() && future.Ready() && ready(t, e))
				require.NoError(t, future.Wait(ctx), "a result beats an ended context")
			})
		})
	}
}

func TestRecordingAgainLeavesEarlierFuturesAndWaitsAlone(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		secondGate, waiter := gputest.NewGate(t, d), gputest.Stream(t, d)
		s, firstGate := held(t, d)
		e := record(t, s)
		first := e.Future()
		require.NoError(t, e.StreamWait(waiter))
		waited := record(t, waiter).Future()

		require.NoError(t, e.Record(gputest.Stream(t, d)))
		require.NoError(t, e.Wait(t.Context()), "the new record is on an idle stream")
		gputest.Pending(t, first, waited)

		require.NoError(t, errors.Join(s.Launch(secondGate.Launch()), e.Record(s)))
		firstGate.Open()
		require.NoError(t, errors.Join(gputest.Await(t, first), gputest.Await(t, waited)))
		gputest.Pending(t, e.Future())
	})
}

func TestStreamWaitOrdersStreamsOfAnyDevice(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		from, to := p.Devices()[0], p.Devices()[p.NumDevices()-1]
		x, y, consumer := gputest.Zeros(t, from, 1), gputest.Zeros(t, to, 1), gputest.Stream(t, to)
		producer, gate := held(t, from)
		require.NoError(t, gpu.Fill(producer, x, 8))
		e := record(t, producer)
		require.NoError(t, errors.Join(e.StreamWait(consumer), gpu.Copy(consumer, y, x)))
		if from != to {
			require.ErrorContains(t, e.Record(consumer), "cannot be recorded on a stream of device 1")
		}
		future := e.Future()
		require.NoError(t, errors.Join(e.Close(), e.Close()))
		gputest.Pending(t, future)

		gate.Open()
		require.NoError(t, errors.Join(consumer.Synchronize(t.Context()), gputest.Await(t, future)))
		assert.Equal(t, []uint32{8}, gputest.Read(t, y))
	}, sim.Devices(2))
}

func TestEventsThatCannotAnswer(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		d := p.Devices()[0]
		s := gputest.Stream(t, d)
		questions := func(e *event.Event) []error {
			_, err := e.Ready()
			return []error{err, e.Wait(t.Context()), e.StreamWait(s), e.Future().Err()}
		}
		unrecorded, err := event.New(d)
		require.NoError(t, err)
		assert.NotZero(t, unrecorded.Handle())
		for _, err := range questions(unrecorded) {
			require.ErrorIs(t, err, event.ErrUnrecorded)
		}
		for _, err := range append(questions(nil), questions(new(event.Event))...) {
			require.ErrorContains(t, err, "event.New")
		}
		_, err = event.New(d, event.Timing(), event.Interprocess())
		require.ErrorContains(t, err, "both")
		_, err = unrecorded.Export()
		require.ErrorContains(t, err, "Interprocess")
		_, err = event.Import(d, []byte("short"))
		require.ErrorContains(t, err, "64 bytes")

		closed, orphan := record(t, s), record(t, s)
		require.NoError(t, closed.Close())
		errs := append(questions(closed), closed.Record(s))
		require.NoError(t, p.Close())
		for _, err := range append(append(errs, orphan.Record(s)), questions(orphan)...) {
			require.ErrorIs(t, err, gpu.ErrClosed)
		}
		assert.Zero(t, closed.Handle()|orphan.Handle())
		require.NoError(t, orphan.Close())
	})
}

func TestAWrappedEventFollowsItsOwnersRecords(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		s, gate := held(t, d)
		owner := record(t, s)
		wrapped, err := event.Wrap(d, owner.Handle())
		require.NoError(t, err)
		future := wrapped.Future()
		require.NoError(t, wrapped.Close())
		gputest.Pending(t, future)
		gate.Open()
		require.NoError(t, gputest.Await(t, future))
		assert.True(t, ready(t, owner), "the handle is still the owner's")
	})
}

func TestUnreachableEventsAreReleased(t *testing.T) {
	p, backend := gputest.Sim(t)
	d := p.Devices()[0]
	before := backend.Live().Events
	for range 100 {
		_, err := event.New(d)
		require.NoError(t, err)
	}
	gputest.Eventually(t, "the events are released", func() bool {
		runtime.GC()
		_, _, err := d.MemInfo()
		return err == nil && backend.Live().Events == before
	})
}

func TestAFaultFailsEventsAndTheirFutures(t *testing.T) {
	gputest.Isolated(t, func(t *testing.T, p *gpu.Platform) {
		s, gate := held(t, p.Devices()[0])
		require.NoError(t, s.Launch(gputest.Poke, gputest.One, uintptr(0), uint32(1)))
		e := record(t, s)
		future := e.Future()
		gputest.Pending(t, future) // long enough for the wait to move into the driver
		gate.Open()
		require.ErrorIs(t, gputest.Await(t, future), gpu.ErrDeviceLost)
		_, err := e.Ready()
		require.ErrorIs(t, err, gpu.ErrDeviceLost)
		require.NoError(t, e.Close())
	})
}

func TestASecondProcessSeesAnInterprocessEvent(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		if text := gputest.InChild(); text != "" {
			token, err := hex.DecodeString(text)
			require.NoError(t, err)
			e, err := event.Import(d, token)
			require.NoError(t, err)
			fmt.Println("before:", ready(t, e))
			require.NoError(t, e.Wait(t.Context()))
			fmt.Println("after:", ready(t, e))
			return
		}
		s, gate := held(t, d)
		e := record(t, s, event.Interprocess())
		defer e.Close()
		token, err := e.Export()
		require.NoError(t, err)

		child := gputest.Child(t, hex.EncodeToString(token))
		pipe, err := child.StdoutPipe()
		require.NoError(t, errors.Join(err, child.Start()))
		var output strings.Builder
		for lines := bufio.NewScanner(io.TeeReader(pipe, &output)); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "before:") {
				gate.Open()
			}
		}
		require.NoError(t, child.Wait(), output.String())
		assert.Contains(t, output.String(), "before: false\nafter: true\n")
	})
}

func TestResetWaitsForThePoller(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Intercept(func(c sim.Call) error {
		if c.Name == "cuEventQuery" {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}))
	s := gputest.Stream(t, p.Devices()[0])
	first, second := record(t, s), record(t, s)
	futures := []*event.Future{first.Future(), second.Future()}
	require.NoError(t, errors.Join(first.Close(), second.Close(), s.Close(), p.Devices()[0].Reset()))
	for _, f := range futures {
		require.NoError(t, gputest.Await(t, f))
	}
}
