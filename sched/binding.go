package sched

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/audit"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/plan"
)

// kept is what all schedulers keep for one graph. The graph owns it.
type kept struct {
	queue queue

	mu       sync.Mutex // guards bindings, and is held while one is made
	bindings []*binding
}

// binding is a graph as one scheduler runs it.
type binding struct {
	scheduler *Scheduler
	graph     *dag.Frozen
	queue     *queue
	err       error // why it cannot run here

	tasks    []boundTask
	memory   []heldMemory // of its own tasks
	held     []heldMemory // by each run: its own and its bodies', or nothing if it is a body
	pools    []*pool      // of the devices that it and its bodies use
	staging  staging
	scratch  scratchPlan
	audit    *audit.Graph          // shared with its bodies
	bodies   map[int32][2]*binding // by task
	lates    int32                 // how many Late tasks it has
	userCode bool                  // some task needs a context

	program atomic.Pointer[program] // for the next run to start

	// The rest belongs to the graph's active run.
	loaded bool
	warmUp warmUp
}

// boundTask is a task with its device chosen.
type boundTask struct {
	*dag.Spec
	pool   *pool           // nil for a host task
	op     driver.Op       // once the binding is loaded
	late   *lateTask       // for a Late task
	labels context.Context // for pprof, if it has a function
	offset int32           // in the staging block
	role   role
	// captureFailures counts how often its closure could not be captured.
	captureFailures uint8
}

// role says how a task is carried out.
type role uint8

const (
	hostFunc       role = iota
	hostControl         // an If or a While
	bulkTransfer        // on a goroutine, in chunks
	deviceOp            // by op
	deviceFunc          // by a GPU closure
	deviceLate          // by what its function chooses
	stagedUpload        // copied to the staging block as its segment starts, and from there by the device
	stagedDownload      // the reverse, with an epilogue
)

func (r role) onHost() bool { return r <= bulkTransfer }

// callsUser reports whether a device task's function is the user's.
func (r role) callsUser() bool { return r == deviceFunc || r == deviceLate }

// heldMemory is an allocation that each run keeps, and the first task that uses it.
type heldMemory struct {
	*core.Allocation
	task *dag.Spec
}

