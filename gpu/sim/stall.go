package sim

import "sync"

// stalls makes calls wait where CUDA's do. A nil *stalls makes nothing wait. It uses sync.Cond, since a wait for a
// mutex would stop the clock of a synctest bubble.
type stalls struct {
	mu      sync.Mutex // guards the counts
	changed sync.Cond  // a count has fallen
	// stalled counts the calls that wait for the device's work, and blocked the launches that wait for room in a queue.
	stalled, blocked int
}

func newStalls() *stalls {
	s := new(stalls)
	s.changed.L = &s.mu
	return s
}

func (s *stalls) add(count *int, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*count += change
	s.changed.Broadcast()
}

// awaitLaunch holds a launch back while any call is stalled.
func (s *stalls) awaitLaunch() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.stalled > 0 {
		s.changed.Wait()
	}
}

// awaitNewEvent holds the making of an event back while any call is stalled, or any launch is blocked.
func (s *stalls) awaitNewEvent() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.stalled+s.blocked > 0 {
		s.changed.Wait()
	}
}

func (s *stalls) countBlocked(change int) {
	if s != nil {
		s.add(&s.blocked, change)
	}
}

// stall waits for all the work that the device has been given, and holds up every launch meanwhile.
func (d *device) stall() {
	if d.stalls == nil {
		return
	}
	d.stalls.add(&d.stalls.stalled, +1)
	defer d.stalls.add(&d.stalls.stalled, -1)
	for s := range d.streams.all {
		if s.device == d {
			s.drain()
		}
	}
}
