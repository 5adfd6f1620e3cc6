package sched_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/pass"
	"github.com/braid/braid/internal/plan"
	"github.com/braid/braid/internal/replay"
	"github.com/braid/braid/sched"
)

var (
	seeds     = flag.Uint64("seeds", 120, "how many random programs to run on each back end")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

const capsVariants = 7

// capsFor varies what the devices can do from seed to seed. The last variant leaves them as users get them.
func capsFor(seed uint64) func(*driver.Caps) {
	return func(c *driver.Caps) {
		switch seed % capsVariants {
		case 0:
			c.ChainBatch = 2
		case 1:
			c.ChainBatch, c.LaunchThreads, c.ParallelLaunches = 3, 3, 2
		case 2:
			c.ChainBatch, c.QueueDepth, c.BlockingRecords = 2, 16, 4 // so that jobs wait for room, and pause
		case 3:
			c.Graphs, c.LaunchThreads, c.ParallelLaunches = false, 4, 1
		case 4:
			c.GraphUpdate, c.Capture, c.DoneFlags = false, false, false
		case 5:
			c.QueueDepth, c.LaunchThreads, c.ParallelLaunches = 40, 2, 2
		}
	}
}

// tuningFor cuts the device graphs of some seeds into pieces, and renumbers the operations of others. After each pass it
// verifies the graph.
func tuningFor(t *testing.T, seed uint64) sched.Option {
	return sched.Tuned(func(c *replay.Config) {
		if seed%4 == 1 {
			c.PieceNodes = 9
		}
		if seed%2 == 0 {
			c.Passes = append(c.Passes, pass.Pass{Name: "renumber", Required: true, Run: renumber}, pass.Pass{Name: "renumber again", Run: renumber})
		}
		for i, p := range c.Passes {
			c.Passes[i].Run = func(g *ir.Graph) (*ir.Graph, error) {
				g, err := p.Run(g)
				assert.NoError(t, cmp.Or(err, g.Verify()), p.Name)
				return g, err
			}
		}
	})
}

// renumber is a pass that shuffles the operations, which shows any code that takes a task's number for an operation's.
func renumber(g *ir.Graph) (*ir.Graph, error) {
	order := rand.New(rand.NewPCG(uint64(len(g.Ops)), 3)).Perm(len(g.Ops))
	ops, deps := make([]ir.Op, len(g.Ops)), *g.Deps
	for old, id := range order {
		ops[id] = g.Ops[old]
	}
	deps.Task = slices.Clone(deps.Task)
	for node, old := range deps.Task {
		if old != plan.None {
			deps.Task[node] = int32(order[old])
		}
	}
	return g.With(ops, &deps), nil
}

// TestRandomPrograms compares random programs with a sequential reading. Each is a subtest, named by its seed.
func TestRandomPrograms(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for backend, open := range map[string]func(*testing.T, uint64) *gpu.Platform{
		"cuda": func(t *testing.T, seed uint64) *gpu.Platform { return gputest.CUDAWith(t, capsFor(seed)) },
		"sim": func(t *testing.T, seed uint64) *gpu.Platform {
			p, _ := gputest.SimWith(t, capsFor(seed), sim.Devices(1+int(seed/3%4)), sim.Seed(seed), sim.PeerAccess(seed%5 > 0))
			return p
		},
	} {
		t.Run(backend, func(t *testing.T) {
			var shared [capsVariants]*gpu.Platform
			for i := range shared {
				shared[i] = open(t, uint64(i))
			}
			for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					runtime.GOMAXPROCS([]int{1, 2, 8}[seed%3])
					p, r := shared[seed%capsVariants], rand.New(rand.NewPCG(seed, 2))
					if p.Devices()[0].Simulated() {
						p = open(t, seed)
					}
					s := newScheduler(t, p, sched.Streams([]int{1, 2, 3, 16}[r.IntN(4)]), sched.Replay(r.IntN(4) > 0), tuningFor(t, seed))
					defer func() { require.NoError(t, s.Close()) }()
					if r.IntN(6) == 0 {
						checkRandomPipeline(t, s, seed)
					} else {
						checkRandomGraph(t, newProgram(t, s, seed))
					}
				})
			}
		})
	}
}

// reader returns a graph that copies all regions, and where to.
func (p *program) reader() (*graph.Graph, [][]uint32) {
	g, got := graph.New(), make([][]uint32, len(p.regions))
	for i, r := range p.regions {
		if got[i] = make([]uint32, regionLen); r.buffer != nil {
			g.Add(graph.Download(got[i], r.buffer))
		} else {
			g.Add(do("read", func() { copy(got[i], r.host) }).Uses(gpu.In(gpu.Mem(r.host))))
		}
	}
	return g, got
}

