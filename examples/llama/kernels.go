package main

import (
	"math"

	"github.com/braid/braid/kernel"
)

//go:generate go tool braidc

// This file has the kernels for a batch of any size, and matvec.go those for a single request. Each works with blocks of any size
// that is 1 or a multiple of 32. The simulator gets blocks of one thread, which need not wait for each other.

type half = kernel.Float16

// weight is how weights, the cache and the inputs of products are stored. All arithmetic is in float32.
type weight interface{ float32 | half }

func widen[W weight](w W) float32 {
	if h, ok := any(w).(half); ok {
		return h.Float32()
	}
	return any(w).(float32)
}

func narrow[W weight](x float32) (w W) {
	if _, ok := any(w).(half); ok {
		return any(kernel.NewFloat16(x)).(W)
	}
	return any(x).(W)
}

// groupSize is how many elements a thread takes at once. Eight halves are the most that one instruction loads.
const groupSize = 8

// whole rounds down to whole groups. All lengths here are whole, and saying so lets the compiler join a group's loads.
func whole(n int) int { return n &^ (groupSize - 1) }

// groupAt returns the group that starts at an index.
func groupAt[W weight](values []W, i int) (g [groupSize]float32) {
	for k, v := range (*[groupSize]W)(values[whole(i):]) {
		g[k] = widen(v)
	}
	return g
}

// ahead is how many groups a thread asks for before it uses the first. It then waits for memory only once for all of them.
const ahead = 4

// groupsAt returns the groups that start at i and then every stride. One that would start at end or later repeats the first.
func groupsAt[W weight](values []W, i, stride, end int) (groups [ahead][groupSize]float32) {
	for u := range groups {
		at := i + u*stride
		if at >= end {
			at = i
		}
		groups[u] = groupAt(values, at)
	}
	return groups
}

func addProduct(sum float32, a, b [groupSize]float32) float32 {
	for k := range a {
		sum += a[k] * b[k]
	}
	return sum
}

// shape has the sizes that kernels need.
type shape struct {
	dim, head      int // padded
	heads, kvHeads int
	context        int     // the positions in a slot of the cache
	perDim         float32 // one over the dim without padding
	scoreScale     float32 // one over the root of the head size without padding
}

// cached returns where the keys, or the values, of one head of a request start.
func (s shape) cached(r row, kvHead int) int {
	return (int(r.slot)*s.kvHeads + kvHead) * s.context * s.head
}

// normScale returns what the RMS norm multiplies a vector by.
func (s shape) normScale(sumOfSquares float32) float32 {
	const epsilon = 1e-5
	return 1 / kernel.Sqrt(sumOfSquares*s.perDim+epsilon)
}

// row is one request's part in a step.
type row struct {
	token, position, slot int32
	temperature           float32
	seed                  uint64
}

// embed has a block for each row. It also copies the rows from the host, so that later kernels need not reach there.
//
//braid:kernel float32 half
func embed[W weight](t kernel.Thread, s shape, fromHost, rows []row, embeddings []W, x []float32) {
	i, token := t.Block().X, kernel.Shared[int32](t)
	if t.Local().X == 0 {
		r := fromHost[i]
		rows[i], *token = r, r.token
	}
	t.Sync()
	for j := t.Local().X; j < s.dim; j += t.BlockSize().X {
		x[i*s.dim+j] = widen(embeddings[int(*token)*s.dim+j])
	}
}

// normalise has a block for each row.
//
//braid:kernel float32 half
func normalise[W weight](t kernel.Thread, s shape, x []float32, out []W) {
	x, out = x[t.Block().X*s.dim:][:s.dim], out[t.Block().X*s.dim:][:s.dim]
	var squares float32
	for j := t.Local().X; j < len(x); j += t.BlockSize().X {
		squares += x[j] * x[j]
	}
	scale := s.normScale(kernel.BlockSum(t, squares))
	for j := t.Local().X; j < len(x); j += t.BlockSize().X {
		out[j] = narrow[W](scale * x[j])
	}
}

// turn is the cosine and the sine by which rotary position embedding turns a pair of elements.
type turn struct{ cos, sin float32 }

// storeHeadPart stores a part of a row of queries, keys and values, from place i on.
func storeHeadPart[W weight](s shape, r row, turns []turn, i int, part [rowsPerBlock]float32, queries []float32, keys, values []W) {
	head, within := int(uint32(i)/uint32(s.head)), int(uint32(i)%uint32(s.head))
	cache, kvHead := values, head-s.heads-s.kvHeads
	if kvHead < 0 {
		cache, kvHead = keys, kvHead+s.kvHeads
		for k, by := range (*[rowsPerBlock / 2]turn)(turns[(int(r.position)*s.head+within)/2:]) {
			a, b := part[2*k], part[2*k+1]
			part[2*k], part[2*k+1] = a*by.cos-b*by.sin, a*by.sin+b*by.cos
		}
	}
	if kvHead < 0 {
		*(*[rowsPerBlock]float32)(queries[i:]) = part
		return
	}
	out := cache[s.cached(r, kvHead)+int(r.position)*s.head+within:][:rowsPerBlock]
	for k, v := range part {
		out[k] = narrow[W](v)
	}
}

