package launch

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/braid/braid/internal/ir"
)

// stuckAfter is how long a queue may stand still before its launchers count as stuck, if none has before.
const stuckAfter = 2 * time.Millisecond

// queue holds jobs that have their streams and wait for a launcher. It limits how many goroutines launch at once.
//
// A launcher can get stuck, in a user's function that waits or in the driver. So that this holds up no other job for
// long, a queue that has not moved for a while stops counting its launchers and starts new ones. That while grows with
// the number of stuck launchers, so their number grows only with the square root of the time.
//
// The jobs are in two lists, each with its own lock. New ones arrive in one, and launchers take the other job by job, and
// then swap them. So a launcher seldom has to wait for memory that a submitter has just written.
type queue struct {
	device *Device
	width  int // the most launchers that count

	_      cpu.CacheLinePad
	takeMu sync.Mutex // locked before mu; guards the next two, and the behind of those jobs
	next   *Job
	moved  bool  // a job has been taken since the timer last fired
	epoch  epoch // that of the launchers that count; changed under both locks
	_      cpu.CacheLinePad

	mu          sync.Mutex // guards the rest, and the behind of those jobs
	first, last *Job
	waiting     atomic.Bool // either list has a job
	running     int         // launchers that count
	stuck       int         // launchers that no longer do
	timerSet    bool
	_           cpu.CacheLinePad
}

// epoch rises each time that a queue finds its launchers stuck.
type epoch uint32

func (q *queue) init(d *Device, width int) { q.device, q.width = d, width }

// enterOrPush makes the caller a launcher, which must call leave, if it can launch j at once. Otherwise it queues j.
func (q *queue) enterOrPush(j *Job) (_ epoch, entered bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running < q.width && !q.waiting.Load() {
		q.running++
		return q.epoch, true
	}
	q.pushLocked(j)
	return 0, false
}

// push leaves j to a launcher.
func (q *queue) push(j *Job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pushLocked(j)
}

func (q *queue) pushLocked(j *Job) {
	if j.behind = nil; q.first == nil {
		q.first = j
		q.waiting.Store(true)
	} else {
		q.last.behind = j
	}
	q.last = j
	if q.running < q.width {
		q.startLauncherLocked()
	}
	if q.running == q.width {
		q.setTimerLocked()
	}
}

func (q *queue) startLauncherLocked() {
	q.running++
	q.device.launchers.Add(1)
	go q.serve(q.epoch)
}

// take returns a launcher's next job. If it returns nil, the launcher has left.
func (q *queue) take(e epoch) *Job {
	q.takeMu.Lock()
	defer q.takeMu.Unlock()
	if q.next == nil || e != q.epoch {
		if !q.refillOrLeave(e) {
			return nil
		}
	}
	j := q.next
	if q.next, q.moved = j.behind, true; q.next == nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.refillLocked()
	}
	return j
}

// refillOrLeave reports whether the launcher has a job to take. The caller holds takeMu.
func (q *queue) refillOrLeave(e epoch) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e != q.epoch || q.first == nil {
		q.leaveLocked(e)
		return false
	}
	q.refillLocked()
	return true
}

// refillLocked moves the jobs that have arrived to the launchers' list, which is empty. The caller holds both locks.
func (q *queue) refillLocked() {
	q.next, q.first, q.last = q.first, nil, nil
	q.waiting.Store(q.next != nil)
}

// leave ends a launcher's turn. Another goroutine takes over the jobs that wait.
func (q *queue) leave(e epoch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.leaveLocked(e)
}

func (q *queue) leaveLocked(e epoch) {
	if e != q.epoch {
		q.stuck--
	} else if q.running--; q.waiting.Load() {
		q.startLauncherLocked()
	}
}

// serve is the goroutine of a launcher. It enters the device once for all the jobs that it takes.
func (q *queue) serve(e epoch) {
	defer q.device.launchers.Done()
	left := false
	defer func() { // a user's function may call runtime.Goexit
		if !left {
			q.leave(e)
		}
	}()
	d := q.device.device
	c, err := d.Enter()
	if err == nil {
		defer d.Leave(c)
	}
	for j := q.take(e); j != nil; j = q.take(e) {
		if err != nil {
			j.cancelDirect()
			j.owner.Enqueued(j.end(ir.NoOp, err))
			return // the next launcher tries again
		}
		if j.direct.stop != nil {
			j.launchDirect(c, d)
		} else if result, done := j.advance(c, caller{mayBlock: true}); done {
			j.owner.Enqueued(result)
		}
	}
	left = true
}

func (q *queue) setTimerLocked() {
	if !q.timerSet {
		q.timerSet = true
		time.AfterFunc(stuckAfter*time.Duration(1+q.stuck), q.replaceStuck)
	}
}

func (q *queue) replaceStuck() {
	q.takeMu.Lock()
	defer q.takeMu.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	moved := q.moved
	if q.timerSet, q.moved = false, false; !q.waiting.Load() {
		return
	}
	// During a blocking call, new launchers would only get stuck too.
	if !moved && !q.device.device.InBlockingCall() {
		q.stuck, q.running = q.stuck+q.running, 0
		q.epoch++
		for range q.width {
			q.startLauncherLocked()
		}
	}
	q.setTimerLocked()
}
