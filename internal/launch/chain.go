package launch

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/streams"
)

// Changing a kernel in an existing device graph costs about a tenth as much as launching it. So each stream keeps a graph
// of Caps.ChainBatch kernel nodes in a row. When the plan has that many plain launches in a row on one lane, they are
// written into that graph and launched as one batch, even in a first run.

const (
	// streamsWithChains is how many streams of each priority get a chain graph before any job needs it.
	streamsWithChains = 16
	retryChainsAfter  = 10 * time.Millisecond
)

// chainGraph is a device graph of launches in a row. Its launches run one after another on any stream, so it stays with one.
type chainGraph struct {
	graph driver.Graph
	nodes []driver.Node
	mu    sync.Mutex // held from the first change of a node to the launch
}

// chainGraphs builds and holds the chain graphs of a pool's streams.
type chainGraphs struct {
	pool     *streams.Pool
	length   int                          // zero if the device has none
	byStream []atomic.Pointer[chainGraph] // by number; each is set once

	mu     sync.Mutex // held while they are built; guards gaveUp
	gaveUp time.Time
}

func (g *chainGraphs) init(pool *streams.Pool) {
	if caps := pool.Device().Caps(); caps.Graphs && caps.GraphUpdate {
		g.pool, g.length = pool, caps.ChainBatch
		g.byStream = make([]atomic.Pointer[chainGraph], pool.Size()+plan.UrgentShare(pool.Size()))
	}
}

// build makes the graphs that lease's streams lack. Building one can wait for a running kernel, so it goes on only while
// the device is idle. That may be seldom, so it also serves the streams that other jobs take first.
func (g *chainGraphs) build(lease *streams.Lease, placeholder *driver.Op, stop *Stop) {
	var missing []*streams.Stream
	for _, lane := range lease.Lanes {
		if g.byStream[lane.Stream.Number].Load() == nil {
			missing = append(missing, lane.Stream)
		}
	}
	if len(missing) == 0 || !g.pool.SoleUser(lease) || !g.mu.TryLock() {
		return
	}
	defer g.mu.Unlock()
	if time.Since(g.gaveUp) < retryChainsAfter {
		return
	}
	for _, s := range append(missing, g.pool.First(streamsWithChains)...) {
		if g.byStream[s.Number].Load() != nil {
			continue
		}
		// Single launches still work, so a failure is nobody's error. If it is a fault, they meet it too.
		if stop.Stopped() || !g.pool.SoleUser(lease) || !g.pool.Device().Idle() || g.buildOne(s, placeholder) != nil {
			g.gaveUp = time.Now()
			return
		}
	}
}

func (g *chainGraphs) buildOne(s *streams.Stream, placeholder *driver.Op) error {
	nodes := make([]driver.GraphNode, g.length)
	for i := range nodes {
		if nodes[i] = (driver.GraphNode{Op: placeholder, Updatable: true}); i > 0 {
			nodes[i].After = []int32{int32(i - 1)}
		}
	}
	return g.pool.Device().CallBlocking(func(c driver.Calls) (err error) {
		chain := new(chainGraph)
		if chain.graph, err = c.NewGraph(nodes); err != nil {
			return err
		}
		for _, n := range nodes {
			chain.nodes = append(chain.nodes, n.Handle)
		}
		g.byStream[s.Number].Store(chain)
		return nil
	})
}

func (g *chainGraphs) release() {
	for i := range g.byStream {
		if chain := g.byStream[i].Swap(nil); chain != nil {
			g.pool.Device().ReleaseWhenIdle(0, func(c driver.Calls) error { return c.DestroyGraph(chain.graph) })
		}
	}
}

// planBatches decides whether this run launches in batches, and builds the chain graphs if it may.
func (j *Job) planBatches(by caller) {
	chains := &j.device.chains
	if chains.length == 0 || len(j.segment.Nodes) < chains.length || !by.mayBlock || j.NoBatches || j.Traced || j.Profiled {
		j.batch = math.MaxInt
		return
	}
	if j.batches == nil {
		j.batches = findBatches(j.program, j.segment, chains.length)
	}
	if len(j.batches) > 0 {
		chains.build(&j.lease, &j.opAtStep(int(j.batches[0])).Bound, j.Stop)
	}
}

func (j *Job) opAtStep(step int) *ir.Op {
	return &j.program.Ops[j.segment.Op(j.segment.Steps[step].Index)]
}

// findBatches returns the first step of each row of so many plain launches on one lane. The result is not nil.
//
// It takes only launches that are neighbours in the plan. Streams that share a hardware queue overlap because their
// launches take turns there, and gathering a lane's launches would end that.
func findBatches(p *ir.Program, s *ir.Segment, length int) []int32 {
	batches, row := []int32{}, 0
	for i, step := range s.Steps {
		switch {
		case step.Kind != plan.RunNode || !fitsChainNode(&p.Ops[s.Op(step.Index)]):
			row = 0
		case row > 0 && step.Lane != s.Steps[i-1].Lane:
			row = 1
		default:
			row++
		}
		if row == length {
			batches, row = append(batches, int32(i+1-length)), 0
		}
	}
	return batches
}

// fitsChainNode is false for a launch with any trait, since the node would not have that trait.
func fitsChainNode(op *ir.Op) bool {
	return op.Kind == ir.DeviceOp && op.Bound.Kind == driver.OpLaunch && op.Bound.Traits == 0
}

// launchBatch launches the batch that starts at the cursor, and returns its length. It returns zero if the launches must
// be made one by one.
func (j *Job) launchBatch(c driver.Calls, s *streams.Stream) (taken int, err error) {
	chain := j.device.chains.byStream[s.Number].Load()
	if chain == nil || !chain.mu.TryLock() {
		return 0, nil
	}
	defer chain.mu.Unlock()
	for i, node := range chain.nodes {
		// Some kernels cannot take a node's place. If the launch itself is wrong, making it alone names its task.
		if c.UpdateNode(chain.graph, node, j.program.DriverOp(j.opAtStep(j.step+i), j.stage)) != nil {
			return 0, nil
		}
	}
	return len(chain.nodes), c.LaunchGraph(s.Handle(), chain.graph)
}

// batchStartsAt reports whether the next batch starts at a step.
func (j *Job) batchStartsAt(step int) bool {
	return j.batch < len(j.batches) && int(j.batches[j.batch]) == step
}
