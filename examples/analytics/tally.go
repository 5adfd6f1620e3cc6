package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// The limits on distinct keys.
const (
	maxKeys     = 1 << 24
	maxKeyBytes = 1 << 30
)

// tally is what is kept of the chunks so far. Keys are numbered in the order in which they first come.
type tally struct {
	scheduler *sched.Scheduler
	device    *gpu.Device

	events    int64
	slowest   float64
	edges     []float64
	histogram []int64

	numbers  map[string]uint32
	keyBytes int
	keys     []string
	counts   []int64
	sums     []float64 // of latencies
}

func newTally(s *sched.Scheduler, d *gpu.Device) *tally {
	return &tally{scheduler: s, device: d, edges: binEdges(), histogram: make([]int64, bins), numbers: map[string]uint32{}}
}

// addAll reads one chunk after another. They all share a graph, which is soon replayed.
func (t *tally) addAll(ctx context.Context, next source, chunk int) (err error) {
	var keys []uint32
	var latencies []float64
	g := t.chunkGraph(&keys, &latencies)
	for {
		if keys, latencies, err = t.read(next, chunk, keys[:0], latencies[:0]); err != nil || len(keys) == 0 {
			return err
		}
		if err := t.scheduler.Run(ctx, g); err != nil || len(keys) < chunk {
			return err
		}
	}
}

// read appends up to n events.
func (t *tally) read(next source, n int, keys []uint32, latencies []float64) ([]uint32, []float64, error) {
	for range n {
		e, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
		number, known := t.numbers[e.key]
		if !known {
			if t.keyBytes += len(e.key); len(t.keys) == maxKeys || t.keyBytes > maxKeyBytes {
				return nil, nil, fmt.Errorf("there are more than %d distinct keys, or they have more than %d bytes", maxKeys, maxKeyBytes)
			}
			number = uint32(len(t.keys))
			t.keys, t.counts, t.sums = append(t.keys, strings.Clone(e.key)), append(t.counts, 0), append(t.sums, 0)
			t.numbers[t.keys[number]] = number
		}
		keys, latencies = append(keys, number), append(latencies, e.latency)
	}
	return keys, latencies, nil
}

// result is scratch memory, and the slice that it is downloaded to.
type result[T any] struct {
	memory *graph.Scratch[T]
	values []T
}

func newResult[T any](d *gpu.Device) *result[T] { return &result[T]{memory: graph.NewScratch[T](d)} }

func (r *result[T]) download() *graph.Task { return graph.DownloadVar(&r.values, r.memory) }

// chunkGraph returns a graph that adds the events in two slices to the tally, whatever and however many they are when it runs.
func (t *tally) chunkGraph(hostKeys *[]uint32, hostLatencies *[]float64) *graph.Graph {
	d := t.device
	keys, latencies, ones := graph.NewScratch[uint32](d), graph.NewScratch[float64](d), graph.NewScratch[uint32](d)
	histogram, slowest, distinct := newResult[int64](d), newResult[float64](d), newResult[int64](d)
	runKeys, counts, sums := newResult[uint32](d), newResult[uint32](d), newResult[float64](d)

	return graph.New().
		Add(
			graph.UploadVar(keys, hostKeys), graph.UploadVar(latencies, hostLatencies),
			graph.FillVar(ones, new(uint32(1))).Size(ones, graph.Over(keys)),
			algo.Histogram(histogram.memory, latencies, t.edges),
			algo.Max(slowest.memory, latencies),
			algo.SortPairs(keys, latencies),
			algo.SumByKey(runKeys.memory, counts.memory, distinct.memory, keys, ones),
			algo.SumByKey(runKeys.memory, sums.memory, distinct.memory, keys, latencies),
		).
		Then(histogram.download(), slowest.download(), distinct.download(), runKeys.download(), counts.download(), sums.download()).
		Then(graph.Host("merge", func(context.Context) error {
			t.events, t.slowest = t.events+int64(len(*hostKeys)), max(t.slowest, slowest.values[0])
			for bin, count := range histogram.values {
				t.histogram[bin] += count
			}
			for i, key := range runKeys.values[:distinct.values[0]] {
				t.counts[key] += int64(counts.values[i])
				t.sums[key] += sums.values[i]
			}
			return nil
		}))
}
