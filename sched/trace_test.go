package sched_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func spin(name string, d time.Duration) *graph.Task {
	return graph.Launch(gputest.Spin, gputest.One, d).Named(name)
}

func sleep(name string, d time.Duration) *graph.Task { return do(name, func() { time.Sleep(d) }) }

// kite has two branches on the device, of which "long" is the critical one.
func kite(unit time.Duration) *graph.Graph {
	return graph.New().Then(sleep("read", unit)).Then(spin("short", unit), spin("long", 3*unit)).Then(spin("join", unit)).Then(sleep("write", unit))
}

func TestATraceHasExactTimesInVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tick = time.Millisecond
		p, _ := gputest.Sim(t)
		s, g := newScheduler(t, p, sched.Streams(1)), kite(tick)
		runUntilReplayed(t, s, g)
		s.Submit(t.Context(), graph.Group(spin("ahead", 3*tick))) // on the same stream
		var traced sched.Trace
		start := time.Now()
		require.NoError(t, s.Run(sched.WithTrace(t.Context(), &traced), g))
		assert.Equal(t, []sched.RunTrace{{Start: start, Duration: 9 * tick, CriticalPath: []int{0, 2, 3, 4}, Tasks: []sched.Span{
			{Task: "read", Device: -1, Stream: -1, End: tick},
			{Task: "short", Start: 3 * tick, End: 4 * tick, Wait: 2 * tick},
			{Task: "long", Start: 4 * tick, End: 7 * tick, Wait: 3 * tick},
			{Task: "join", Start: 7 * tick, End: 8 * tick},
			{Task: "write", Device: -1, Stream: -1, Start: 8 * tick, End: 9 * tick},
		}}}, traced.Runs())

		assert.Equal(t, 1, replaysIn(t, s, g), "later runs are replayed again")
		assert.Len(t, traced.Runs(), 1)
	})
}

func TestTheDevicesTimesFitAmongTheHosts(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		const unit, blur = 2 * time.Millisecond, 10 * time.Microsecond
		var traced sched.Trace
		require.NoError(t, s.Run(sched.WithTrace(t.Context(), &traced), kite(unit)))
		spans := traced.Runs()[0].Tasks
		read, short, long, join, write := spans[0], spans[1], spans[2], spans[3], spans[4]
		assert.NotEqual(t, short.Stream, long.Stream)
		assert.Greater(t, long.End-long.Start, 3*unit-blur)
		for _, edge := range [][2]sched.Span{{read, short}, {read, long}, {short, join}, {long, join}, {join, write}} {
			assert.Less(t, edge[0].End, edge[1].Start+blur, "%+v", edge)
		}
	})
}

func TestTracesOfBodiesFailuresAndFaults(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Devices(2))
	s := newScheduler(t, p)
	var traced sched.Trace
	ctx := sched.WithTrace(t.Context(), &traced)
	require.ErrorIs(t, s.Run(ctx, graph.New().Then(graph.While("loop", times(2), graph.Group(spin("far", 0).On(p.Devices()[1])))).
		Then(do("failing", func() { panic(errBoom) })).Then(spin("skipped", 0))), errBoom)
	require.ErrorIs(t, s.Run(ctx, graph.Group(crash())), gpu.ErrDeviceLost)
	var got []string
	for _, r := range traced.Runs() {
		text := fmt.Sprint(r.Body, ":", r.Err != nil)
		for _, span := range r.Tasks {
			text += fmt.Sprint(" ", span.Task, "@", span.Device)
		}
		got = append(got, text)
	}
	assert.Equal(t, []string{"loop:false far@1", "loop:false far@1", ":true loop@-1 failing@-1", ":true"}, got)
}

func TestAFullTraceDropsRuns(t *testing.T) {
	p, _ := gputest.Sim(t)
	s, g := newScheduler(t, p), graph.New().Then(graph.Host("fail", func(context.Context) error { return errBoom })).Then(chain(1<<13, emptyKernel))
	var traced sched.Trace
	for range 130 {
		require.ErrorIs(t, s.Run(sched.WithTrace(t.Context(), &traced), g), errBoom)
	}
	assert.Equal(t, []int{127, 3}, []int{len(traced.Runs()), traced.Dropped()})
}

