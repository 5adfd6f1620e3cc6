package main

import "github.com/braid/braid/kernel"

// A single request spends its time waiting for weights and starting kernels. So each kernel here is a matrix times a vector, together
// with the norm ahead of it and whatever follows it. A block takes a few neighbouring rows. It has a thread for each group of a row,
// if it can, so that it waits for memory only once.

const (
	warpSize     = 32
	rowsPerBlock = 4
	// matvecThreads is the most that these kernels take.
	matvecThreads = 512
)

// products are those of a vector with the rows of a block, and last that with itself.
type products [rowsPerBlock + 1]float32

func firstRow(t kernel.Thread) int { return t.Block().X * rowsPerBlock }

// multiply reports true to one thread of the block, which alone gets the products.
func multiply[W, X weight](t kernel.Thread, m []W, x []X) (sums products, complete bool) {
	n, me, threads := whole(len(x)), t.Local().X, t.BlockSize().X
	m = m[firstRow(t)*n:][:rowsPerBlock*n]
	for j := me * groupSize; j < n; j += threads * groupSize {
		in := groupAt(x, j)
		for i := range rowsPerBlock {
			sums[i] = addProduct(sums[i], groupAt(m, i*n+j), in)
		}
		sums[rowsPerBlock] = addProduct(sums[rowsPerBlock], in, in)
	}
	if threads == 1 {
		return sums, true
	}
	// This is kernel.BlockSum for all of them at once, with one barrier.
	for by := warpSize / 2; by > 0; by /= 2 {
		for i := range sums {
			sums[i] += kernel.ShuffleDown(t, sums[i], by)
		}
	}
	byWarp := kernel.Shared[[matvecThreads / warpSize]products](t)
	if me%warpSize == 0 {
		byWarp[me/warpSize] = sums
	}
	if t.Sync(); me > 0 {
		return sums, false
	}
	for warp := 1; warp < threads/warpSize; warp++ {
		for i := range sums {
			sums[i] += byWarp[warp][i]
		}
	}
	return sums, true
}

// multiplyNormed is multiply for x after the norm.
func multiplyNormed[W weight](t kernel.Thread, s shape, m []W, x []float32) (sums products, complete bool) {
	if sums, complete = multiply(t, m, x); complete {
		scale := s.normScale(sums[rowsPerBlock])
		for i := range rowsPerBlock {
			sums[i] *= scale
		}
	}
	return sums, complete
}

//braid:kernel float32 half
func projectQKV[W weight](t kernel.Thread, s shape, m []W, x []float32, rows []row, turns []turn, queries []float32, keys, values []W) {
	if sums, complete := multiplyNormed(t, s, m, x); complete {
		storeHeadPart(s, rows[0], turns, firstRow(t), [rowsPerBlock]float32(sums[:]), queries, keys, values)
	}
}

//braid:kernel float32 half
func projectGated[W weight](t kernel.Thread, s shape, m []W, x []float32, out []W) {
	if sums, complete := multiplyNormed(t, s, m, x); complete {
		for i := range rowsPerBlock / 2 {
			out[firstRow(t)/2+i] = narrow[W](gate(sums[2*i], sums[2*i+1]))
		}
	}
}

//braid:kernel float32 half
func projectAndAdd[W weight](t kernel.Thread, m, in []W, x []float32) {
	if sums, complete := multiply(t, m, in); complete {
		for i := range rowsPerBlock {
			kernel.AtomicAdd(&x[firstRow(t)+i], sums[i]) // nothing else adds there, but this need not wait for the old value
		}
	}
}

//braid:kernel float32 half
func classify[W weight](t kernel.Thread, s shape, m []W, x, logits []float32) {
	if sums, complete := multiplyNormed(t, s, m, x); complete {
		*(*[rowsPerBlock]float32)(logits[firstRow(t):]) = [rowsPerBlock]float32(sums[:])
	}
}
