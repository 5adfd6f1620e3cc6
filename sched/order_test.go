package sched_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

// Guarantees 1 to 3: order, no races between declared uses, and host tasks that block.

func TestEveryKindOfEdgeWaits(t *testing.T) {
	for _, replayed := range []bool{false, true} {
		t.Run(fmt.Sprint("replayed=", replayed), func(t *testing.T) {
			each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
				gate, x, y := gputest.NewGate(t, d), gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
				held := graph.Launch(gate.Launch())
				sameLane, otherLane := add(x, 1).After(held).Watch(), add(y, 1).After(held).Watch()
				host := do("host", func() { assert.True(t, gate.Left()) }).After(held).Watch()
				unrelated := do("unrelated", func() {})
				otherSegment := emptyKernel().After(held, unrelated).Watch()
				g := graph.New().Add(held, sameLane, otherLane, host, unrelated, otherSegment)
				if replayed {
					gate.Open()
					runUntilReplayed(t, s, g)
					gate.Shut()
				}

				r := s.Submit(t.Context(), g)
				gate.AwaitEntry(t)
				gputest.Pending(t, r, r.Future(held), r.Future(sameLane), r.Future(otherLane), r.Future(host), r.Future(otherSegment))
				require.NoError(t, r.Err())
				gate.Open()
				require.NoError(t, gputest.Await(t, r))
			})
		})
	}
}

func TestUploadsAreNeverStale(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, in, out := gputest.Zeros(t, d, 4), make([]uint32, 4), make([]uint32, 4)
		g := graph.New().Then(graph.Upload(x, in)).Then(add(x, 1)).Then(graph.Download(out, x))
		for i := range uint32(10_000) {
			in[3] = i
			require.NoError(t, s.Run(t.Context(), g))
			require.Equal(t, i+1, out[3])
		}
		assert.Equal(t, 1, replayed(t, s, g))
	})
}

func TestTransfersOfEverySize(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		// Around the limits of staging, of a chunk and of a part, in elements.
		for _, n := range []int{0, 1, 1 << 15, 1<<15 + 1, 1 << 18, 1<<18 + 1, 1<<19 + 1, 5<<20 + 3} {
			in, out := make([]uint32, n), make([]uint32, n)
			x, y := gputest.Zeros(t, d, n), gputest.Zeros(t, d, n)
			g := graph.New().
				Add(do("write", func() {
					for i := 0; i < n; i += 1001 {
						in[n-1-i] += uint32(i + 1)
					}
				}).Uses(gpu.Mem(in))).
				Add(graph.Upload(x, in), graph.Copy(y, x), graph.Download(out, y))
			for range 2 {
				require.NoError(t, run(t, s, g))
				require.True(t, slices.Equal(in, out), "%d elements", n)
			}
		}
	})
}

func TestAddOrdersConflictsAsTheEdgesSortThem(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		var order []string
		shared := make([]byte, 1)
		task := func(name string) *graph.Task {
			return do(name, func() { order = append(order, name) }).Uses(gpu.Mem(shared))
		}
		a, b, c, d := task("a"), task("b"), task("c"), task("d")
		require.NoError(t, run(t, s, graph.New().Add(a.After(c), b, c, d)))
		assert.Equal(t, []string{"b", "c", "a", "d"}, order)
	})
}

func TestUsesThatDoNotConflictOverlap(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 8)
		for name, uses := range map[string][2]gpu.Access{
			"reads":    {gpu.In(x), gpu.In(x)},
			"atomics":  {gpu.Atomic(x), gpu.Atomic(x)},
			"adjacent": {x.Slice(0, 4), gpu.Out(x.Slice(4, 8))},
			"empty":    {x, x.Slice(3, 3)},
		} {
			first, second := newBlocker(t), do("second", func() {}).Watch()
			r := s.Submit(t.Context(), graph.New().Add(first.Uses(uses[0]), second.Uses(uses[1])))
			require.NoError(t, gputest.Await(t, r.Future(second)), name)
			close(first.release)
			require.NoError(t, gputest.Await(t, r))
		}
	})
}

func TestABlockedHostTaskHoldsUpOnlyItsDescendants(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x, y := gputest.Zeros(t, d, 2), gputest.Zeros(t, d, 1)
		// The reader of all of x comes between a reader of one half and the blocked writer of the other.
		blocked, out := newBlocker(t), make([]uint32, 1)
		all, half := do("all", func() {}).Uses(gpu.In(x)), graph.Download(out, y).Watch()
		g := graph.New().Add(blocked.Uses(x.Slice(0, 1)), add(x.Slice(1, 2), 1), all, mix(y, x.Slice(1, 2), 0), half)
		r := s.Submit(t.Context(), g)
		require.NoError(t, gputest.Await(t, r.Future(half)))
		assert.Equal(t, []uint32{7}, out)
		require.NoError(t, run(t, s, graph.New().Then(emptyKernel())), "another graph, on the only stream")
		gputest.Pending(t, r.Future(all))
		close(blocked.release)
		require.NoError(t, gputest.Await(t, r))
	}, sched.Streams(1))
}

