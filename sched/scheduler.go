// Package sched runs graphs on a platform's devices.
//
// A [Scheduler] lays GPU tasks on a pool of streams for each device, with events as the edges, and runs host
// tasks on goroutines. A graph that keeps being run is replayed as CUDA Graphs, with no change to its code.
package sched

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/core"
)

const (
	defaultStreams = 16
	maxStreams     = 1024
)

// Scheduler runs graphs. Any goroutine may call its methods, but a task must not close what runs it.
type Scheduler struct {
	platform *core.Platform
	config   config
	pools    []*pool // by device
	profiled bool    // a tool wants NVTX ranges
	close    func() error
	// trainLength is how many launches a train takes, or zero if there are no trains.
	trainLength int

	succeeded, failed, replays atomic.Int64
	background                 sync.WaitGroup // the builders of replays

	mu        sync.Mutex // guards the rest, and the links of the list of runs
	closed    bool
	runs      *Run                 // a list of those that have not ended
	kept      map[handles]struct{} // for graphs that have not been collected
	pipelines map[dependent]struct{}
}

type config struct {
	streams  int
	replay   bool
	observer func(RunInfo)
}

// Option configures a Scheduler.
type Option func(*config)

// Streams sets the most streams that the scheduler uses on each device, from 1 to 1,024. The default is 16.
func Streams(n int) Option { return func(c *config) { c.streams = n } }

// Replay sets whether CUDA Graphs are used, as they are by default: for graphs that keep being run, and for long
// chains of kernels in any graph.
func Replay(on bool) Option { return func(c *config) { c.replay = on } }

// New returns a scheduler for all of a platform's devices. The platform's Close closes it.
func New(p *gpu.Platform, opts ...Option) (*Scheduler, error) {
	if p == nil {
		return nil, errors.New("sched.New: the platform is nil")
	}
	s := &Scheduler{
		platform: (*core.Platform)(p), config: config{streams: defaultStreams, replay: true}, profiled: (*core.Platform)(p).Profiled(),
		kept: map[handles]struct{}{}, pipelines: map[dependent]struct{}{},
	}
	for _, opt := range opts {
		opt(&s.config)
	}
	if n := s.config.streams; n < 1 || n > maxStreams {
		return nil, fmt.Errorf("sched.Streams(%d): a device has from 1 to %d streams", n, maxStreams)
	}
	if s.config.replay && !s.profiled {
		s.trainLength = s.platform.Devices()[0].Caps().ChainBatch
	}
	for _, d := range s.platform.Devices() {
		s.pools = append(s.pools, newPool(d, s.config.streams))
	}
	s.close = core.Once(s.shutDown)
	if !s.platform.Attach(client{s}) {
		return nil, fmt.Errorf("sched.New: the platform is %w", gpu.ErrClosed)
	}
	return s, nil
}

// client is the scheduler as its platform sees it.
type client struct{ *Scheduler }

func (c client) DeviceLost(d *core.Device) { c.failRunsOn(d) }

// RunOption configures one run.
type RunOption func(*runConfig)

type runConfig struct{ after []*Run }

// After starts the run once runs have succeeded, and skips it if one fails. They may be of any scheduler.
func After(runs ...*Run) RunOption { return func(c *runConfig) { c.after = append(c.after, runs...) } }

// Submit starts a run of g and returns it. It waits for no device and runs none of the user's code. Whatever
// goes wrong, a mistake in the graph included, is the run's error.
//
// The first Submit freezes g. Its runs go one after another, in the order submitted, and each succeeds or
// fails alone. Runs of different graphs are ordered only by [After].
//
// Cancelling ctx skips the tasks that have not started. The run still waits for those that have.
func (s *Scheduler) Submit(ctx context.Context, g *graph.Graph, opts ...RunOption) *Run {
	return s.submit(ctx, g, false, opts)
}

// submit may take a moment longer, to see a short run end, if its caller waits anyway.
func (s *Scheduler) submit(ctx context.Context, g *graph.Graph, waits bool, opts []RunOption) *Run {
	r := &Run{scheduler: s, ctx: ctx}
	r.result.Init((*runGuard)(r))
	if s.config.observer != nil {
		r.submitted = time.Now()
	}
	for _, opt := range opts {
		opt(&r.runConfig)
	}
	if err := r.admit(g); err != nil {
		return r.refuse(err)
	}
	r.join(waits)
	return r
}

// Run submits g, waits for the run's Done even if ctx ends, and returns its error.
func (s *Scheduler) Run(ctx context.Context, g *graph.Graph, opts ...RunOption) error {
	r := s.submit(ctx, g, true, opts)
	if err := r.result.Block(ctx, nil); err != nil {
		r.cancel(err)
		<-r.Done()
	}
	return r.Err()
}

// Close cancels the scheduler's runs, waits for them, closes its pipelines and releases its streams. Those runs
// fail with an error that is both gpu.ErrClosed and context.Canceled. Later calls return the same result.
func (s *Scheduler) Close() error {
	if s == nil {
		return nil
	}
	return s.close()
}

func (s *Scheduler) shutDown() error {
	s.mu.Lock()
	s.closed = true
	for p := range s.pipelines {
		p.stop() // now, or a Map would fail item after item while the runs end
	}
	s.mu.Unlock()
	runs := s.liveRuns()
	for _, r := range runs { // the latest first, so that no queued run gets its turn
		r.cancel(errCancelledByClose)
	}
	for _, r := range runs {
		<-r.Done()
	}
	s.background.Wait()

	s.mu.Lock()
	kept, pipelines := s.kept, s.pipelines
	s.kept, s.pipelines = nil, nil
	s.mu.Unlock()
	var err error
	for p := range pipelines {
		err = errors.Join(err, p.Close())
	}
	for h := range kept {
		h.release()
	}
	for _, p := range s.pools {
		err = errors.Join(err, p.close())
	}
	s.platform.Detach(client{s})
	return err
}

// dependent is a pipeline, as its scheduler sees it.
type dependent interface {
	// stop makes it take no more items, and does not block.
	stop()
	Close() error
}

// adopt makes Close close a pipeline. It reports false if the scheduler is closed.
func (s *Scheduler) adopt(pipeline dependent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.pipelines[pipeline] = struct{}{}
	}
	return !s.closed
}

func (s *Scheduler) disown(pipeline dependent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pipelines, pipeline)
}

// register reports false if the scheduler is closed.
func (s *Scheduler) register(r *Run) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if r.older, s.runs = s.runs, r; r.older != nil {
		r.older.newer = r
	}
	return true
}

func (s *Scheduler) unregister(r *Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.older != nil {
		r.older.newer = r.newer
	}
	if r.newer != nil {
		r.newer.older = r.older
	} else {
		s.runs = r.older
	}
	r.older, r.newer = nil, nil
}

// liveRuns returns the runs that have not ended, the latest first.
func (s *Scheduler) liveRuns() (runs []*Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := s.runs; r != nil; r = r.older {
		runs = append(runs, r)
	}
	return runs
}

func (s *Scheduler) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}
