//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Operations of futex(2) on a word that is private to the process.
const (
	futexWait = 128
	futexWake = 129
)

// What the pausing goroutine is doing.
const (
	running uint32 = iota
	woken
	sleeping
)

// pauser sleeps in a futex, which can be cut short and is far more precise than a Go timer: time.Sleep
// takes a millisecond at least.
type pauser struct {
	state atomic.Uint32
	limit unix.Timespec
}

func (p *pauser) Pause(d time.Duration) {
	if d <= 0 {
		return
	}
	if p.state.CompareAndSwap(running, sleeping) {
		p.limit = unix.NsecToTimespec(int64(d))
		// A time-out, a signal and a wake all end the pause alike.
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.state)), futexWait, uintptr(sleeping),
			uintptr(unsafe.Pointer(&p.limit)), 0, 0)
	}
	p.state.Store(running)
}

func (p *pauser) Wake() {
	if p.state.Swap(woken) == sleeping {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.state)), futexWake, 1)
	}
}
