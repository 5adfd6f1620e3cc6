package pass

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
)

const (
	// A test on the device costs as much as about four launches. So a Repeat of a small body has none if it has at most
	// maxUntested rounds, and else one for every roundsPerTest.
	smallBody     = 64 // operations
	maxUntested   = 16
	roundsPerTest = 8

	// These bound the time and the device memory that building takes. The first two are for one task, and the others for a graph.
	maxControlOps   = 4096
	maxControlDepth = 8
	maxControls     = 256
	maxGraphOps     = 8 * maxControlOps
)

// decideOnDevice turns each Repeat, WhileSet and IfSet into work for the device, if its bodies are only such work.
func decideOnDevice(g *ir.Graph) (*ir.Graph, error) {
	out, made, ops := g, 0, 0
	for id := range g.Ops {
		if g.Ops[id].Kind != ir.HostControl || g.Ops[id].Control.Kind == dag.ByFunc {
			continue
		}
		if out == g {
			out = g.With(slices.Clone(g.Ops), g.Deps)
		}
		op, c := &out.Ops[id], &controlSurvey{graph: g}
		why := c.obstacle(op, 1, 1)
		switch {
		case why != "":
		case c.device == nil:
			why = "it has no work for a device"
		case c.tests && !c.device.Caps().Conditionals:
			why = "the driver is older than CUDA 12.4, or compute-sanitizer is running"
		case made == maxControls:
			why = fmt.Sprintf("the graph has more than %d such tasks", maxControls)
		case ops+c.ops > maxGraphOps:
			why = fmt.Sprintf("the graph's bodies would put more than %d tasks on the device", maxGraphOps)
		}
		if why != "" {
			out.Note(op.Task, "is decided on the host, since "+why)
			continue
		}
		if err := c.move(op); err != nil {
			return nil, err
		}
		made, ops = made+1, ops+c.ops
	}
	return out, nil
}

// controlSurvey is what is known of one task and all the bodies within it.
type controlSurvey struct {
	graph  *ir.Graph
	device *core.Device
	ops    int  // counting every copy
	tests  bool // the device must decide a condition
}

// copies returns how often a control's first body runs with no test, and how often after each test that holds.
func copies(op *ir.Op) (once, tested int) {
	if op.Control.Kind != dag.ByRounds {
		return 0, 1
	}
	body, rounds := op.Bodies[0], op.Control.Rounds
	small := len(body.Ops) <= smallBody && !slices.ContainsFunc(body.Ops, func(op ir.Op) bool { return op.Bodies != nil })
	switch {
	case rounds <= 1 || small && rounds <= maxUntested:
		return rounds, 0
	case small:
		return rounds % roundsPerTest, roundsPerTest
	}
	return 0, 1
}

// obstacle says why the device cannot run a control of which there will be so many copies, or returns "".
func (c *controlSurvey) obstacle(op *ir.Op, depth, times int) string {
	if depth > maxControlDepth {
		return fmt.Sprintf("its bodies lie more than %d deep", maxControlDepth)
	}
	if flag := op.Control.Flag.Allocation(); flag != nil && !c.isOn(flag.Device()) {
		return "it uses several devices"
	}
	once, tested := copies(op)
	for _, body := range op.Bodies {
		for i := 0; body != nil && i < len(body.Ops); i++ {
			if why := c.bodyObstacle(&body.Ops[i], depth, times*max(once+tested, 1)); why != "" {
				return why
			}
		}
	}
	c.tests = c.tests || tested > 0
	return ""
}

func (c *controlSurvey) isOn(d *core.Device) bool {
	c.device = cmp.Or(c.device, d)
	return c.device == d
}

func (c *controlSurvey) bodyObstacle(op *ir.Op, depth, times int) string {
	isManaged := func(u core.Use) bool {
		a := c.graph.Platform.Backing(u)
		return a != nil && a.Kind() == driver.ManagedMemory
	}
	task := func(what string) string { return fmt.Sprintf("task %q %s", op.Name, what) }
	switch c.ops += times; {
	case c.ops > maxControlOps:
		return fmt.Sprintf("its bodies have more than %d tasks", maxControlOps)
	case len(op.Limits) > 0 || op.Watched:
		return task("has a limit or is watched")
	case op.Kind == ir.HostControl && op.Control.Kind != dag.ByFunc:
		return c.obstacle(op, depth+1, times)
	case op.Kind != ir.DeviceOp:
		return task("calls a Go function, or transfers Go memory")
	case !c.isOn(c.graph.DeviceOf(op)) || c.device.Crosses(&op.Work):
		return "it uses several devices"
	case op.Work.Kernel != nil && op.Work.Kernel.Cooperative:
		return task("is a cooperative launch")
	case op.Work.Kernel == nil && slices.ContainsFunc(op.Work.Uses, isManaged):
		return task("copies, fills or prefetches managed memory")
	}
	return ""
}

// move makes a control that has no obstacle a DeviceControl.
func (c *controlSurvey) move(op *ir.Op) (err error) {
	once, tested := copies(op)
	inner, holdsLoop := new(ir.Inner), false
	if tested > 0 {
		inner.Test, inner.Outcome, err = c.newTest(op.Control.Flag.Addr(), op.Control.Rounds/tested, op.Control.Loop)
	}
	add := func(list *[]*ir.Graph, body *ir.Graph, times int) {
		for ; times > 0 && body != nil && err == nil; times-- {
			var round *ir.Graph
			round, err = c.copyOf(body, inner.Test)
			*list, holdsLoop = append(*list, round), holdsLoop || slices.ContainsFunc(round.Ops, func(op ir.Op) bool { return op.MayStop() })
		}
	}
	add(&inner.Once, op.Bodies[0], once)
	add(&inner.Then, op.Bodies[0], tested)
	add(&inner.Else, op.Bodies[1], tested)
	if holdsLoop && err == nil {
		inner.Guard, inner.GuardOutcome, err = c.newTest(0, 1, true)
	}
	inner.MayStop = holdsLoop || tested > 0 && op.Control.Loop
	op.Kind, op.DeviceID, op.Inner = ir.DeviceControl, int16(c.device.ID()), inner
	return err
}

func (c *controlSurvey) newTest(flag driver.Ptr, rounds int, loop bool) (*driver.Test, *driver.Outcome, error) {
	test, outcome, err := c.graph.Kernels.NewTest(c.device)
	test.Flag, test.Rounds, test.Loop = flag, rounds, loop
	return &test, outcome, err
}

// copyOf returns a body whose kernels report to the outermost graph.
func (c *controlSurvey) copyOf(body *ir.Graph, test *driver.Test) (_ *ir.Graph, err error) {
	round := body.With(slices.Clone(body.Ops), body.Deps)
	round.Kernels = c.graph.Kernels
	for id := 0; id < len(round.Ops) && err == nil; id++ {
		op := &round.Ops[id]
		if op.Kind == ir.HostControl {
			err = c.move(op)
			continue
		}
		if op.Slot != nil {
			op.Slot = round.Kernels.NewSlotIn(test)
		}
		err = c.device.Bind(&op.Bound, &op.Work, op.Slot)
	}
	return round, err
}
