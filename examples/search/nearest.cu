// A candidate is the struct of the same name in index.go.
struct Candidate { double score; long long index; };

__device__ bool before(Candidate a, Candidate b) { return a.score < b.score || (a.score == b.score && a.index < b.index); }

#define NONE Candidate{__longlong_as_double(0x7ff0000000000000), 1LL << 62}

__device__ Candidate leastInWarp(Candidate c) {
	for (int mask = 16; mask > 0; mask /= 2) {
		const Candidate other{__shfl_xor_sync(~0u, c.score, mask), __shfl_xor_sync(~0u, c.index, mask)};
		if (before(other, c)) c = other;
	}
	return c;
}

// nearest finds the k least of norms[i] + products[i] for each query, in order. It takes a block of 1,024 threads
// for each. A thread knows the least of its share that has not been taken; when that one is, its warp finds the next.
extern "C" __global__ void __launch_bounds__(1024) nearest(int n, int k, const double* norms, const double* products, Candidate* found) {
	const int threads = 1024, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
	__shared__ Candidate ofWarp[2][32];
	products += (long long)blockIdx.x * n;
	found += (long long)blockIdx.x * k;

	Candidate mine = NONE;
	for (int i = threadIdx.x; i < n; i += threads) {
		const Candidate c{norms[i] + products[i], i};
		if (before(c, mine)) mine = c;
	}
	for (int rank = 0; rank < k; rank++) {
		const Candidate least = leastInWarp(mine);
		if (lane == 0) ofWarp[rank % 2][warp] = least;
		__syncthreads();
		const Candidate taken = leastInWarp(ofWarp[rank % 2][lane]);
		if (threadIdx.x == 0) found[rank] = taken;

		const int owner = taken.index % threads;
		if (owner / 32 != warp) continue;
		Candidate next = NONE;
		for (int i = owner + lane * threads; i < n; i += 32 * threads) {
			const Candidate c{norms[i] + products[i], i};
			if (before(taken, c) && before(c, next)) next = c;
		}
		next = leastInWarp(next);
		if (threadIdx.x == owner) mine = next;
	}
}