func (p *program) models() (all [][]uint32) {
	for _, r := range p.regions {
		all = append(all, r.model)
	}
	return all
}

func (p *program) free() (err error) {
	for _, r := range p.regions {
		if r.buffer != nil {
			err = errors.Join(err, r.buffer.Free())
		}
	}
	return err
}

func checkRandomGraph(t *testing.T, p *program) {
	s, g := p.scheduler, p.build(1+p.IntN(50), p.IntN(4) == 0)
	reader, got := p.reader()
	if p.IntN(5) == 0 {
		require.NoError(t, s.Prepare(t.Context(), g))
	}
	const rounds = 4 // the first has runs on streams, the second captures, and the rest replay
	for round := range rounds {
		if p.IntN(2) == 0 {
			p.checkCancelled(t, g, reader, got)
		}
		var runs []*sched.Run
		for range 1 + 2/(round+1) { // several at once test the queue
			runs = append(runs, s.Submit(t.Context(), g))
			p.apply()
		}
		future, read := runs[len(runs)-1].Future(p.steps[p.IntN(len(p.steps))].task), s.Submit(t.Context(), reader, sched.After(runs...))
		freeEarly := round == rounds-1 && !p.nests
		if freeEarly {
			require.NoError(t, p.free())
		}
		require.NoError(t, gputest.Await(t, read), "round %d", round)
		require.True(t, future.Ready() && future.Err() == nil, "round %d", round)
		require.Equal(t, p.models(), got, "round %d", round)
		s.AwaitBuilds()
	}
	require.NoError(t, p.free())
}

// checkCancelled cancels a run at a random point. Memory must then hold what its futures say has happened.
func (p *program) checkCancelled(t *testing.T, g, reader *graph.Graph, got [][]uint32) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.blow = cancel
	p.fuse.Store(1 + p.Int64N(10))
	r := p.scheduler.Submit(ctx, g)
	if p.IntN(2) == 0 {
		for range p.IntN(100) {
			runtime.Gosched()
		}
		cancel()
	}
	if err := gputest.Await(t, r); err != nil {
		require.ErrorIs(t, err, context.Canceled)
	}
	p.fuse.Store(0)
	require.NoError(t, run(t, p.scheduler, reader))

	var halfDone []part
	for _, s := range p.steps {
		f := r.Future(s.task)
		switch require.True(t, f.Ready()); {
		case f.Err() == nil:
			s.apply()
		case !errors.Is(f.Err(), sched.ErrSkipped):
			require.ErrorIs(t, f.Err(), context.Canceled)
			halfDone = append(halfDone, s.writes...)
		}
	}
	for _, w := range halfDone {
		copy(w.expected(), got[slices.Index(p.regions, w.region)][w.lo:])
	}
	require.Equal(t, p.models(), got, "after a cancelled run")
}

// checkRandomPipeline gives each slot a random program, which each item starts from values of its own.
func checkRandomPipeline(t *testing.T, s *sched.Scheduler, seed uint64) {
	pipeline, err := sched.NewPipeline(s, 1+int(seed%3), func(slot *sched.Slot[uint32, uint32]) (*graph.Graph, error) {
		p := newProgram(t, s, seed+uint64(slot.Index)<<32)
		slot.Cleanup(p.free)
		g := graph.New().Then(do("start", func() {
			for i, r := range p.regions {
				copy(r.model, count(regionLen, slot.In*uint32(i+1)))
				copy(r.host, r.model)
			}
		}))
		for _, r := range p.regions {
			if r.host == nil {
				g.Then(graph.Upload(r.buffer, r.model))
			}
		}
		reader, got := p.reader()
		return g.Then(p.build(1+p.IntN(20), false)).Then(reader).Then(do("check", func() {
			p.apply()
			assert.Equal(t, p.models(), got, "item %d", slot.In)
			slot.Out = slot.In
		})), nil
	})
	require.NoError(t, err)
	var callers errgroup.Group
	for caller := range uint32(3) {
		callers.Go(func() error {
			for item := caller * 100; item < caller*100+6; item++ {
				ctx, cancel := context.WithTimeout(t.Context(), gputest.Patience)
				giveUp := (uint64(item)+seed)%4 == 0
				if giveUp {
					go cancel()
				}
				out, err := pipeline.Do(ctx, item)
				if cancel(); err != nil && (!giveUp || !errors.Is(err, context.Canceled)) {
					return err
				}
				assert.True(t, err != nil || out == item, "item %d got %d", item, out)
			}
			return nil
		})
	}
	require.NoError(t, callers.Wait())
	require.NoError(t, pipeline.Close())
}
