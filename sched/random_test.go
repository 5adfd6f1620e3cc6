package sched_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

var (
	seeds     = flag.Uint64("seeds", 25, "random graphs for each configuration")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

const regionLen = 64

// region is memory that tasks use, and the model of what it should hold.
type region struct {
	buffer *gpu.Buffer[uint32] // nil for Go memory
	host   []uint32            // nil for device memory
	model  []uint32
	device *gpu.Device // the only one that can launch on it, or nil
}

// part is a range of a region.
type part struct {
	*region
	lo, hi int
}

func (p part) onDevice() *gpu.Buffer[uint32] { return p.buffer.Slice(p.lo, p.hi) }
func (p part) onHost() []uint32              { return p.host[p.lo:p.hi] }
func (p part) expected() []uint32            { return p.model[p.lo:p.hi] }

func (p part) overlaps(q part) bool { return p.region == q.region && p.lo < q.hi && q.lo < p.hi }

// step is a task, and what it means when read sequentially.
type step struct {
	task     *graph.Task
	apply    func()
	dst, src part
}

func (a step) conflicts(b step) bool {
	return a.dst.overlaps(b.dst) || a.dst.overlaps(b.src) || a.src.overlaps(b.dst)
}

// program is a random graph over a few overlapping ranges.
type program struct {
	*rand.Rand
	regions []*region
	steps   []step // in the order of a sequential reading
}

func newProgram(t *testing.T, p *gpu.Platform, seed uint64) *program {
	prog := &program{Rand: rand.New(rand.NewPCG(seed, 1))}
	devices := p.Devices()
	for i := range 5 + 2*len(devices) {
		r := &region{model: make([]uint32, regionLen)}
		for j := range r.model {
			r.model[j] = prog.Uint32()
		}
		switch i {
		case 0, 1:
			r.host = slices.Clone(r.model)
		case 2:
			var err error
			r.buffer, err = gpu.AllocHost[uint32](devices[0], regionLen)
			require.NoError(t, err)
			r.host = r.buffer.Data()
			copy(r.host, r.model)
		default:
			r.device = devices[i%len(devices)]
			r.buffer = gputest.Alloc(t, r.device, r.model...)
		}
		prog.regions = append(prog.regions, r)
	}
	return prog
}

// pair picks two ranges of one length that do not overlap.
func (p *program) pair(fit func(dst, src *region) bool) (dst, src part) {
	for {
		n := []int{0, 1, 8, 16, 16, 32, regionLen}[p.IntN(7)]
		pick := func() part {
			lo := p.IntN((regionLen-n)/8+1) * 8
			return part{p.regions[p.IntN(len(p.regions))], lo, lo + n}
		}
		if dst, src = pick(), pick(); fit(dst.region, src.region) && !dst.overlaps(src) {
			return dst, src
		}
	}
}

func launchable(dst, src *region) bool {
	return dst.buffer != nil && src.buffer != nil && (dst.device == nil || src.device == nil || dst.device == src.device)
}

func (p *program) step(gpuOnly bool) step {
	var s step
	salt := p.Uint32()
	mixed := func() { gputest.MixOnHost(int32(s.dst.hi-s.dst.lo), salt, s.src.expected(), s.dst.expected()) }
	copied := func() { copy(s.dst.expected(), s.src.expected()) }
	kind := p.IntN(13)
	if gpuOnly {
		kind %= 8
	}
	switch kind {
	default:
		s.dst, s.src = p.pair(launchable)
		s.task, s.apply = mix(s.dst.onDevice(), s.src.onDevice(), salt), mixed
	case 5:
		s.dst, s.src = p.pair(func(dst, src *region) bool { return dst.buffer != nil && src.buffer != nil })
		s.task, s.apply = graph.Copy(s.dst.onDevice(), s.src.onDevice()), copied
	case 6:
		s.dst, _ = p.pair(launchable)
		s.task = graph.Fill(s.dst.onDevice(), salt)
		s.apply = func() { copy(s.dst.expected(), slices.Repeat([]uint32{salt}, regionLen)) }
	case 7:
		s.dst, _ = p.pair(launchable)
		n := s.dst.hi - s.dst.lo
		s.task = graph.Launch(gputest.Add, gpu.Cover(n), int32(n), salt, gpu.Atomic(s.dst.onDevice()))
		s.apply = func() {
			for i := range n {
				atomic.AddUint32(&s.dst.expected()[i], salt)
			}
		}
	case 8:
		s.dst, s.src = p.pair(func(dst, src *region) bool { return dst.buffer != nil && src.host != nil })
		s.task, s.apply = graph.Upload(s.dst.onDevice(), s.src.onHost()), copied
	case 9:
		s.dst, s.src = p.pair(func(dst, src *region) bool { return dst.host != nil && src.buffer != nil })
		s.task, s.apply = graph.Download(s.dst.onHost(), s.src.onDevice()), copied
	case 10, 11:
		s.dst, s.src = p.pair(func(dst, src *region) bool { return dst.host != nil && src.host != nil })
		s.task = do("host mix", func() { gputest.MixOnHost(int32(s.dst.hi-s.dst.lo), salt, s.src.onHost(), s.dst.onHost()) }).
			Uses(gpu.Mem(s.dst.onHost()), gpu.In(gpu.Mem(s.src.onHost())))
		s.apply = mixed
	case 12:
		s.dst, s.src = p.pair(launchable)
		y, x := s.dst.onDevice(), s.src.onDevice()
		s.task = graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error {
			return on.Launch(gputest.Mix, gpu.Cover(y.Len()), int32(y.Len()), salt, x, y)
		}).Uses(y, gpu.In(x))
		s.apply = mixed
	}
	if len(p.steps) > 0 && p.IntN(6) == 0 {
		s.task.After(p.steps[p.IntN(len(p.steps))].task)
	}
	if p.IntN(8) == 0 {
		s.task.Watch()
	}
	return s
}

