package gpu

import (
	"errors"

	"github.com/braid/braid/internal/core"
)

// StreamLocal keeps a T for each stream, such as the handle of a library that is bound to one. A value is made
// at its first use, is used by one caller at a time, and is released with its stream, once the stream's work
// has ended. Since that work runs in order, a workspace in the value is never used by two tasks at once.
type StreamLocal[T any] struct {
	key     core.LocalKey
	open    func(*Stream) (T, error)
	release func(T) error
}

// NewStreamLocal returns per-stream state that open makes, and that release, which may be nil, releases. Both
// run with the stream's device current.
func NewStreamLocal[T any](open func(*Stream) (T, error), release func(T) error) *StreamLocal[T] {
	return &StreamLocal[T]{open: open, release: release}
}

type localValue[T any] struct {
	value   T
	release func(T) error
}

func (v *localValue[T]) Release() error {
	if v.release == nil {
		return nil
	}
	return v.release(v.value)
}

// With calls fn with the value for s, with its device current, and returns fn's error. fn must not call With
// for the same stream.
func (l *StreamLocal[T]) With(s *Stream, fn func(T) error) error {
	if l.open == nil || fn == nil {
		return errors.New("StreamLocal: a function is nil")
	}
	open := func() (core.LocalState, error) {
		v, err := l.open(s)
		if err != nil {
			return nil, err
		}
		return &localValue[T]{v, l.release}, nil
	}
	return s.core().WithLocal(&l.key, open, func(state core.LocalState) error { return fn(state.(*localValue[T]).value) })
}