func TestTheTraceFileHasATrackForEachStreamAndRowsThatDoNotOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "a \"quoted\" \\N <b>&amp;</b>\n%%{init}%% `x` \x1b]"
		p, _ := gputest.Sim(t)
		var traced sched.Trace
		g := graph.New().Add(kite(time.Millisecond), sleep(name, 2*time.Millisecond))
		require.NoError(t, newScheduler(t, p).Run(sched.WithTrace(t.Context(), &traced), g))
		var text bytes.Buffer
		require.NoError(t, traced.WriteJSON(&text))
		var file struct {
			TraceEvents []struct {
				Name, Ph string
				Pid, Tid int
				Ts, Dur  float64
				Args     struct {
					Name     string
					Critical bool
				}
			}
		}
		require.NoError(t, json.Unmarshal(text.Bytes(), &file))
		var got []string
		for _, e := range file.TraceEvents {
			if e.Ph == "M" {
				got = append(got, fmt.Sprint("# ", e.Args.Name))
			} else {
				got = append(got, fmt.Sprint(e.Name, " ", e.Ts, "+", e.Dur, map[bool]string{true: "!"}[e.Args.Critical]))
			}
		}
		assert.Equal(t, []string{
			"# host", "# runs", "run 0+6000", "# host", "# tasks", "read 0+1000!", "write 5000+1000!", "# tasks", name + " 0+2000",
			"# device 0", "# stream 0", "short 1000+1000", "join 4000+1000!", "# device 0", "# stream 1", "long 1000+3000!",
		}, got)
	})
}

func TestHostTasksShowInGosProfilers(t *testing.T) {
	p, _ := gputest.Sim(t)
	s := newScheduler(t, p)
	var profile, execution bytes.Buffer
	g := graph.New().Then(do("before", func() {})).Then(graph.Host("a needle", func(context.Context) error {
		profile.Reset()
		return pprof.Lookup("goroutine").WriteTo(&profile, 1)
	}))
	require.NoError(t, run(t, s, g))
	assert.Contains(t, profile.String(), `# labels: {"task":"a needle"}`)
	require.NoError(t, s.Run(pprof.WithLabels(t.Context(), pprof.Labels("user", "7")), g))
	assert.Contains(t, profile.String(), `# labels: {"task":"a needle", "user":"7"}`)

	require.NoError(t, trace.Start(&execution))
	err := run(t, s, g)
	trace.Stop()
	require.NoError(t, err)
	assert.True(t, bytes.Contains(execution.Bytes(), []byte("a needle")))
}

func TestTheObserverAndTheStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := gputest.Sim(t)
		var seen []sched.RunInfo
		var mu sync.Mutex // each run is observed on a goroutine of its own
		s, d := newScheduler(t, p, sched.Streams(3), sched.Observe(func(info sched.RunInfo) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, info)
			panic("which harms nothing")
		})), p.Devices()[0]
		x, pinned := must(gpu.Alloc[byte](d, 100)), must(gpu.AllocHost[byte](d, 8192))
		g := graph.Group(graph.If("if", when(new(true)), graph.Group(spin("spin", time.Millisecond)), nil))
		ctx, cancel := context.WithCancel(t.Context())
		s.Submit(t.Context(), g)
		last := s.Submit(t.Context(), g)
		s.Submit(ctx, g)
		synctest.Wait()
		stats := s.Stats()
		assert.Positive(t, stats.Devices[0].Polls)
		stats.Devices[0].Polls = 0
		assert.Equal(t, sched.Stats{Queued: 2, Active: 1, Devices: []sched.DeviceStats{{Streams: 3, BusyStreams: 1, DeviceBytes: 100, PinnedBytes: 8192}}}, stats)

		time.Sleep(time.Microsecond)
		cancel()
		<-last.Done()
		assert.Equal(t, []sched.RunInfo{
			{Context: ctx, Queued: time.Microsecond, Err: context.Canceled},
			{Context: t.Context(), Duration: time.Millisecond}, {Context: t.Context(), Queued: time.Millisecond, Duration: time.Millisecond},
		}, seen)

		for range 3 {
			require.NoError(t, s.Run(t.Context(), g))
			synctest.Wait()
		}
		assert.Equal(t, 1, seen[5].Replays)
		require.NoError(t, x.Free())
		require.NoError(t, pinned.Free())
		stats = s.Stats()
		stats.Devices[0].Polls = 0
		assert.Equal(t, sched.Stats{Succeeded: 5, Failed: 1, Replays: 2, Devices: []sched.DeviceStats{{Streams: 3, SpareBytes: 8192}}}, stats)
	})
}

func TestAPlanShowsLanesEventsAndSegments(t *testing.T) {
	p, _ := gputest.Sim(t)
	s, g := newScheduler(t, p), kite(0)
	const want = `flowchart LR
  n0(["read"])
  n4(["write"])
  subgraph g1 ["segment 0, device 0"]
    subgraph g2 ["lane 0"]
      n1["short"]
      n3["join"]
    end
    subgraph g3 ["lane 1"]
      n2["long"]
    end
  end
  n1 --> n3
  n0 --> n1
  n2 -.->|"event"| n3
  n3 -.->|"polled"| n4
`
	assert.Equal(t, want, must(s.Plan(g)).Mermaid())
	runUntilReplayed(t, s, g)
	assert.Contains(t, must(s.Plan(g)).DOT(), `subgraph cluster1 { label="segment 0, device 0, replayed"`)
	assert.Equal(t, 1, strings.Count(must(s.Plan(graph.Group(graph.If("if", times(1), nil, kite(0))))).DOT(), `label="otherwise"`))
	_, err := s.Plan(graph.Group(nil))
	require.ErrorContains(t, err, "is nil")
}
