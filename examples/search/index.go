package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// maxK is the most neighbours that a query may ask for.
const maxK = 100

type query struct {
	vector []float64
	k      int
}

type neighbour struct {
	Index    int     `json:"index"`
	Distance float64 `json:"distance"` // Euclidean, squared
}

// candidate is a vector x, and ‖x‖² − 2q·x, which is its distance from a query q but for ‖q‖².
type candidate struct {
	score float64
	index int64
}

//go:embed nearest.ptx
var ptx []byte

var nearest = &gpu.Kernel{Name: "nearest", Image: ptx, Sim: func(dims gpu.Dims, n, k int32, norms, products []float64, found []candidate) {
	all := make([]candidate, n)
	for q := range dims.Grid[0] {
		for i := range all {
			all[i] = candidate{norms[i] + products[q*int(n)+i], int64(i)}
		}
		slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(a.score, b.score) })
		copy(found[q*int(k):], all[:k])
	}
}}

// index holds the vectors on a device. They are in float64, which an H100 multiplies as fast as float32, and in
// which the distances between vectors of bytes are exact.
type index struct {
	count, dim     int
	vectors, norms *gpu.Buffer[float64]
}

func newIndex(ctx context.Context, s *sched.Scheduler, d *gpu.Device, data dataset) (*index, error) {
	values, norms := make([]float64, len(data.values)), make([]float64, data.count())
	for i, v := range data.values {
		values[i] = float64(v)
		norms[i/data.dim] += values[i] * values[i]
	}
	x := &index{count: data.count(), dim: data.dim}
	var err1, err2 error
	x.vectors, err1 = gpu.Alloc[float64](d, len(values))
	x.norms, err2 = gpu.Alloc[float64](d, len(norms))
	if err := errors.Join(err1, err2, d.Preload(nearest)); err != nil {
		return nil, err
	}
	return x, s.Run(ctx, graph.Group(graph.Upload(x.vectors, values), graph.Upload(x.norms, norms)))
}

type slot = sched.Slot[[]query, [][]neighbour]

// build returns the graph that answers a batch of up to so many queries.
func (x *index) build(slot *slot, most int) (*graph.Graph, error) {
	d := x.vectors.Device()
	packed, err1 := gpu.AllocHost[float64](d, most*x.dim)
	queries, err2 := gpu.Alloc[float64](d, most*x.dim)
	found, err3 := gpu.AllocHost[candidate](d, most*maxK) // so small that the kernel may as well write it here
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	slot.Cleanup(func() error { return errors.Join(packed.Free(), queries.Free(), found.Free()) })
	products := graph.NewScratch[float64](d) // a row for each query of this batch
	var size, k int

	return graph.New().
		Then(graph.Host("pack", func(context.Context) error {
			size, k = len(slot.In), 0
			for i, q := range slot.In {
				copy(packed.Data()[i*x.dim:], q.vector)
				k = max(k, q.k)
			}
			return nil
		}).Uses(gpu.Out(packed))).
		Then(graph.Late("upload", func(context.Context) (*graph.Task, error) {
			return graph.Copy(queries.Slice(0, size*x.dim), packed.Slice(0, size*x.dim)), nil
		}).Uses(gpu.Out(queries), gpu.In(packed))).
		Then(graph.Late("products", func(ctx context.Context) (*graph.Task, error) {
			out, err := products.Alloc(ctx, size*x.count)
			return cublas.Gemm(-2, cublas.NewMatrix(queries.Slice(0, size*x.dim), size, x.dim), cublas.NewMatrix(x.vectors, x.count, x.dim).T(),
				0, cublas.NewMatrix(out, size, x.count)), err
		}).Uses(gpu.In(queries), gpu.In(x.vectors), gpu.Out(products))).
		Then(graph.Late("nearest", func(ctx context.Context) (*graph.Task, error) {
			in, err := products.Buffer(ctx)
			return graph.Launch(nearest, gpu.Dims{Grid: [3]int{size}, Block: [3]int{1024}},
				int32(x.count), int32(k), gpu.In(x.norms), gpu.In(in), gpu.Out(found)), err
		}).Uses(gpu.In(x.norms), gpu.In(products), gpu.Out(found))).
		Then(graph.Host("unpack", func(context.Context) error {
			slot.Out = make([][]neighbour, size)
			for i, q := range slot.In {
				norm := floats.Dot(q.vector, q.vector)
				for _, c := range found.Data()[i*k:][:q.k] {
					slot.Out[i] = append(slot.Out[i], neighbour{int(c.index), max(c.score+norm, 0)})
				}
			}
			return nil
		}).Uses(gpu.In(found))), nil
}
