package sched_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// This file makes random graphs, and what they mean when read sequentially. random_test.go runs them.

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

// access returns p as a task declares it.
func (p part) access() gpu.Access {
	if p.buffer == nil {
		return gpu.Mem(p.onHost())
	}
	return p.onDevice()
}

// step is a task, and what it means when read sequentially.
type step struct {
	task          *graph.Task
	apply         func()
	writes, reads []part
}

func anyOverlap(a, b []part) bool {
	return slices.ContainsFunc(a, func(p part) bool { return slices.ContainsFunc(b, p.overlaps) })
}

func (a step) conflicts(b step) bool {
	return anyOverlap(a.writes, b.writes) || anyOverlap(a.writes, b.reads) || anyOverlap(a.reads, b.writes)
}

func (a step) uses() (uses []gpu.Access) {
	for _, p := range a.writes {
		uses = append(uses, p.access())
	}
	for _, p := range a.reads {
		uses = append(uses, gpu.In(p.access()))
	}
	return uses
}

// program is a random graph over a few overlapping ranges.
type program struct {
	*rand.Rand
	*world
	steps []step // in the order of a sequential reading
	depth int
}

// world is what a program shares with its bodies.
type world struct {
	scheduler *sched.Scheduler
	regions   []*region
	limit     *graph.Limit
	plain     bool // no GPU task has a function, so segments can have done flags
	nests     bool // a task submits a graph of its own, in which a freed buffer is an error
	// Each function of a task counts fuse down, and the one that reaches zero calls blow.
	fuse atomic.Int64
	blow func()
}

func (w *world) tick() {
	if w.fuse.Add(-1) == 0 {
		w.blow()
	}
}

func newProgram(t *testing.T, s *sched.Scheduler, seed uint64) *program {
	prog := &program{Rand: rand.New(rand.NewPCG(seed, 1)), world: &world{scheduler: s, limit: graph.NewLimit(1 + int(seed%2)), plain: seed%11 < 3}}
	devices := s.Platform().Devices()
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

// operation returns a step that is one piece of device work, and a function that makes that work anew.
func (p *program) operation(transfers bool) (_ step, work func() *graph.Task) {
	var dst, src part
	salt, kinds := p.Uint32(), 7
	if transfers {
		kinds = 9
	}
	apply := func() { copy(dst.expected(), src.expected()) }
	switch p.IntN(kinds) {
	default:
		dst, src = p.pair(launchable)
		work = func() *graph.Task { return mix(dst.onDevice(), src.onDevice(), salt) }
		apply = func() { gputest.MixOnHost(int32(dst.hi-dst.lo), salt, src.expected(), dst.expected()) }
	case 4:
		dst, src = p.pair(func(dst, src *region) bool { return dst.buffer != nil && src.buffer != nil })
		work = func() *graph.Task { return graph.Copy(dst.onDevice(), src.onDevice()) }
	case 5:
		dst, _ = p.pair(launchable)
		work = func() *graph.Task { return graph.Fill(dst.onDevice(), salt) }
		apply = func() { copy(dst.expected(), slices.Repeat([]uint32{salt}, regionLen)) }
	case 6:
		dst, _ = p.pair(launchable)
		work = func() *graph.Task { return addAtomically(dst.onDevice(), salt) }
		apply = func() {
			for i := range dst.expected() {
				dst.expected()[i] += salt
			}
		}
	case 7:
		dst, src = p.pair(func(dst, src *region) bool { return dst.buffer != nil && src.host != nil })
		work = func() *graph.Task { return graph.Upload(dst.onDevice(), src.onHost()) }
	case 8:
		dst, src = p.pair(func(dst, src *region) bool { return dst.host != nil && src.buffer != nil })
		work = func() *graph.Task { return graph.Download(dst.onHost(), src.onDevice()) }
	}
	s := step{task: work(), apply: apply, writes: []part{dst}}
	if src.region != nil {
		s.reads = []part{src}
	}
	return s, work
}

// mixing returns a step that mixes one range into another, by whatever task makes of them.
func (p *program) mixing(fit func(dst, src *region) bool, task func(dst, src part, salt uint32) *graph.Task) step {
	dst, src := p.pair(fit)
	salt := p.Uint32()
	s := step{writes: []part{dst}, reads: []part{src}, apply: func() { gputest.MixOnHost(int32(dst.hi-dst.lo), salt, src.expected(), dst.expected()) }}
	s.task = task(dst, src, salt).Uses(s.uses()...)
	return s
}

func (p *program) closure(dst, src part, salt uint32) *graph.Task {
	y, x := dst.onDevice(), src.onDevice()
	task := graph.GPU("closure", func(_ context.Context, on *gpu.Stream) error {
		p.tick()
		return on.Launch(gputest.Mix, gpu.Cover(y.Len()), int32(y.Len()), salt, x, y)
	})
	if p.IntN(3) > 0 {
		task.Replayable()
	}
	return task
}

// wavering mixes by a launch on some runs and by a closure on others, which its node cannot take.
func (p *program) wavering(dst, src part, salt uint32) *graph.Task {
	closure, calls := p.closure(dst, src, salt), p.IntN(5)
	return graph.Late("wavering", func(context.Context) (*graph.Task, error) {
		if calls++; calls%5 == 0 {
			return closure, nil
		}
		return mix(dst.onDevice(), src.onDevice(), salt), nil
	})
}

// viaScratch returns two steps that copy through scratch memory.
func (p *program) viaScratch() (first, second step) {
	dst, src := p.pair(func(dst, src *region) bool { return dst.device != nil && dst.device == src.device })
	scratch, n, kept := graph.NewScratch[uint32](dst.device), dst.hi-dst.lo, make([]uint32, regionLen)
	first = step{reads: []part{src}, apply: func() { copy(kept, src.expected()) }}
	first.task = allocating(scratch, &n, func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(b, src.onDevice()) }).Uses(first.uses()...)
	second = step{writes: []part{dst}, apply: func() { copy(dst.expected(), kept) }}
	second.task = reading(scratch, func(b *gpu.Buffer[uint32]) *graph.Task { return graph.Copy(dst.onDevice(), b) }).Uses(second.uses()...)
	return first, second
}

