package main

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

var measured = config{dim: 1024, hidden: 2816, layers: 8, heads: 16, kvHeads: 16, vocabulary: 32_000, sequence: 256}

// BenchmarkDecoding needs a GPU. Each round of a benchmark gives one sample of each side, and the medians are reported.
func BenchmarkDecoding(b *testing.B) {
	s, device := open(b)
	if device.Simulated() {
		b.Skip("no GPU")
	}
	n, err := newNetwork[half](b.Context(), s, device, randomCheckpoint(measured), capacity{slots: 256, context: measured.sequence})
	require.NoError(b, err)
	d := n.decoder(s)
	b.Run("1 request", func(b *testing.B) { reportBandwidth(b, n, compareWithLoop(b, d, 1)) })
	b.Run("between steps", func(b *testing.B) { measureGap(b, n, d) })
	b.Run("256 sizes", func(b *testing.B) { measureSizes(b, d) })
	b.Run("32 requests", func(b *testing.B) { compareWithLoop(b, d, 32) })
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// timings are those of whole texts, and of the last request's first token.
type timings struct{ all, first []time.Duration }

// measure calls start, which sets so many requests going, and receives each one's tokens on a goroutine of its own.
func (t *timings) measure(b *testing.B, start func() []<-chan int32) {
	var readers sync.WaitGroup
	began := time.Now()
	channels := start()
	firsts := make([]time.Duration, len(channels))
	for i, tokens := range channels {
		readers.Go(func() {
			count := 0
			for range tokens {
				if count++; count == 1 {
					firsts[i] = time.Since(began)
				}
			}
			assert.Equal(b, measured.sequence, count)
		})
	}
	readers.Wait()
	t.all, t.first = append(t.all, time.Since(began)), append(t.first, slices.Max(firsts))
}

// handWritten is the baseline. It knows all requests ahead, and has no queue, no cancellation and no limit.
func handWritten(b *testing.B, d *decoder, requests int) (all []<-chan int32) {
	channels := make([]chan int32, requests)
	for i := range channels {
		channels[i], d.rows[i] = make(chan int32, measured.sequence), row{token: boundary, slot: int32(i)}
		all = append(all, channels[i])
	}
	go func() {
		for range measured.sequence {
			assert.NoError(b, d.step(context.Background(), requests))
			for i, c := range channels {
				d.rows[i].token, d.rows[i].position = d.tokens[i], d.rows[i].position+1
				c <- d.tokens[i]
			}
		}
		for _, c := range channels {
			close(c)
		}
	}()
	return all
}

// compareWithLoop returns the batcher's time for a step.
func compareWithLoop(b *testing.B, d *decoder, requests int) time.Duration {
	batcher := newBatcher(b.Context(), d, 0)
	defer batcher.Close()
	submit := func() (all []<-chan int32) {
		for range requests {
			response, err := batcher.Submit(b.Context(), job{row: row{token: boundary}, steps: measured.sequence, end: -1})
			require.NoError(b, err)
			all = append(all, response.C())
		}
		return all
	}
	new(timings).measure(b, submit) // to warm up
	var batched, loop timings
	for b.Loop() {
		batched.measure(b, submit)
		loop.measure(b, func() []<-chan int32 { return handWritten(b, d, requests) })
	}
	tokens := float64(requests * measured.sequence)
	b.ReportMetric(tokens/median(batched.all).Seconds(), "tokens/s")
	b.ReportMetric(tokens/median(loop.all).Seconds(), "loop-tokens/s")
	b.ReportMetric(micros(median(batched.first)), "first-µs")
	b.ReportMetric(micros(median(loop.first)), "loop-first-µs")
	return median(batched.all) / time.Duration(measured.sequence)
}

// reportBandwidth counts each weight once, and the cache at the mean position.
func reportBandwidth(b *testing.B, n *network[half], step time.Duration) {
	elements := n.classifier.values.Len()
	for _, l := range n.layers {
		elements += l.qkv.values.Len() + l.o.values.Len() + l.gated.values.Len() + l.down.values.Len() + measured.sequence*measured.dim
	}
	b.ReportMetric(2*float64(elements)/step.Seconds()/1e9, "GB/s")
}

// measureGap compares steps in runs of their own with the same steps in one graph, where the device never waits for the host.
func measureGap(b *testing.B, n *network[half], d *decoder) {
	const joined, runs = 8, 64
	d.rows[0] = row{token: boundary, position: int32(measured.sequence / 2)}
	long := graph.New()
	for range joined {
		long.Then(n.step(1))
	}
	each := func(ctx context.Context, g *graph.Graph) time.Duration {
		began := time.Now()
		for range runs {
			require.NoError(b, d.scheduler.Run(ctx, g))
		}
		return time.Since(began) / runs
	}
	for range 8 {
		each(b.Context(), long)
	}
	var apart, together, traced []time.Duration
	for b.Loop() {
		apart, together = append(apart, each(b.Context(), d.graph(1))), append(together, each(b.Context(), long))
		traced = append(traced, each(sched.WithTrace(b.Context(), &sched.Trace{KeepReplay: true}), d.graph(1)))
	}
	b.ReportMetric(micros(median(apart)), "step-µs")
	b.ReportMetric(micros(joined*median(apart)-median(together))/(joined-1), "gap-µs")
	b.ReportMetric(micros(median(traced)), "traced-step-µs")
}

// measureSizes counts the batch sizes that are replayed. The only memory that their runs keep is cuBLAS's workspace.
func measureSizes(b *testing.B, d *decoder) {
	for i := range d.rows {
		d.rows[i] = row{token: boundary, slot: int32(i)}
	}
	round := func() (replays int64) {
		before := d.scheduler.Stats().Replays
		for size := 1; size <= len(d.rows); size++ {
			require.NoError(b, d.step(b.Context(), size))
		}
		return d.scheduler.Stats().Replays - before
	}
	before := d.scheduler.Stats().Devices[0].DeviceBytes
	for range 6 {
		round()
	}
	least := int64(len(d.rows))
	for b.Loop() {
		least = min(least, round())
	}
	b.ReportMetric(float64(least), "replayed")
	b.ReportMetric(float64(d.scheduler.Stats().Devices[0].DeviceBytes-before)/(1<<20), "workspace-MiB")
}