// build adds about so many tasks by Add, by Then, and in sub-graphs.
func (p *program) build(tasks int, gpuOnly bool) *graph.Graph {
	g := graph.New()
	for limit := len(p.steps) + tasks; len(p.steps) < limit; {
		switch p.IntN(12) {
		case 0:
			g.Then(p.build(p.IntN(tasks/2+1), gpuOnly))
		case 1:
			g.Add(p.build(p.IntN(tasks/2+1), gpuOnly))
		case 2, 3:
			var stage []step
			var group []*graph.Task
			for range 1 + p.IntN(10) {
				s := p.step(gpuOnly)
				for _, earlier := range stage {
					if s.conflicts(earlier) {
						s.task.After(earlier.task)
					}
				}
				stage, group, p.steps = append(stage, s), append(group, s.task), append(p.steps, s)
			}
			g.Then(graph.Group(group...))
		default:
			s := p.step(gpuOnly)
			p.steps = append(p.steps, s)
			g.Add(s.task)
		}
	}
	return g
}

func checkRandomGraph(t *testing.T, p *gpu.Platform, s *sched.Scheduler, seed uint64) (lowered bool) {
	prog := newProgram(t, p, seed)
	g := prog.build(1+prog.IntN(80), seed%4 == 0)
	for round := range 3 {
		// Three runs at once test the queue, and are enough for the graph to be lowered.
		var last *sched.Run
		for range 3 {
			last = s.Submit(t.Context(), g)
			for _, step := range prog.steps {
				step.apply()
			}
		}
		future := last.Future(prog.steps[prog.IntN(len(prog.steps))].task)
		require.NoError(t, gputest.Await(t, last), "seed %d", seed)
		require.True(t, future.Ready(), "seed %d", seed)
		require.NoError(t, future.Err(), "seed %d", seed)
		for i, r := range prog.regions {
			got := r.host
			if got == nil {
				got = gputest.Read(t, r.buffer)
			}
			require.Equal(t, r.model, got, "seed %d, round %d, region %d", seed, round, i)
		}
		s.AwaitLowering()
	}
	for _, r := range prog.regions {
		if r.buffer != nil {
			require.NoError(t, r.buffer.Free())
		}
	}
	return s.Lowered(g) > 0
}

func TestRandomGraphsEqualASequentialReading(t *testing.T) {
	for _, streams := range []int{1, 3, 16} {
		for _, replay := range []bool{false, true} {
			t.Run(fmt.Sprintf("streams=%d,replay=%v", streams, replay), func(t *testing.T) {
				gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
					s := newScheduler(t, p, sched.Streams(streams), sched.Replay(replay))
					anyLowered := false
					for seed := range *seeds {
						anyLowered = checkRandomGraph(t, p, s, *firstSeed+seed) || anyLowered
					}
					require.Equal(t, replay, anyLowered)
				}, sim.Seed(*firstSeed+uint64(streams)))
			})
		}
	}
}

func TestRandomGraphsOnSeveralDevices(t *testing.T) {
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			p, _ := gputest.Sim(t, sim.Devices([]int{2, 3, 8}[seed%3]), sim.Seed(seed), sim.PeerAccess(seed%2 == 0))
			checkRandomGraph(t, p, newScheduler(t, p, sched.Streams(1+int(seed%5))), seed)
		})
	}
}
