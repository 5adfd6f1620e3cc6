package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// reference decodes one text in float64, straight from the checkpoint's tensors.
type reference struct {
	checkpoint
	t            *testing.T
	keys, values [][][]float64 // by layer and position
}

func newReference(t *testing.T, model checkpoint) *reference {
	return &reference{model, t, make([][][]float64, model.layers), make([][][]float64, model.layers)}
}

func (r *reference) get(t tensor) []float32 {
	values, err := r.read(t)
	require.NoError(r.t, err)
	return values
}

func (r *reference) times(t tensor, x []float64) []float64 {
	out := make([]float64, t.rows)
	for i, w := range r.get(t) {
		out[i/t.cols] += float64(w) * x[i%t.cols]
	}
	return out
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func (r *reference) norm(t tensor, x []float64) (out []float64) {
	for i, w := range r.get(t) {
		out = append(out, float64(w)*x[i]/math.Sqrt(dot(x, x)/float64(len(x))+1e-5))
	}
	return out
}

func (r *reference) rotate(x []float64, position int) []float64 {
	for i := 0; i < len(x); i += 2 {
		sin, cos := math.Sincos(float64(position) / math.Pow(10_000, float64(i%r.headSize())/float64(r.headSize())))
		x[i], x[i+1] = x[i]*cos-x[i+1]*sin, x[i]*sin+x[i+1]*cos
	}
	return x
}

func (r *reference) attend(layer int, q []float64) []float64 {
	out, size := make([]float64, r.dim), r.headSize()
	for head := range r.heads {
		kv, total := head/(r.heads/r.kvHeads)*size, 0.0
		for p, key := range r.keys[layer] {
			share := math.Exp(dot(q[head*size:][:size], key[kv:]) / math.Sqrt(float64(size)))
			total += share
			for j := range size {
				out[head*size+j] += share * r.values[layer][p][kv+j]
			}
		}
		for j := range size {
			out[head*size+j] /= total
		}
	}
	return out
}

// logits takes the next token.
func (r *reference) logits(token int32) []float64 {
	all, position, x := r.contents(), len(r.keys[0]), make([]float64, r.dim)
	for i, w := range r.get(all.embeddings)[int(token)*r.dim:][:r.dim] {
		x[i] = float64(w)
	}
	add := func(y []float64) {
		for i := range x {
			x[i] += y[i]
		}
	}
	for l := range r.layers {
		in := r.norm(all.attentionNorm.ofLayer(l), x)
		r.keys[l] = append(r.keys[l], r.rotate(r.times(all.k.ofLayer(l), in), position))
		r.values[l] = append(r.values[l], r.times(all.v.ofLayer(l), in))
		add(r.times(all.o.ofLayer(l), r.attend(l, r.rotate(r.times(all.q.ofLayer(l), in), position))))

		in = r.norm(all.feedForwardNorm.ofLayer(l), x)
		gated := r.times(all.w3.ofLayer(l), in)
		for i, a := range r.times(all.w1.ofLayer(l), in) {
			gated[i] *= a / (1 + math.Exp(-a))
		}
		add(r.times(all.w2.ofLayer(l), gated))
	}
	return r.times(all.classifier, r.norm(all.finalNorm, x))
}
