package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/ir"
)

const (
	// warmUpRuns is how many runs succeed on streams first. Building costs about as much as that many.
	warmUpRuns = 3

	// Instantiating can wait for a running kernel and hold up all launches meanwhile. So it is delayed while a kernel has
	// run for longKernel, but for no more than maxDelay.
	longKernel = 5 * time.Millisecond
	maxDelay   = 5 * time.Second
)

// Cache decides what each run of one graph on one scheduler executes. Only the graph's active run may call its methods,
// except Next and Explain.
//
// The first runs are on streams, and show what the Late tasks choose. A build then makes a Version with device graphs. Another
// follows only if a closure turns out not to be capturable, and must be set apart.
type Cache struct {
	manager *Manager
	first   *ir.Program
	next    atomic.Pointer[Version] // for the next run to start
	// delay is why the next version is not there yet, or nil if it is only waiting for more runs.
	delay atomic.Pointer[string]

	current  *Version // of the latest run
	learnt   knowledge
	runs     int // that have succeeded
	dueAt    int // the number of runs after which to build
	delayed  time.Time
	building *core.Future // nil unless a build has been started, and its result has not been looked at
}

// knowledge is what runs have shown about a graph's functions.
type knowledge struct {
	examples        []Choice // the last that had work, by LateIndex
	captureFailures map[*dag.Spec]captureFailure
}

func (k *knowledge) clone() knowledge {
	return knowledge{slices.Clone(k.examples), maps.Clone(k.captureFailures)}
}

// NewCache plans g, which has been through the required passes.
func (m *Manager) NewCache(g *ir.Graph) *Cache {
	c := &Cache{manager: m, first: ir.Schedule(g, ir.Options{Lanes: m.lanes}), dueAt: warmUpRuns}
	c.learnt.examples = make([]Choice, g.Lates)
	c.current = &Version{Program: c.first, final: m.config.Off || len(g.Devices) == 0}
	c.next.Store(c.current)
	return c
}

// Next returns the version that the next run will get, as far as is known.
func (c *Cache) Next() *Version { return c.next.Load() }

// BeginRun returns the version for a run that is starting, and releases the previous one if it has been replaced.
func (c *Cache) BeginRun() *Version {
	if next := c.next.Load(); next != c.current {
		c.current.release(c.manager)
		c.current = next
	}
	return c.current
}

// NoteChoice tells the cache what a Late task has chosen in a run that has succeeded.
func (c *Cache) NoteChoice(op *ir.Op, choice Choice) {
	if !c.current.final && choice.Form != (Form{}) {
		c.learnt.examples[op.LateIndex] = choice
	}
}

// noteCaptureFailure reports whether the closure is given up on. The graph is then planned again.
func (c *Cache) noteCaptureFailure(op *ir.Op, err error) bool {
	if c.learnt.captureFailures == nil {
		c.learnt.captureFailures = map[*dag.Spec]captureFailure{}
	}
	failure := captureFailure{c.learnt.captureFailures[op.Spec].count + 1, err}
	if c.learnt.captureFailures[op.Spec] = failure; failure.count < maxCaptureFailures {
		return false
	}
	c.current.final = false
	return true
}

// RunSucceeded starts the next build if that is due. took returns how long a segment's work took in that run.
func (c *Cache) RunSucceeded(took func(segment int) time.Duration) {
	v := c.current
	if v.final {
		return
	}
	c.runs++
	if !c.collectBuild() || c.next.Load() != v || c.runs < c.dueAt || c.lacksExamples() || c.shouldDelay(took) {
		return
	}
	c.startBuild()
}

// collectBuild reports false while a build is in progress. After one that has failed, it waits for twice as many runs.
func (c *Cache) collectBuild() (idle bool) {
	if c.building == nil {
		return true
	}
	if !c.building.Ready() {
		return false
	}
	if c.building.Err() != nil {
		c.dueAt = warmUpRuns + 2*c.runs
	}
	c.building = nil
	return true
}

// lacksExamples reports whether the rest of the warm-up may yet show what a Late task chooses, which so far had no work.
func (c *Cache) lacksExamples() bool {
	return c.runs < warmUpRuns && slices.ContainsFunc(c.learnt.examples, func(e Choice) bool { return e.Form == Form{} })
}

// Values for Cache.delay.
var (
	beingBuilt      = "the graph is being built"
	delayedByKernel = "building is delayed for up to five seconds, because a long kernel is running"
)

// shouldDelay reports whether a long kernel is running, or is likely to be in the graph's next run.
func (c *Cache) shouldDelay(took func(segment int) time.Duration) bool {
	long := slices.ContainsFunc(c.first.Devices, func(d *core.Device) bool { return d.LongestWait() > longKernel })
	for i, segments := 0, c.current.Program.Segments; i < len(segments) && !long; i++ {
		long = took(i) > longKernel*time.Duration(len(segments[i].Nodes))
	}
	if long && c.delayed.IsZero() {
		c.delayed = time.Now()
	}
	if long = long && time.Since(c.delayed) < maxDelay; long {
		c.delay.Store(&delayedByKernel)
	}
	return long
}

// startBuild makes the version that follows the current one, in the background.
func (c *Cache) startBuild() {
	b := &builder{cache: c, manager: c.manager, provisional: c.lacksExamples()}
	if !c.delayed.IsZero() { // so that both kinds of delay add up to maxDelay
		b.sleeps.Store(int64(time.Since(c.delayed) / longKernel))
	}
	b.learnt = c.learnt.clone()
	result := core.NewFuture(nil)
	c.building = result
	c.delay.Store(&beingBuilt)
	started := c.manager.inBackground(func() {
		// Streams still work, so a failure is no run's error. A fault reaches the runs through the device.
		v, err := b.build()
		if err == nil {
			c.next.Store(v)
			c.delay.Store(nil)
		} else {
			c.delay.Store(new(fmt.Sprintf("building failed, and will be tried again after more runs: %v", err)))
		}
		result.Resolve(err)
	})
	if !started {
		result.Resolve(errStopped)
	}
}

// Prepare builds now all that can be built without running a task, and skips the rest of the warm-up. The graph is loaded.
// If ctx ends first, the build goes on in the background.
func (c *Cache) Prepare(ctx context.Context) error {
	if c.building != nil {
		if _ = c.building.Wait(ctx); !c.collectBuild() { // after a failure, it tries again below
			return core.ContextError(ctx)
		}
	}
	v := c.BeginRun()
	c.dueAt = 0
	if v.final || v.provisional && c.lacksExamples() {
		return nil
	}
	c.startBuild()
	return c.building.Wait(ctx)
}
