package launch

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

// window keeps a lane that has more load than room from filling its stream's hardware queue.
//
// Each time the lane has enqueued half its room, it records an event, the checkpoint. Before it does so again, the device
// must have reached the previous one. Until then the job is paused, with no goroutine. This also bounds the work that is
// past cancelling.
type window struct {
	half       int // zero if all of the lane's load fits
	used       int // since the checkpoint
	checkpoint core.Watch
	reached    bool // the checkpoint is known to be ready
}

// openWindows leaves j.windows empty if every lane has room for all its load.
func (j *Job) openWindows() {
	lanes := j.lease.Lanes
	for i := range lanes {
		load := j.loadOnLane(i)
		if len(lanes) < j.segment.Lanes { // they all share the stream that was meant for a device graph
			load = j.demand.load
		}
		if load <= lanes[i].Room {
			continue
		}
		if len(j.windows) == 0 {
			j.windows = slices.Grow(j.windows, len(lanes))[:len(lanes)]
			clear(j.windows)
		}
		j.windows[i].half = max(lanes[i].Room/2, 1)
	}
}

func (j *Job) useRoom(lane uint8, op *ir.Op, count int) {
	if len(j.windows) == 0 {
		return
	}
	load := loadOf(op)
	if j.Traced {
		load += tracedLoad
	}
	j.windows[j.leaseLane(lane)].used += count * load
}

// hasRoom reports whether a lane can take another operation at once, after so much more load.
func (j *Job) hasRoom(lane uint8, more int) bool {
	if len(j.windows) == 0 {
		return true
	}
	w := &j.windows[j.leaseLane(lane)]
	return w.half == 0 || w.used+more < w.half
}

// awaitRoom moves a full lane's window on, or else pauses the job.
func (j *Job) awaitRoom(c driver.Calls, lane uint8) (paused bool, err error) {
	d, w := j.device.device, &j.windows[j.leaseLane(lane)]
	event := [1]driver.Event{w.checkpoint.Event}
	if event[0] == 0 {
		if err := d.Events(false).Borrow(c, event[:]); err != nil {
			return false, d.Check(err)
		}
	} else if !w.reached {
		if ready, _ := d.Query(event[0]); !ready { // the poller deals with an error
			w.reached, w.checkpoint.Owner = true, (*resumer)(j)
			d.Watch(&w.checkpoint)
			return true, nil
		}
	}
	w.used, w.reached = 0, false
	w.checkpoint.Mark, err = j.stream(lane).Record(c, event[0])
	return false, d.Check(err)
}

// resumer is a paused job, as the poller sees it.
type resumer Job

// Seen drops the error. If that is a fault, the job's next call meets it too.
func (r *resumer) Seen(*core.Watch, time.Duration, error) { r.queue.push((*Job)(r)) }
