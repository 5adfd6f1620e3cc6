package limit

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// grants notes the order in which waiting holders are granted a permit.
type grants []string

func (g *grants) holder(name string, priority int, outer *Holder, limits ...*Limit) *Holder {
	var sorted []*Limit
	for _, l := range limits {
		sorted = Insert(sorted, l)
	}
	return NewHolder(sorted, priority, outer, func() { *g = append(*g, name) })
}

func TestInsertSortsAndDropsRepeats(t *testing.T) {
	a, b, c := New(1), New(1), New(1)
	assert.Equal(t, []*Limit{a, b, c}, Insert(Insert(Insert(Insert(nil, c), a), c), b))
}

func TestTheMostUrgentAndThenTheEarliestGetsTheNextPermit(t *testing.T) {
	var got grants
	l := New(1)
	holders := map[string]*Holder{}
	for i, name := range []string{"first", "early", "withdrawn", "late", "urgent"} {
		holders[name] = got.holder(name, -i/4, nil, l)
		require.Equal(t, i == 0, holders[name].Acquire(), name)
	}
	require.True(t, holders["withdrawn"].Withdraw())
	require.False(t, holders["first"].Withdraw())
	holders["first"].Release()
	for i := range 3 {
		require.True(t, holders[got[i]].Acquire())
		holders[got[i]].Release()
	}
	assert.Equal(t, grants{"urgent", "early", "late"}, got)
	assert.Zero(t, l.taken)
}

func TestAPermitIsLentOnlyToNestedTasksAndOnlyWhileItsTaskWaits(t *testing.T) {
	var got grants
	l := New(1)
	outer, stranger := got.holder("outer", 0, nil, l), got.holder("stranger", -1, nil, l)
	require.True(t, outer.Acquire())
	inner := got.holder("inner", 0, outer, l)
	require.False(t, stranger.Acquire() || inner.Acquire())

	outer.Lend()
	require.Equal(t, grants{"inner"}, got)
	require.True(t, inner.Acquire())
	gaveUp := make(chan struct{})
	close(gaveUp)
	outer.Recall(gaveUp)
	outer.Release()
	assert.Equal(t, grants{"inner"}, got, "the borrower still has the permit")
	inner.Release()
	assert.Equal(t, grants{"inner", "stranger"}, got)
}

func TestATaskBorrowsPastATaskThatHasEnded(t *testing.T) {
	var got grants
	l := New(1)
	outer := got.holder("outer", 0, nil, l)
	middle := got.holder("middle", 0, outer, New(1))
	require.True(t, outer.Acquire() && middle.Acquire())
	middle.Release()
	outer.Lend()
	assert.True(t, got.holder("inner", 0, middle, l).Acquire())
}

func TestAParkedPermitGoesToANestedTaskAndToNoOther(t *testing.T) {
	var got grants
	a, b := New(1), New(1)
	outer, both := got.holder("outer", 0, nil, b), got.holder("both", 0, nil, a, b)
	require.True(t, outer.Acquire())
	require.False(t, both.Acquire())
	assert.False(t, got.holder("stranger", 0, nil, a).Acquire())
	assert.True(t, got.holder("inner", 0, outer, a).Acquire())
}

func TestHoldersThatHaveEndedAreNotKept(t *testing.T) {
	var got grants
	l := New(2)
	last := got.holder("", 0, nil, l)
	require.True(t, last.Acquire())
	first := weak.Make(last)
	firstClaim := weak.Make(&last.claims[0])
	for range 3 { // each starts before the one that submitted it has ended
		next := got.holder("", 0, last, l)
		require.True(t, next.Acquire())
		last.Release()
		last = next
	}
	runtime.GC()
	assert.Nil(t, first.Value())
	assert.Nil(t, firstClaim.Value())
	runtime.KeepAlive(last)
}