func TestManyHostTasksBlockAtOnce(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		var arrived sync.WaitGroup
		tasks := make([]*graph.Task, 1000)
		for i := range tasks {
			arrived.Add(1)
			tasks[i] = do("meet", func() {
				arrived.Done()
				arrived.Wait()
			})
		}
		require.NoError(t, run(t, s, graph.New().Then(emptyKernel()).Then(graph.Group(tasks...))))
	})
}

func TestNestedRunsFinishOnOneStreamAndOneProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	each(t, func(t *testing.T, s *sched.Scheduler, d *gpu.Device) {
		x := gputest.Zeros(t, d, 1)
		count := func() *graph.Task { return graph.Launch(gputest.Add, gputest.One, int32(1), uint32(1), gpu.Atomic(x)) }
		var diamond func(depth int) *graph.Graph
		diamond = func(depth int) *graph.Graph {
			if depth == 0 {
				return graph.New()
			}
			inner := diamond(depth - 1)
			nested := func() *graph.Task {
				return graph.Host("nested", func(ctx context.Context) error { return s.Run(ctx, inner) })
			}
			return graph.New().Then(count()).Then(nested(), nested()).Then(count())
		}
		require.NoError(t, run(t, s, diamond(5)))
		assert.Equal(t, []uint32{62}, gputest.Read(t, x))
	}, sched.Streams(1))
}

func TestWaitingForALaterRunOfTheSameGraphIsADeadlock(t *testing.T) {
	type wait func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, task *graph.Task) error
	for name, wait := range map[string]wait{
		"Run": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			return s.Run(ctx, own)
		},
		"Run without cancellation": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			return s.Run(context.WithoutCancel(ctx), own)
		},
		"Done": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			r := s.Submit(ctx, own)
			<-r.Done()
			return r.Err()
		},
		"Wait": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			return s.Submit(context.Background(), own).Wait(ctx)
		},
		"a future": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, task *graph.Task) error {
			return s.Submit(context.Background(), own).Future(task).Wait(ctx)
		},
		"through After": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			return s.Run(ctx, graph.New(), sched.After(s.Submit(context.Background(), own)))
		},
		"through another graph": func(ctx context.Context, s *sched.Scheduler, own *graph.Graph, _ *graph.Task) error {
			return s.Run(ctx, graph.New().Then(graph.Host("inner", func(ctx context.Context) error { return s.Run(ctx, own) })))
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
				g := graph.New()
				var again atomic.Bool
				var task *graph.Task
				task = graph.Host("outer", func(ctx context.Context) error {
					if again.Swap(true) {
						return nil
					}
					return wait(ctx, s, g, task)
				})
				require.ErrorIs(t, run(t, s, g.Then(task)), sched.ErrDeadlock)
				require.NoError(t, run(t, s, g))
			})
		})
	}
}

func TestTwoGraphsThatWaitForEachOtherGetADeadlock(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		graphs := [2]*graph.Graph{graph.New(), graph.New()}
		var started sync.WaitGroup
		var again [2]atomic.Bool
		started.Add(2)
		for i, g := range graphs {
			g.Then(graph.Host("cross", func(ctx context.Context) error {
				if again[i].Swap(true) {
					return nil
				}
				started.Done()
				started.Wait()
				return s.Run(ctx, graphs[1-i])
			}))
		}
		a, b := s.Submit(t.Context(), graphs[0]), s.Submit(t.Context(), graphs[1])
		require.ErrorIs(t, errors.Join(gputest.Await(t, a), gputest.Await(t, b)), sched.ErrDeadlock)
	})
}

func TestATaskMayQueueItsOwnGraph(t *testing.T) {
	each(t, func(t *testing.T, s *sched.Scheduler, _ *gpu.Device) {
		g, left, last := graph.New(), 100, make(chan struct{})
		g.Then(graph.Host("again", func(ctx context.Context) error {
			if left--; left == 0 {
				close(last)
			} else {
				detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
				t.Cleanup(cancel)
				s.Submit(detached, g)
			}
			return nil
		}))
		require.NoError(t, run(t, s, g))
		gputest.Receive(t, last)
	})
}

func TestAClosureRunsWithItsDeviceCurrentAndSubmitsValues(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		type key struct{}
		d, ready := p.Devices()[0], false
		g := graph.New().
			Then(graph.Host("host", func(ctx context.Context) error {
				ready = ctx.Value(key{}) == "value"
				return nil
			})).
			Then(graph.GPU("closure", func(ctx context.Context, on *gpu.Stream) error {
				current, err := p.Current()
				assert.Same(t, d, current)
				assert.Same(t, d, on.Device())
				assert.True(t, ready)
				assert.Equal(t, "value", ctx.Value(key{}))
				assert.ErrorContains(t, on.Close(), "lent")
				return err
			}))
		require.NoError(t, newScheduler(t, p).Run(context.WithValue(t.Context(), key{}, "value"), g))
	})
}