// bind returns the graph's binding for s, and plans it on first use.
func (s *Scheduler) bind(g *dag.Frozen) (*binding, error) {
	k, ok := g.Runtime.Load().(*kept)
	if !ok {
		g.Runtime.CompareAndSwap(nil, new(kept))
		k = g.Runtime.Load().(*kept)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, b := range k.bindings {
		if b.scheduler == s {
			return b, b.err
		}
	}
	if s.isClosed() {
		return nil, errClosed
	}
	b := s.newBinding(g, s.platform.NewAudit())
	if b.queue = &k.queue; b.err == nil {
		b.held = b.allMemory()
	}
	k.bindings = append(slices.DeleteFunc(k.bindings, func(old *binding) bool { return old.scheduler.isClosed() }), b)
	return b, b.err
}

func (s *Scheduler) newBinding(g *dag.Frozen, checks *audit.Graph) *binding {
	b := &binding{scheduler: s, graph: g, audit: checks, tasks: make([]boundTask, len(g.Tasks))}
	if b.err = b.placeTasks(); b.err == nil {
		b.planScratch()
		b.makeLabels()
		b.program.Store(b.newProgram(b.schedule(false)))
	}
	return b
}

func (b *binding) placeTasks() error {
	seen := map[*core.Allocation]struct{}{}
	for i, task := range b.graph.Tasks {
		t := &b.tasks[i]
		t.Spec = task.Spec()
		err := b.noteMemory(t, seen)
		switch {
		case err != nil || t.Host != nil:
		case t.Control != nil:
			if err := b.bindBodies(int32(i)); err != nil {
				return err
			}
		default:
			err = b.placeOnDevice(t)
		}
		if err != nil {
			return &TaskError{Task: t.Name, Err: err}
		}
		if b.audit != nil && t.role.callsUser() {
			b.audit.HasClosures = true
		}
		b.userCode = b.userCode || t.role.onHost() || t.role.callsUser()
	}
	return nil
}

func (b *binding) noteMemory(t *boundTask, seen map[*core.Allocation]struct{}) error {
	platform := b.scheduler.platform
	for _, uses := range [...][]core.Use{t.Work.Uses, t.Uses} {
		for _, u := range uses {
			if u.Scratch() != nil {
				if err := b.noteScratch(u); err != nil {
					return err
				}
				continue
			}
			a := platform.Backing(u)
			if recent := b.memory[max(len(b.memory)-4, 0):]; a == nil || slices.ContainsFunc(recent, func(m heldMemory) bool { return m.Allocation == a }) {
				continue
			}
			if _, known := seen[a]; known {
				continue
			}
			if err := platform.Owns(a); err != nil {
				return err
			}
			seen[a], b.memory = struct{}{}, append(b.memory, heldMemory{a, t.Spec})
		}
	}
	return nil
}

func (b *binding) placeOnDevice(t *boundTask) error {
	platform := b.scheduler.platform
	d := t.Device
	if d == nil {
		d = core.Home(t.Work.Uses)
	}
	if d == nil {
		d = core.Home(t.Uses)
	}
	if d == nil {
		d = platform.Devices()[0]
	}
	if d.Platform() != platform {
		return errors.New("its device belongs to another platform")
	}
	t.pool, t.role = b.use(d), deviceOp
	if t.GPU != nil {
		t.role = deviceFunc
	}
	if t.Late != nil {
		b.placeLate(t)
	}
	if transfer, ok := t.Work.Transfer(); ok {
		b.placeTransfer(t, transfer)
		return d.CheckTransfer(&t.Work)
	}
	if err := d.Accepts(&t.Work); err != nil {
		return err
	}
	if d.Crosses(&t.Work) {
		for _, u := range t.Work.Uses {
			b.use(u.Allocation().Device())
		}
	}
	return nil
}

func (b *binding) use(d *core.Device) *pool {
	p := b.scheduler.pools[d.ID()]
	if !slices.Contains(b.pools, p) {
		b.pools = append(b.pools, p)
	}
	return p
}

// replayable reports whether a device task can be a node of a CUDA Graph. The binding is loaded.
func (t *boundTask) replayable() bool {
	switch t.role {
	case deviceFunc:
		return t.Replayable && t.captureFailures < maxCaptureFailures && !t.usesScratch()
	case deviceLate:
		return t.late.usual.updatable()
	default:
		return t.op.Replayable()
	}
}

// schedule plans the graph. With split, what cannot be replayed gets segments of its own.
func (b *binding) schedule(split bool) *plan.Plan {
	placed := make([]plan.Placed, len(b.tasks))
	for i := range b.tasks {
		t := &b.tasks[i]
		if t.role.onHost() {
			placed[i].Device = plan.None
			continue
		}
		placed[i] = plan.Placed{
			Device: int16(t.pool.device.ID()), NotReplayable: split && !t.replayable(), Watched: t.Watched,
			WaitOnHost: t.role == stagedUpload, Epilogue: t.role == stagedDownload, OwnSegment: len(t.Limits) > 0, Urgent: t.urgent(),
		}
		if t.role == deviceLate {
			placed[i].WaitOnHost, placed[i].Epilogue = t.late.readsSlice, t.late.writesSlice || t.late.usual.download
		}
	}
	return plan.Schedule(b.graph.DAG, placed, b.scheduler.config.streams)
}

func (t *boundTask) urgent() bool { return t.Priority < 0 }

// load makes the streams and loads the kernels, which may take long. It returns the task at fault, if any.
func (b *binding) load() (task int32, err error) {
	for i := range b.tasks {
		t := &b.tasks[i]
		if t.urgent() && t.pool != nil {
			err = t.pool.setAside()
		}
		if err == nil && t.role == deviceOp {
			t.op, err = t.pool.device.Bind(&t.Work)
		}
		if t.role == hostControl {
			err = b.loadBodies(int32(i))
		}
		if err != nil {
			return int32(i), err
		}
	}
	for _, p := range b.pools {
		if err := p.open(); err != nil {
			return plan.None, err
		}
	}
	b.loaded = true
	return plan.None, nil
}

// hold keeps the graph's buffers until drop.
func (b *binding) hold() error {
	for i, m := range b.held {
		if err := m.Hold(); err != nil {
			drop(b.held[:i])
			if b.scheduler.isClosed() {
				return errClosed // the platform may have freed it
			}
			return &TaskError{Task: m.task.Name, Err: err}
		}
	}
	return nil
}

func drop(memory []heldMemory) {
	for _, m := range memory {
		m.Drop()
	}
}
