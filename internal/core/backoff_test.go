package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// poll follows pauseFor on a made-up clock, where a query takes a microsecond and a sleep ends 60 µs late.
func poll(takes, expect, spent time.Duration) (late, spun time.Duration, sleeps int) {
	var age time.Duration
	for age < takes {
		if pause := pauseFor(age, expect, spent); pause == 0 {
			age, spun = age+time.Microsecond, spun+time.Microsecond
		} else {
			age, sleeps = age+pause+60*time.Microsecond, sleeps+1
		}
	}
	return age - takes, spun, sleeps
}

func TestPollingIsPromptAndCheap(t *testing.T) {
	for takes := 5 * time.Microsecond; takes < 10*time.Second; takes += takes / 3 {
		late, spun, sleeps := poll(takes, takes, 0)
		spinsThrough := time.Duration(0)
		if takes <= sleepFrom {
			spinsThrough = takes + time.Microsecond
		}
		assert.Less(t, late, 2*time.Microsecond, "%v, as expected", takes)
		assert.LessOrEqual(t, spun, max(2*oversleep+takes/64, spinsThrough))
		assert.Less(t, sleeps, 25+int(takes/longestPause))

		late, spun, _ = poll(takes, 0, 0)
		assert.Less(t, late, oversleep+min(takes/16, longestPause), "%v, unknown", takes)
		assert.LessOrEqual(t, spun, spinFor)

		late, _, _ = poll(takes, time.Minute, 0)
		assert.Less(t, late, 3*oversleep+min(takes/2, longestPause), "%v, far sooner than expected", takes)
	}
}

func TestALargeGraphThatEndsALittleEarlyIsSeenAtOnce(t *testing.T) {
	for expect := 2 * time.Millisecond; expect <= 12*time.Millisecond; expect += time.Millisecond {
		late, spun, _ := poll(expect-expect/14, expect, 500*time.Microsecond)
		assert.Less(t, late, 2*time.Microsecond, "%v", expect)
		assert.Less(t, spun, expect/10, "%v", expect)
	}
}
