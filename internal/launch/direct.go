package launch

import (
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

// When many goroutines submit small replays, the one launcher sets the pace. Each part of a job that it reads is a cache
// miss, since another core has just written it. A graph that ends by a done flag needs only one driver call, and no other
// segment waits for it to be enqueued. So the goroutine that starts such a job does everything else ahead.

// directLaunch is all that a launcher must read of such a job.
type directLaunch struct {
	graph  driver.Graph
	stream driver.Stream
	stop   *Stop // nil unless the job is launched this way
}

// prepareDirect sets the job up as if it had been launched, if it suits. It has its streams.
func (j *Job) prepareDirect() {
	if j.Graph == nil || !j.usesFlag() || j.segment.Staged || j.lease.MayFillQueue() {
		return
	}
	j.direct = directLaunch{j.Graph.Pieces[0], j.lease.Lanes[0].Handle, j.Stop}
	j.markFlag()
	j.describeWatch(&j.endWatch, endTag, j.endTook.expect())
	j.reached = int32(len(j.segment.Nodes))
}

// cancelDirect undoes prepareDirect, for a job that will be launched in the ordinary way or not at all.
func (j *Job) cancelDirect() { j.direct, j.reached = directLaunch{}, 0 }

// launchDirect launches a job after prepareDirect. If that succeeds, the job has no Result, and the owner hears only of its
// watch.
func (j *Job) launchDirect(c driver.Calls, d *core.Device) {
	err := ErrStopped
	if !j.direct.stop.Stopped() {
		err = d.Check(c.LaunchGraph(j.direct.stream, j.direct.graph))
	}
	if err == nil {
		d.Watch(&j.endWatch)
		return
	}
	j.cancelDirect()
	j.begun = err != ErrStopped //nolint:errorlint // it is never wrapped
	j.owner.Enqueued(j.end(ir.NoOp, err))
}
