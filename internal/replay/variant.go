package replay

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
)

const (
	// A segment keeps so many variants, or as many as have so many nodes in all. Either takes about 150 MiB of device memory.
	maxVariants, maxVariantNodes = 1024, maxNodes
	// maxCopies is how many variants may differ only in their private streams. Past that, a replay waits for the streams.
	maxCopies = 4
	// maxRemembered bounds the combinations of choices that a segment remembers having seen.
	maxRemembered = 4 * maxVariants
	// After so many runs in a row whose choices were new, a segment goes on streams from the start, with all its lanes.
	maxNovelRuns = 8
	// maxRetryDelay is the most runs for which one failure keeps a segment from building variants.
	maxRetryDelay = 4096
)

// Values for Variants.reason.
const (
	awaitsCapture = "its Replayable closures are captured in its next run"
	awaitsRepeat  = "in the last run, its Late tasks chose another kind or shape of work, which is built once it recurs"
	unfitChoice   = "in the last run, a Late task chose work that a CUDA Graph cannot hold or that the driver refused for one, or too much scratch memory"
)

// Variants holds the device graphs of a segment that has closures or Late tasks. A variant is a device graph for one combination
// of the Forms that its Late tasks choose, with its closures captured on one set of private streams. A run that finds none to
// suit it goes on streams. If that has happened before with the same forms, the run captures the closures, and a variant is built.
//
// Only the graph's active run may call the methods, and calls must not overlap.
type Variants struct {
	builder *builder // a pattern for those of the variants
	segment *ir.Segment
	device  *device
	funcs   int // how many of its operations are DeviceFuncs

	runs, novelRuns int
	seen            map[uint64]bool // the hashes of forms
	unfit           bool            // the last run's choices could not have been replayed
	run             variantRun

	mu       sync.Mutex // guards the rest, which a build sets and anybody may read
	all      []*variant
	latest   *variant // that was built or used
	reason   string   // why the next run is not expected to be replayed, or ""
	building bool
	retryAt  int // the number of runs before which nothing is built, after a failure
}

// variantRun is what Variants knows of the current run.
type variantRun struct {
	chosen   *variant
	using    *privateStreams // which counts the run among its users
	learning bool            // a variant is to be built from it
	captures *captures       // for that, if it has closures
}

type variant struct {
	layouts
	forms    []Form // by place in the segment's Lates
	captures *captures
	usedAt   int
}

// fits reports whether the variant's nodes can take the choices. A node that can be updated can also be turned off.
func (v *variant) fits(choices []Choice) bool {
	for i, c := range choices {
		if c.Form != v.forms[i] && (c.Form != Form{} || v.forms[i].Key != "") {
			return false
		}
	}
	return true
}

// newVariants builds the first variant at once, if the runs so far have shown all that it needs.
func (b *builder) newVariants(s *ir.Segment) (*Variants, error) {
	vs := &Variants{builder: b, segment: s, device: b.manager.devices[s.Device], seen: map[uint64]bool{}, reason: awaitsCapture}
	for id := range s.Ops {
		if b.program.Ops[id].Kind == ir.DeviceFunc {
			vs.funcs++
		}
	}
	choices := make([]Choice, len(s.Lates))
	for i, id := range s.Lates {
		choices[i] = b.learnt.examples[b.program.Ops[id].LateIndex]
		vs.unfit = vs.unfit || choices[i].Unfit
	}
	if vs.unfit {
		vs.reason = unfitChoice
	}
	if vs.unfit || vs.closures(choices) > 0 {
		return vs, nil
	}
	first, err := vs.build(choices, nil)
	vs.all, vs.latest, vs.reason = []*variant{first}, first, ""
	return vs, err
}

// closures returns how many a run with these choices calls.
func (vs *Variants) closures(choices []Choice) int {
	n := vs.funcs
	for _, c := range choices {
		if c.Key != "" {
			n++
		}
	}
	return n
}

func (vs *Variants) build(choices []Choice, captured *captures) (_ *variant, err error) {
	b, v := vs.builder.forVariant(vs.segment, choices, captured), &variant{captures: captured}
	for _, c := range choices {
		v.forms = append(v.forms, c.Form)
	}
	err = b.holdingMemory(func() (err error) {
		v.layouts, err = b.buildLayouts(vs.segment)
		return err
	})
	return v, err
}

// WorthTrying reports whether a run should make its choices first, and then call Choose.
func (vs *Variants) WorthTrying() bool { return !vs.unfit && vs.novelRuns < maxNovelRuns }

// Choose returns the device graph for this run's choices, none of which is Unfit, or nil if the run goes on streams. The other
// argument and result are those of Version.Graph.
func (vs *Variants) Choose(choices []Choice, usual time.Duration) (g *launch.Graph, timed bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	var best *variant
	copies := 0
	for _, v := range vs.all {
		if v.fits(choices) {
			if copies++; best == nil || v.users() < best.users() {
				best = v
			}
		}
	}
	if best == nil || best.users() > 0 && copies < maxCopies {
		recurs := best != nil || len(vs.all) == 0 || vs.seen[hashOf(choices)]
		if recurs && vs.beginLearningLocked(choices, best != nil) || best == nil {
			return nil, false
		}
	}
	if best.usedAt, vs.latest, vs.run.chosen = vs.runs, best, best; best.captures != nil {
		vs.run.using = best.captures.streams
		vs.run.using.Users.Add(1)
	}
	return best.choose(usual)
}

// users returns how many other segments are using the variant's private streams.
func (v *variant) users() int32 {
	if v.captures == nil {
		return 0
	}
	return v.captures.streams.Users.Load()
}

// beginLearningLocked reports whether a variant is to be built from this run. A copy is worth it only for streams that are idle.
func (vs *Variants) beginLearningLocked(choices []Choice, isCopy bool) bool {
	if vs.building || vs.runs < vs.retryAt {
		return false
	}
	if vs.closures(choices) > 0 {
		if vs.run.using = vs.device.beginCapturing(isCopy); vs.run.using == nil {
			return false
		}
		vs.run.captures = newCaptures(vs.run.using)
	}
	vs.run.learning = true
	return true
}

var hashSeed = maphash.MakeSeed()

func hashOf(choices []Choice) uint64 {
	var h maphash.Hash
	h.SetSeed(hashSeed)
	for _, c := range choices {
		maphash.WriteComparable(&h, c.Form)
	}
	return h.Sum64()
}

// Capturing reports whether this run is to pass its closures to Capture. vs may be nil.
func (vs *Variants) Capturing() bool { return vs != nil && vs.run.captures != nil }

// Capture captures a closure. keyed is the memory that is part of its Key, and enqueue calls it with the stream that it is given.
// A failure is no run's error, since the closure has already succeeded on its ordinary stream.
func (vs *Variants) Capture(c driver.Calls, id ir.OpID, keyed []core.Use, enqueue func(*core.Stream) error) {
	vs.run.captures.add(c, vs.builder.program, vs.segment, id, keyed, enqueue)
}

// WorkEnded is called once nothing of the segment is on the device any more. vs may be nil.
func (vs *Variants) WorkEnded() {
	if vs == nil || vs.run.using == nil {
		return
	}
	if vs.run.captures != nil {
		vs.run.using.endCapturing()
	}
	vs.run.using.Users.Add(-1)
	vs.run.using = nil
}

// describe returns why the next run is not expected to be replayed, or else its likely layout. Anybody may call it.
func (vs *Variants) describe() (reason string, l Layout) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.latest != nil {
		l = vs.latest.layout()
	}
	return vs.reason, l
}
