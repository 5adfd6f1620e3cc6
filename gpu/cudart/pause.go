//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// timerFloor is the shortest pause left to a Go timer, which wakes up to a millisecond late.
const timerFloor = 3 * time.Millisecond

// Operations of futex(2) on a word that is private to the process.
const (
	futexWait = 128
	futexWake = 129
)

// What the pausing goroutine is doing.
const (
	running uint32 = iota
	woken
	inFutex
	onTimer
)

// pauser sleeps in a futex for short pauses, since that is precise and can be cut short, and on a Go timer
// for long ones, since that frees the thread.
type pauser struct {
	state atomic.Uint32
	timer *time.Timer
	wake  chan struct{}
	limit unix.Timespec
}

func newPauser() *pauser { return &pauser{wake: make(chan struct{}, 1)} }

func (p *pauser) Pause(d time.Duration) {
	switch {
	case d <= 0:
		return
	case d < timerFloor:
		if p.state.CompareAndSwap(running, inFutex) {
			p.limit = unix.NsecToTimespec(int64(d))
			// A time-out, a signal and a wake all end the pause alike.
			_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.state)), futexWait, uintptr(inFutex),
				uintptr(unsafe.Pointer(&p.limit)), 0, 0)
		}
	case p.state.CompareAndSwap(running, onTimer):
		p.sleep(d - time.Millisecond)
	}
	p.state.Store(running)
}

func (p *pauser) sleep(d time.Duration) {
	if p.timer == nil {
		p.timer = time.NewTimer(d)
	} else {
		p.timer.Reset(d)
	}
	select {
	case <-p.timer.C:
	case <-p.wake:
		p.timer.Stop()
	}
}

func (p *pauser) Wake() {
	switch p.state.Swap(woken) {
	case inFutex:
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.state)), futexWake, 1)
	case onTimer:
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}
