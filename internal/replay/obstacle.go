package replay

import (
	"fmt"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

// maxNodes is the largest segment that is replayed. Its device graphs take about 160 MiB of device memory.
const maxNodes = 1 << 16

// obstacle is why a segment is not replayed. The zero value stands for none.
type obstacle struct {
	reason string
	op     *ir.Op // that the reason is about, or nil
	err    error  // that goes with the reason, or nil
}

func (o obstacle) exists() bool { return o.reason != "" }

func (o obstacle) String() string {
	text := o.reason
	if o.op != nil {
		text = fmt.Sprintf("task %q %s", o.op.Name, text)
	}
	if o.err != nil {
		text += ": " + o.err.Error()
	}
	return text
}

// opObstacle says why an operation cannot be a node of a device graph.
func (k *knowledge) opObstacle(g *ir.Graph, op *ir.Op) (o obstacle) {
	caps := g.DeviceOf(op).Caps()
	switch o.op = op; op.Kind {
	case ir.DeviceFunc:
		switch failure := k.captureFailures[op.Spec]; {
		case !op.Replayable:
			o.reason = "is a GPU closure that is not marked Replayable"
		case op.UsesScratch():
			o.reason = "is a GPU closure that uses scratch memory"
		case !caps.Capture:
			o.reason = "is a GPU closure, and the device cannot capture those"
		case failure.count >= maxCaptureFailures:
			o.reason, o.err = "could not be captured", failure.err
		}
	case ir.DeviceControl:
	case ir.DeviceLate:
		if !caps.GraphUpdate {
			o.reason = "is a Late task, and the device cannot update a CUDA Graph"
		}
	default:
		if op.Work.Op.Kind == driver.OpPrefetch || g.DeviceOf(op).Crosses(&op.Work) {
			o.reason = "is a prefetch or a copy between devices, which a CUDA Graph cannot hold"
		}
	}
	return o
}

// isUnfit reports whether op is a Late task whose first choices were of work that no node can take.
func (k *knowledge) isUnfit(op *ir.Op) bool {
	return op.Kind == ir.DeviceLate && k.examples[op.LateIndex].Unfit
}

// segmentObstacle says why a segment should not become a device graph.
func (k *knowledge) segmentObstacle(p *ir.Program, s *ir.Segment) obstacle {
	if !p.Platform.Devices()[s.Device].Caps().Graphs {
		return obstacle{reason: "the device has no CUDA Graphs"}
	}
	if len(s.Nodes) > maxNodes {
		return obstacle{reason: "it has more than 65,536 tasks: put a host task between parts of it"}
	}
	weight := 0
	for id := range s.Ops {
		op := &p.Ops[id]
		if o := k.opObstacle(p.Graph, op); o.exists() {
			return o
		}
		switch {
		case op.Work.Op.Kind == driver.OpLaunch || op.Kind == ir.DeviceFunc || op.Kind == ir.DeviceControl,
			op.Kind == ir.DeviceLate && k.examples[op.LateIndex].Key != "":
			weight += 2
		case !op.Empty():
			weight++
		}
	}
	if weight < 2 {
		return obstacle{reason: "it is a single copy, fill or Late task at most, which a CUDA Graph would not start any sooner"}
	}
	return obstacle{}
}

// Explain returns why a segment of v is not replayed, or "" if it is. Anybody may call it.
func (c *Cache) Explain(v *Version, segment int32) string {
	switch delay := c.delay.Load(); {
	case c.manager.config.Off:
		return "the scheduler was made with Replay(false)"
	case c.manager.stopped():
		return errStopped.Error()
	case v.Variants(segment) != nil:
		reason, _ := v.Variants(segment).describe()
		return reason
	case v.segments != nil && v.segments[segment].graph != nil:
		return ""
	case v.segments != nil && v.segments[segment].obstacle.exists() && !v.provisional:
		return v.segments[segment].obstacle.String()
	case delay != nil:
		return *delay
	case v.provisional:
		return "the graph must run, to show what its Late tasks choose"
	}
	return "the graph is built in the background once three runs have succeeded, or by Prepare"
}
