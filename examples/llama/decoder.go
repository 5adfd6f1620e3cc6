package main

import (
	"context"
	"errors"
	"math"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// decoder takes steps. A step reads a row for each request, and gives each its next token.
type decoder struct {
	scheduler *sched.Scheduler
	// The device reads and writes these two where they are, in pinned memory, so a step needs no transfer and no host task.
	rows   []row
	tokens []int32

	graphs []*graph.Graph // by number of rows; nil until it is needed
	build  func(rows int) *graph.Graph
}

// step advances the first n rows.
func (d *decoder) step(ctx context.Context, n int) error { return d.scheduler.Run(ctx, d.graph(n)) }

func (d *decoder) graph(n int) *graph.Graph {
	if d.graphs[n] == nil {
		d.graphs[n] = d.build(n)
	}
	return d.graphs[n]
}

// capacity says how much a decoder has room for.
type capacity struct {
	slots, context int
	// wideBlocks gives the simulator the blocks that a GPU gets. That is slow, and only for tests.
	wideBlocks bool
}

// network is a model on a device, and the memory that its steps share. The buffers have room for all slots.
type network[W weight] struct {
	weights[W]
	shape      shape
	vocabulary int
	wideBlocks bool

	turns        *gpu.Buffer[turn] // by position and pair
	keys, values []*gpu.Buffer[W]  // by layer; each by slot, head and position

	hostRows, rows               *gpu.Buffer[row]
	hostTokens                   *gpu.Buffer[int32]
	x, queries, products, logits *gpu.Buffer[float32]
	normed, attended, activity   *gpu.Buffer[W]
}

func newDecoder[W weight](ctx context.Context, s *sched.Scheduler, d *gpu.Device, model checkpoint, c capacity) (*decoder, error) {
	n, err := newNetwork[W](ctx, s, d, model, c)
	if err != nil {
		return nil, err
	}
	return n.decoder(s), nil
}

func (n *network[W]) decoder(s *sched.Scheduler) *decoder {
	return &decoder{s, n.hostRows.Data(), n.hostTokens.Data(), make([]*graph.Graph, n.rows.Len()+1), n.step}
}

func newNetwork[W weight](ctx context.Context, s *sched.Scheduler, d *gpu.Device, model checkpoint, c capacity) (*network[W], error) {
	l, head := &loader{checkpoint: model, ctx: ctx, scheduler: s, device: d}, padded(model.headSize())
	n := &network[W]{weights: loadWeights[W](l), vocabulary: model.vocabulary, wideBlocks: c.wideBlocks || !d.Simulated()}
	n.shape = shape{
		dim: padded(model.dim), head: head, heads: model.heads, kvHeads: model.kvHeads, context: c.context,
		perDim: 1 / float32(model.dim), scoreScale: float32(1 / math.Sqrt(float64(model.headSize()))),
	}
	n.turns = upload(l, turnsFor(model.headSize(), c.context))
	for range model.layers {
		size := c.slots * model.kvHeads * c.context * head
		n.keys, n.values = append(n.keys, allocate[W](l, size)), append(n.values, allocate[W](l, size))
	}
	dim, heads, hidden := c.slots*n.shape.dim, c.slots*model.heads*head, c.slots*padded(model.hidden)
	n.rows, n.x, n.normed = allocate[row](l, c.slots), allocate[float32](l, dim), allocate[W](l, dim)
	n.queries, n.attended = allocate[float32](l, heads), allocate[W](l, heads)
	n.products, n.activity = allocate[float32](l, max(3*heads, 2*hidden)), allocate[W](l, hidden)
	n.logits = allocate[float32](l, c.slots*padded(model.vocabulary))

	var err1, err2 error
	n.hostRows, err1 = gpu.AllocHost[row](d, c.slots)
	n.hostTokens, err2 = gpu.AllocHost[int32](d, c.slots)
	return n, errors.Join(l.err, err1, err2)
}

func turnsFor(headSize, positions int) []turn {
	const base = 10_000
	pairs := padded(headSize) / 2
	turns := make([]turn, positions*pairs)
	for i := range turns {
		sin, cos := math.Sincos(float64(i/pairs) * math.Pow(base, -float64(2*(i%pairs))/float64(headSize)))
		turns[i] = turn{float32(cos), float32(sin)}
	}
	return turns
}

// blocks returns a grid of blocks that have so many threads on a GPU.
func (n *network[W]) blocks(x, y, threads int) gpu.Dims {
	if !n.wideBlocks {
		threads = 1
	}
	return gpu.Dims{Grid: [3]int{x, y}, Block: [3]int{threads}}
}

// blocksFor returns the grid for a kernel of matvec.go.
func (n *network[W]) blocksFor(m matrix[W]) gpu.Dims {
	warps := (m.cols/groupSize + warpSize - 1) / warpSize
	return n.blocks(m.rows/rowsPerBlock, 1, min(warps*warpSize, matvecThreads))
}

// step returns the graph for so many rows. Each kernel's uses are inferred, and they order it.
func (n *network[W]) step(rows int) *graph.Graph {
	x := n.x.Slice(0, rows*n.shape.dim)
	g := graph.New().Add(embedTask(n.blocks(rows, 1, 1024), n.shape, n.hostRows, n.rows, n.embeddings.values, x))
	if rows == 1 {
		n.addSingle(g, x)
	} else {
		n.addBatch(g, x, rows)
	}
	return g.Add(sampleTask(n.blocks(rows, 1, 1024), n.vocabulary, n.rows, n.logits, n.hostTokens))
}

func (n *network[W]) attention(layer, rows int) *graph.Task {
	return attendTask(n.blocks(n.shape.heads, rows, attentionThreads), n.shape, n.rows, n.queries, n.keys[layer], n.values[layer], n.attended)
}

// addSingle adds five kernels for each layer.
func (n *network[W]) addSingle(g *graph.Graph, x *gpu.Buffer[float32]) {
	s := n.shape
	for i, l := range n.layers {
		g.Add(
			projectQKVTask(n.blocksFor(l.qkv), s, l.qkv.values, x, n.rows, n.turns, n.queries, n.keys[i], n.values[i]),
			n.attention(i, 1),
			projectAndAddTask(n.blocksFor(l.o), l.o.values, n.attended.Slice(0, l.o.cols), x),
			projectGatedTask(n.blocksFor(l.gated), s, l.gated.values, x, n.activity),
			projectAndAddTask(n.blocksFor(l.down), l.down.values, n.activity.Slice(0, l.down.cols), x),
		)
	}
	g.Add(classifyTask(n.blocksFor(n.classifier), s, n.classifier.values, x, n.logits))
}

// addBatch leaves the products to cuBLAS, which reads each weight once for all rows.
func (n *network[W]) addBatch(g *graph.Graph, x *gpu.Buffer[float32], rows int) {
	s, normed := n.shape, n.normed.Slice(0, x.Len())
	norm := func() *graph.Task { return normaliseTask(n.blocks(rows, 1, 256), s, x, normed) }
	for i, l := range n.layers {
		qkv, gated, activity := n.products.Slice(0, rows*l.qkv.rows), n.products.Slice(0, rows*l.gated.rows), n.activity.Slice(0, rows*l.down.cols)
		g.Add(
			norm(), l.qkv.times(normed, 0, qkv),
			storeQKVTask(graph.N2(l.qkv.rows/rowsPerBlock, rows), s, n.rows, n.turns, qkv, n.queries, n.keys[i], n.values[i]),
			n.attention(i, rows), l.o.times(n.attended.Slice(0, rows*l.o.cols), 1, x),
			norm(), l.gated.times(normed, 0, gated),
			applyGateTask(graph.Over(activity), gated, activity), l.down.times(activity, 1, x),
		)
	}
	g.Add(norm(), n.classifier.times(normed, 0, n.logits.Slice(0, rows*n.classifier.rows)))
}
