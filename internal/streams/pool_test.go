package streams_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/streams"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// These follow from the depth of the queues in newPool.
const streamLimit, safeLoad = 120, 170

func newPool(t *testing.T, size int) *streams.Pool {
	t.Helper()
	platform, _ := gputest.SimWith(t, func(c *driver.Caps) { c.QueueDepth = 256 })
	p := streams.NewPool((*core.Device)(platform.Devices()[0]), size)
	require.NoError(t, p.Open())
	require.Equal(t, streamLimit, p.StreamLimit())
	t.Cleanup(func() { assert.NoError(t, p.Close(false)) })
	return p
}

type lease struct {
	streams.Lease
	granted bool
}

func (l *lease) Granted() { l.granted = true }

func (l *lease) numbers() (numbers []int) {
	for _, lane := range l.Lanes {
		numbers = append(numbers, lane.Stream.Number)
	}
	return numbers
}

// acquire asks for a lane with each load. A negative load stands for an urgent lane.
func acquire(p *streams.Pool, loads ...int) *lease {
	l := new(lease)
	for _, load := range loads {
		l.Lanes = append(l.Lanes, streams.Lane{Load: max(load, -load), Urgent: load < 0})
	}
	l.Waiter = l
	l.granted = p.Acquire(&l.Lease)
	return l
}

func TestIdleStreamsAreGivenOutFirstAndInOrder(t *testing.T) {
	p := newPool(t, 4)
	first := acquire(p, 1, 1, 1)
	assert.Equal(t, []int{0, 1, 2}, first.numbers())
	assert.True(t, p.SoleUser(&first.Lease))
	p.ReleaseLane(&first.Lease, 1)
	second := acquire(p, 1, 1)
	assert.Equal(t, []int{1, 3}, second.numbers())
	assert.False(t, p.SoleUser(&first.Lease))

	p.Release(&first.Lease)
	all, busy := p.Count()
	assert.Equal(t, [2]int{4, 2}, [2]int{all, busy})
	assert.True(t, p.SoleUser(&second.Lease))
}

func TestAStreamThatEndsNothingIsAvoided(t *testing.T) {
	p := newPool(t, 2)
	require.Equal(t, []int{0}, acquire(p, 1).numbers())
	for range 20 {
		p.Release(&acquire(p, 1).Lease)
	}
	assert.Equal(t, []int{1, 1, 1, 1}, acquire(p, 1, 1, 1, 1).numbers())
}

func TestLeasesWaitForRoomInOrder(t *testing.T) {
	p := newPool(t, 1)
	large := acquire(p, 1000)
	require.True(t, large.granted)
	assert.Equal(t, streamLimit, large.Lanes[0].Room, "it goes on the device in parts")

	waiting := []*lease{acquire(p, 100), acquire(p, 50), acquire(p, 1), acquire(p, 1)}
	granted := func() (all []bool) {
		for _, l := range waiting {
			all = append(all, l.granted)
		}
		return all
	}
	assert.True(t, p.Backlogged())
	p.Release(&large.Lease)
	assert.Equal(t, []bool{true, false, false, false}, granted(), "small ones do not overtake")

	assert.True(t, p.Withdraw(&waiting[1].Lease))
	assert.Equal(t, []bool{true, false, true, true}, granted())
	assert.False(t, p.Withdraw(&waiting[2].Lease))
	assert.False(t, p.Backlogged())
}

func TestLanesThatShareAStreamShareItsRoom(t *testing.T) {
	var rooms []int
	for _, lane := range acquire(newPool(t, 1), 10, 1000, 1000).Lanes {
		rooms = append(rooms, lane.Room)
	}
	assert.Equal(t, []int{10, 55, 55}, rooms)
}

func TestUrgentLanesHaveTheirOwnStreamsAndOvertake(t *testing.T) {
	p := newPool(t, 2)
	require.NoError(t, p.OpenUrgent())
	assert.Less(t, p.Priority(true), p.Priority(false))
	all, _ := p.Count()
	assert.Equal(t, 2, all)

	require.True(t, acquire(p, 1000).granted)
	require.False(t, acquire(p, 1).granted)
	urgent := acquire(p, -1)
	require.True(t, urgent.granted)
	assert.Equal(t, p.Priority(true), urgent.Lanes[0].Stream.Options().Priority)
}

func TestNoReservationIsGivenWhileALaunchMightBlock(t *testing.T) {
	p := newPool(t, 4)
	reserve := func() bool {
		ok := p.TryReserve()
		if ok {
			p.EndReservation()
		}
		return ok
	}
	acquire(p, 100, safeLoad-100)
	assert.True(t, reserve())
	require.NoError(t, p.Device().CallBlocking(func(driver.Calls) error {
		assert.False(t, reserve(), "during a blocking call")
		return nil
	}))
	more := acquire(p, 1)
	assert.False(t, reserve(), "past the safe load")
	p.Release(&more.Lease)
	assert.True(t, reserve())
}

func TestALoadThatMayFillAQueueWaitsForReservations(t *testing.T) {
	p := newPool(t, 4)
	small := acquire(p, 1)
	require.True(t, p.TryReserve())
	p.AwaitReservations(&small.Lease)

	unbounded, passed := streams.Lease{Lanes: []streams.Lane{{Load: 1}}, Unbounded: true}, core.NewFuture(nil)
	require.True(t, p.Acquire(&unbounded))
	go func() {
		p.AwaitReservations(&unbounded)
		passed.Resolve(nil)
	}()
	gputest.Pending(t, passed)
	p.EndReservation()
	require.NoError(t, gputest.Await(t, passed))
}