// storeQKV has an X for each part of a row, and a Y for each row.
//
//braid:kernel float32 half
func storeQKV[W weight](p kernel.Index2, s shape, rows []row, turns []turn, qkv, queries []float32, keys, values []W) {
	i := p.X * rowsPerBlock
	part := [rowsPerBlock]float32(qkv[p.Y*(s.heads+2*s.kvHeads)*s.head+i:])
	storeHeadPart(s, rows[p.Y], turns, i, part, queries[p.Y*s.heads*s.head:], keys, values)
}

const (
	// maxContext is the most positions of a request, as in Llama 2.
	maxContext = 4096
	// attentionThreads is the most that attend takes.
	attentionThreads = 256
)

// attend has a block for each head in X, and for each row in Y.
//
//braid:kernel float32 half
func attend[W weight](t kernel.Thread, s shape, rows []row, queries []float32, keys, values, out []W) {
	r, me, threads, size := rows[t.Block().Y], t.Local().X, t.BlockSize().X, whole(s.head)
	mine, cached := (t.Block().Y*s.heads+t.Block().X)*size, s.cached(r, t.Block().X/(s.heads/s.kvHeads))
	scores := kernel.Shared[[maxContext]float32](t)[:r.position+1]

	highest := float32(math.Inf(-1))
	for p := me; p < len(scores); p += threads {
		key, query := keys[whole(cached+p*size):][:size], queries[mine:][:size]
		var score float32
		for j := 0; j < size; j += ahead * groupSize {
			k, q := groupsAt(key, j, groupSize, size), groupsAt(query, j, groupSize, size)
			for u := range k {
				if product := addProduct(0, q[u], k[u]); j+u*groupSize < size {
					score += product
				}
			}
		}
		scores[p] = score * s.scoreScale
		highest = max(highest, scores[p])
	}
	highest = kernel.BlockMax(t, highest)
	var total float32
	for p := me; p < len(scores); p += threads {
		scores[p] = kernel.Exp(scores[p] - highest)
		total += scores[p]
	}
	total = kernel.BlockSum(t, total)
	t.Sync()

	// A thread adds up one group of the values, over one of several parts of the positions.
	partial, groups := kernel.Shared[[attentionThreads * groupSize]float32](t), size/groupSize
	parts := max(threads/groups, 1)
	for item := me; item < parts*groups; item += threads {
		var sum [groupSize]float32
		mine := values[whole(cached+item%groups*groupSize):]
		for p := item / groups; p < len(scores); p += ahead * parts {
			for u, group := range groupsAt(mine, p*size, parts*size, len(scores)*size) {
				var share float32
				if p+u*parts < len(scores) {
					share = scores[p+u*parts]
				}
				for k, v := range group {
					sum[k] += share * v
				}
			}
		}
		*(*[groupSize]float32)(partial[item*groupSize:]) = sum
	}
	t.Sync()
	for j := me; j < size; j += threads {
		var sum float32
		for part := range parts {
			sum += partial[part*size+j]
		}
		out[mine+j] = narrow[W](sum / total)
	}
}

func gate(a, b float32) float32 { return a / (1 + kernel.Exp(-a)) * b }

//braid:kernel float32 half
func applyGate[W weight](i kernel.Index, pairs []float32, out []W) {
	out[i] = narrow[W](gate(pairs[2*i], pairs[2*i+1]))
}

// sample has a block for each row. Adding Gumbel noise to the logits and taking the largest is the same as drawing from their softmax.
//
//braid:kernel
func sample(t kernel.Thread, vocabulary int, rows []row, logits []float32, tokens []int32) {
	r, width := rows[t.Block().X], whole(vocabulary+groupSize-1)
	logits = logits[t.Block().X*width:][:width]
	best, token := float32(math.Inf(-1)), 0
	for j := t.Local().X * groupSize; j < width; j += t.BlockSize().X * groupSize {
		group := groupAt(logits, j)
		if r.temperature > 0 {
			random := kernel.NewRandom(r.seed, uint64(r.position)<<32|uint64(j))
			for k := range group {
				group[k] -= r.temperature * kernel.Log(-kernel.Log(random.Float32()))
			}
		}
		for k, v := range group {
			if v > best && j+k < vocabulary {
				best, token = v, j+k
			}
		}
	}
	if best < kernel.BlockMax(t, best) {
		token = vocabulary
	}
	if first := kernel.BlockMin(t, int32(token)); t.Local().X == 0 {
		tokens[t.Block().X] = first
	}
}
