package core

import "github.com/braid/braid/internal/driver"

// LocalKey identifies one kind of per-stream state by its address.
type LocalKey struct{ _ byte }

// LocalState is a stream's value for a key.
type LocalState interface{ Release() error }

type local struct {
	key *LocalKey

	// inUse is full while state is made or used. Unlike a mutex, it lets virtual time pass for those who wait.
	inUse chan struct{}
	state LocalState
}

func (l *local) release() error {
	if l.state == nil {
		return nil
	}
	return l.state.Release()
}

// WithLocal calls use with the stream's state for key, which open makes on first use. Both run with the
// device current, and for one caller at a time.
func (s *Stream) WithLocal(key *LocalKey, open func() (LocalState, error), use func(LocalState) error) error {
	var result error // the user's, so not one for Check
	err := s.call(func(c driver.Calls) error {
		l := s.local(key)
		l.inUse <- struct{}{}
		defer func() { <-l.inUse }()
		s.countLocalUser(+1)
		defer s.countLocalUser(-1)
		c.RunForeign(func() {
			if l.state == nil {
				s.outsideCapture(func() { l.state, result = open() })
			}
			if result == nil {
				result = use(l.state)
			}
		})
		return nil
	})
	if err != nil {
		return err
	}
	return result
}

func (s *Stream) local(key *LocalKey) *local {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.locals {
		if l.key == key {
			return l
		}
	}
	l := &local{key: key, inUse: make(chan struct{}, 1)}
	s.locals = append(s.locals, l)
	return l
}

func (s *Stream) countLocalUser(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.localUsers += change
}
