package sched

import (
	"sync"

	"github.com/braid/braid/internal/core"
)

// runList holds a scheduler's runs that have not ended, and decides whether it takes new ones.
type runList struct {
	draining chan struct{} // closed when Shutdown begins
	drained  core.Future   // resolved when no run and no Map is left after that

	mu         sync.Mutex // guards the rest, and the runs' older and newer
	newest     *Run
	maps       int // calls of Pipeline.Map whose channels are open
	isDraining bool
	closed     bool
	submitted  int64 // how many runs have been added that count in Stats
}

func (l *runList) init() {
	l.draining = make(chan struct{})
	l.drained.Init(nil)
}

// add fails with errClosed, or unless evenIfDraining is set with errShuttingDown.
func (l *runList) add(r *Run, evenIfDraining bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return errClosed
	case l.isDraining && !evenIfDraining:
		return errShuttingDown
	}
	if r.older, l.newest = l.newest, r; r.older != nil {
		r.older.newer = r
	}
	if r.counted() {
		l.submitted++
	}
	return nil
}

func (l *runList) remove(r *Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.older != nil {
		r.older.newer = r.newer
	}
	if r.newer != nil {
		r.newer.older = r.older
	} else {
		l.newest = r.older
	}
	r.older, r.newer = nil, nil
	l.checkDrainedLocked()
}

func (l *runList) countMap(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.maps += delta
	l.checkDrainedLocked()
}

// checkDrainedLocked needs l.mu.
func (l *runList) checkDrainedLocked() {
	if l.isDraining && l.newest == nil && l.maps == 0 && !l.drained.Ready() {
		l.drained.Resolve(nil)
	}
}

// drain makes add refuse new runs, and returns the future for the end of the others.
func (l *runList) drain() *core.Future {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isDraining {
		l.isDraining = true
		close(l.draining)
	}
	l.checkDrainedLocked()
	return &l.drained
}

// close makes add refuse every run, and returns what all does.
func (l *runList) close() []*Run {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.all()
}

// all returns the runs, the latest first.
func (l *runList) all() (runs []*Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := l.newest; r != nil; r = r.older {
		runs = append(runs, r)
	}
	return runs
}

func (l *runList) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

func (l *runList) submittedCount() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.submitted
}
