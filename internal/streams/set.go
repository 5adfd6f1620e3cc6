package streams

import (
	"math"
	"slices"
)

// stalePenalty is how many users a stream may seem to have beyond its own, because it has ended nothing for long.
const stalePenalty = 8

// set is a pool's streams of one priority. The pool's lock guards it.
type set struct {
	streams []*Stream
	clock   uint64 // counts the lanes that have ended, and those that have started on an idle stream
}

func (set *set) hasStreamBelow(load int) bool {
	return slices.ContainsFunc(set.streams, func(s *Stream) bool { return s.load < load })
}

// take adds a user to the first idle stream. If there is none, it takes the stream that is likely to be free soonest,
// among those whose load is below full.
func (set *set) take(full int) *Stream {
	var best *Stream
	least := uint64(math.MaxUint64)
	for _, s := range set.streams {
		if s.users == 0 {
			set.clock++
			s.users, s.activeAt = 1, set.clock
			return s
		}
		if cost := set.cost(s, full); cost < least {
			best, least = s, cost
		}
	}
	best.users++
	return best
}

// cost guesses how long new work would wait on a busy stream. Nobody knows how long its users take, but a stream that
// has ended nothing while the others went on is likely to be stuck behind a long kernel. One round of the clock, in which
// each stream could have ended a lane, counts as one more user.
func (set *set) cost(s *Stream, full int) uint64 {
	round := uint64(len(set.streams))
	cost := uint64(s.users)*round + min(set.clock-s.activeAt, stalePenalty*round)
	if s.load >= full {
		cost += math.MaxUint32
	}
	return cost
}

// put undoes take.
func (set *set) put(s *Stream) {
	set.clock++
	if s.users, s.activeAt = s.users-1, set.clock; s.users == 0 {
		s.Drained()
	}
}