// body returns a small graph of its own, and all of it as a step that has no task yet.
func (p *program) body() (*graph.Graph, step) {
	inner := &program{Rand: p.Rand, world: p.world, depth: p.depth + 1}
	g, whole := inner.build(p.IntN(5), false), step{apply: inner.apply}
	for _, s := range inner.steps {
		whole.writes, whole.reads = append(whole.writes, s.writes...), append(whole.reads, s.reads...)
	}
	return g, whole
}

func (p *program) apply() {
	for _, s := range p.steps {
		s.apply()
	}
}

// compound returns an If, a While or a nested run.
func (p *program) compound() step {
	g, s := p.body()
	once := s.apply
	switch p.IntN(3) {
	case 0:
		otherwise, other := p.body()
		at := p.IntN(regionLen)
		asked := part{p.regions[p.IntN(3)], at, at + 1}
		s.task = graph.If("if", func(context.Context) (bool, error) { return asked.onHost()[0]&16 == 0, nil }, g, otherwise).Uses(gpu.In(asked.access()))
		s.writes, s.reads = append(s.writes, other.writes...), append(append(s.reads, other.reads...), asked)
		s.apply = func() { map[bool]func(){true: once, false: other.apply}[asked.expected()[0]&16 == 0]() }
	case 1:
		rounds := p.IntN(4)
		var counted context.Context // a cancelled run leaves the count half way
		var again func(context.Context) (bool, error)
		s.task = graph.While("while", func(ctx context.Context) (bool, error) {
			if p.tick(); ctx != counted {
				counted, again = ctx, times(rounds)
			}
			return again(ctx)
		}, g)
		s.apply = func() {
			for range rounds {
				once()
			}
		}
	default:
		p.nests = true
		s.task = graph.Host("nested", func(ctx context.Context) error { return p.scheduler.Run(ctx, g) }).Uses(s.uses()...)
	}
	return s
}

func (p *program) step(gpuOnly bool) (s step) {
	kind := p.IntN(20)
	if p.plain {
		kind += 6
	}
	switch {
	case kind < 3:
		var work func() *graph.Task
		s, work = p.operation(!gpuOnly)
		s.task = late(func() *graph.Task { p.tick(); return work() }, s.uses()...)
	case kind < 5:
		s = p.mixing(launchable, p.closure)
	case kind == 5:
		s = p.mixing(launchable, p.wavering)
	case kind < 8 && !gpuOnly:
		s = p.mixing(func(dst, src *region) bool { return dst.host != nil && src.host != nil }, func(dst, src part, salt uint32) *graph.Task {
			return do("host mix", func() { p.tick(); gputest.MixOnHost(int32(dst.hi-dst.lo), salt, src.onHost(), dst.onHost()) })
		})
	case kind == 8 && !gpuOnly && p.depth < 2:
		s = p.compound()
	default:
		s, _ = p.operation(!gpuOnly)
	}
	if len(p.steps) > 0 && p.IntN(6) == 0 {
		s.task.After(p.steps[p.IntN(len(p.steps))].task)
	}
	switch p.IntN(24) {
	case 0, 1, 2:
		s.task.Watch()
	case 3, 4:
		s.task.Priority(p.IntN(3) - 2)
	case 5:
		s.task.Limit(p.limit)
	}
	return s
}

// build adds about so many tasks by Add, by Then, and in sub-graphs.
func (p *program) build(tasks int, gpuOnly bool) *graph.Graph {
	g := graph.New()
	for limit := len(p.steps) + tasks; len(p.steps) < limit; {
		switch p.IntN(14) {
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
		case 4:
			if p.plain {
				continue
			}
			first, second := p.viaScratch()
			p.steps = append(p.steps, first, second)
			g.Add(first.task, second.task)
		default:
			s := p.step(gpuOnly)
			p.steps = append(p.steps, s)
			g.Add(s.task)
		}
	}
	return g
}
