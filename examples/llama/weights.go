package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// The matrices differ from the checkpoint's in three ways, each of which saves the kernels work:
//
//   - Zeros pad each vector and each head to a multiple of groupSize.
//   - The weights of a norm are multiplied into the matrix that follows it.
//   - Matrices with the same input are one: q, k and v in that order, and the rows of w1 and w3 in turn.

func padded(n int) int { return (n + groupSize - 1) / groupSize * groupSize }

// matrix is stored by rows, with one row for each output.
type matrix[W weight] struct {
	values     *gpu.Buffer[W]
	rows, cols int
}

// times returns a task that sets each row of out to the matrix times that row of in, plus keep times what it was.
func (m matrix[W]) times(in *gpu.Buffer[W], keep float32, out *gpu.Buffer[float32]) *graph.Task {
	n := in.Len() / m.cols
	return cublas.GemmMixed(1, cublas.NewMatrix(in, n, m.cols), cublas.NewMatrix(m.values, m.rows, m.cols).T(), keep, cublas.NewMatrix(out, n, m.rows))
}

type layer[W weight] struct{ qkv, o, gated, down matrix[W] }

type weights[W weight] struct {
	embeddings, classifier matrix[W]
	layers                 []layer[W]
}

// loader puts a checkpoint on a device, and keeps the first error.
type loader struct {
	checkpoint
	ctx       context.Context
	scheduler *sched.Scheduler
	device    *gpu.Device
	err       error
}

func allocate[T any](l *loader, n int) (b *gpu.Buffer[T]) {
	if l.err == nil {
		b, l.err = gpu.Alloc[T](l.device, n)
	}
	return b
}

func upload[T any](l *loader, values []T) *gpu.Buffer[T] {
	b := allocate[T](l, len(values))
	if l.err == nil {
		l.err = l.scheduler.Run(l.ctx, graph.Group(graph.Upload(b, values)))
	}
	return b
}

// tensor returns nothing after an error.
func (l *loader) tensor(t tensor) (values []float32) {
	if l.err == nil {
		values, l.err = l.read(t)
	}
	return values
}

// pad puts zeros behind each run of so many values, up to the length to.
func pad(values []float32, run, to int) []float32 {
	if run == to || len(values) == 0 {
		return values
	}
	out := make([]float32, len(values)/run*to)
	for i := 0; i*run < len(values); i++ {
		copy(out[i*to:], values[i*run:][:run])
	}
	return out
}

// afterNorm returns a matrix with a norm's weights multiplied in, and its rows padded.
func (l *loader) afterNorm(t, norm tensor) []float32 {
	scale, values := l.tensor(norm), l.tensor(t)
	for row := range slices.Chunk(values, t.cols) {
		for i := range row {
			row[i] *= scale[i]
		}
	}
	return pad(values, t.cols, padded(t.cols))
}

// newMatrix adds rows of zeros, up to so many.
func newMatrix[W weight](l *loader, values []float32, rows, cols int) matrix[W] {
	stored := make([]W, rows*cols)
	for i, v := range values {
		if stored[i] = narrow[W](v); !(math.Abs(float64(widen(stored[i]))) <= math.MaxFloat32) && l.err == nil {
			l.err = errors.New("the model has a weight that is not finite: the file is damaged")
			if math.Abs(float64(v)) <= math.MaxFloat32 {
				l.err = fmt.Errorf("the model has the weight %g, which is too large for 16 bits: leave -half out", v)
			}
		}
	}
	return matrix[W]{upload(l, stored), rows, cols}
}

func loadWeights[W weight](l *loader) (w weights[W]) {
	all, dim, vocabulary := l.contents(), padded(l.dim), padded(l.vocabulary)
	w.embeddings = newMatrix[W](l, pad(l.tensor(all.embeddings), l.dim, dim), vocabulary, dim)
	w.classifier = newMatrix[W](l, l.afterNorm(all.classifier, all.finalNorm), vocabulary, dim)
	for i := 0; i < l.layers && l.err == nil; i++ {
		w.layers = append(w.layers, loadLayer[W](l, &all, i))
	}
	return w
}

func loadLayer[W weight](l *loader, all *contents, i int) layer[W] {
	dim, hidden, head := padded(l.dim), padded(l.hidden), padded(l.headSize())
	var qkv, gated []float32
	for _, t := range []tensor{all.q, all.k, all.v} {
		qkv = append(qkv, pad(l.afterNorm(t.ofLayer(i), all.attentionNorm.ofLayer(i)), l.headSize()*dim, head*dim)...)
	}
	norm := all.feedForwardNorm.ofLayer(i)
	gate, up := l.afterNorm(all.w1.ofLayer(i), norm), l.afterNorm(all.w3.ofLayer(i), norm)
	for start := 0; start < len(up); start += dim {
		gated = append(append(gated, gate[start:][:dim]...), up[start:][:dim]...)
	}
	return layer[W]{
		qkv:   newMatrix[W](l, qkv, (l.heads+2*l.kvHeads)*head, dim),
		o:     newMatrix[W](l, pad(l.tensor(all.o.ofLayer(i)), l.headSize(), head), dim, l.heads*head),
		gated: newMatrix[W](l, gated, 2*hidden, dim),
		down:  newMatrix[W](l, pad(l.tensor(all.w2.ofLayer(i)), l.hidden, hidden), dim, hidden),
	}
}
