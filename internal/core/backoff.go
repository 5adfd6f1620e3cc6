package core

import "time"

// LongWork is the duration from which work is better waited for with a blocking event, which reports up to a
// millisecond late.
const LongWork = 32 * time.Millisecond

// ShortWork is the duration up to which work is better waited for by spinning than by switching goroutines.
const ShortWork = 40 * time.Microsecond

// The poller's timing.
const (
	spinFor       = 60 * time.Microsecond  // past the moment when work was expected to end
	lingerFor     = 30 * time.Microsecond  // after work has ended, since more often follows
	yieldEvery    = 100 * time.Microsecond // while spinning
	yieldAhead    = time.Microsecond       // of the moment when work is expected to end
	shortestPause = 10 * time.Microsecond
	longestPause  = 8 * time.Millisecond // Go takes the processor from a thread that sleeps for ten
	forever       = time.Hour
	pollFor       = 4 * time.Millisecond // before a blocking event is left to the driver, which is then about as prompt
	// oversleep is how late a short sleep may end: the kernel's timer slack, and waking a core.
	oversleep = 100 * time.Microsecond
	// sleepFrom is how long work must take for a sleep that ends even later to matter little.
	sleepFrom = time.Millisecond
)

// pauseFor returns how long to leave work alone that has been pending for age, and last took expect. Neither
// counts the time that was spent in its launch, which makes its end less certain. Zero means spin.
// Every pause is a fraction of the age, so work is never seen late by more than that fraction.
func pauseFor(age, expect, spent time.Duration) time.Duration {
	doubt := expect / 64
	if spent > 0 {
		doubt = expect / 12
	}
	if early := expect - age - oversleep - min(doubt, time.Millisecond); early >= shortestPause && expect > sleepFrom {
		return min(early, max(age/2, 2*oversleep), longestPause)
	}
	late := age - expect
	if late < spinFor+min(expect/16+spent/4, time.Millisecond) {
		return 0
	}
	return min(max(late/16, shortestPause), longestPause)
}
