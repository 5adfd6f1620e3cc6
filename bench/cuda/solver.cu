// Conjugate gradients for Poisson's equation with a source of one: the twin of internal/poisson. A sum takes one float
// atomic for each block. That is quicker than Braid's sums, but its bits differ from run to run.
//
// The method "host" launches a graph of seven kernels for each round, waits, and reads a flag in pinned memory. "conditional" has
// the same kernels in a conditional node, and "fused" has four there. Those two need CUDA 12.4.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime.cuh"

// pq and next are zero at the start of a round.
struct Scalars {
	float rr, pq, next;
	int rounds;
};

#define FOR_EACH(i, n) for (int i = blockIdx.x * blockThreads + threadIdx.x; i < (n); i += gridDim.x * blockThreads)

static __device__ float warpSum(float v) {
	for (int by = 16; by > 0; by /= 2) v += __shfl_down_sync(~0u, v, by);
	return v;
}

// addTo is called once by every thread of a block.
static __device__ void addTo(float* total, float v) {
	__shared__ float warps[blockThreads / 32];
	v = warpSum(v);
	if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;
	__syncthreads();
	if (threadIdx.x >= 32) return;
	v = warpSum(threadIdx.x < blockThreads / 32 ? warps[threadIdx.x] : 0);
	if (threadIdx.x == 0) atomicAdd(total, v);
}

static __device__ float stencilAt(int i, int side, const float* __restrict__ p) {
	unsigned column = unsigned(i) % unsigned(side);
	float sum = 4 * p[i];
	if (column > 0) sum -= p[i - 1];
	if (column < side - 1) sum -= p[i + 1];
	if (i >= side) sum -= p[i - side];
	if (i + side < side * side) sum -= p[i + side];
	return sum;
}

__global__ void begin(int n, float* x, float* r, float* p, Scalars* s) {
	int i = blockIdx.x * blockThreads + threadIdx.x;
	if (i < n) x[i] = 0, r[i] = 1, p[i] = 1;
	if (i == 0) *s = {float(n), 0, 0, 0};
}

__global__ void stencil(int side, const float* __restrict__ p, float* __restrict__ q) {
	FOR_EACH(i, side * side) q[i] = stencilAt(i, side, p);
}

__global__ void dot(int n, const float* __restrict__ a, const float* __restrict__ b, float* total) {
	float sum = 0;
	FOR_EACH(i, n) sum += a[i] * b[i];
	addTo(total, sum);
}

// update moves the solution with a sign of 1, and the residual with -1.
__global__ void update(int n, float sign, const Scalars* __restrict__ s, const float* __restrict__ by, float* __restrict__ v) {
	float alpha = sign * s->rr / s->pq;
	FOR_EACH(i, n) v[i] += alpha * by[i];
}

__global__ void updateDirection(int n, const Scalars* __restrict__ s, const float* __restrict__ r, float* __restrict__ p) {
	float beta = s->next / s->rr;
	FOR_EACH(i, n) p[i] = r[i] + beta * p[i];
}

__global__ void stencilAndDot(int side, const float* __restrict__ p, float* __restrict__ q, Scalars* s) {
	float sum = 0;
	FOR_EACH(i, side * side) {
		float v = stencilAt(i, side, p);
		q[i] = v, sum += p[i] * v;
	}
	addTo(&s->pq, sum);
}

__global__ void updatesAndDot(int n, Scalars* s, const float* __restrict__ p, const float* __restrict__ q, float* __restrict__ x, float* __restrict__ r) {
	float alpha = s->rr / s->pq, sum = 0;
	FOR_EACH(i, n) {
		float v = r[i] - alpha * q[i];
		x[i] += alpha * p[i], r[i] = v, sum += v * v;
	}
	addTo(&s->next, sum);
}

// endRound returns whether there is another round. The tolerance is zero.
static __device__ bool endRound(Scalars* s, int maxRounds) {
	Scalars old = *s;
	*s = {old.next, 0, 0, old.rounds + 1};
	return old.pq > 0 && old.next > 0 && isfinite(old.next) && old.rounds + 1 < maxRounds;
}

__global__ void endRoundForHost(Scalars* s, int maxRounds, int* again) { *again = endRound(s, maxRounds); }

#if CUDART_VERSION >= 12040
__global__ void endRoundForNode(Scalars* s, int maxRounds, cudaGraphConditionalHandle again) { cudaGraphSetConditional(again, endRound(s, maxRounds)); }
#endif

class Solver : public StreamWork {
public:
	Solver(int side, int rounds) : side(side), n(side * side), rounds(rounds) {
		for (float** v : {&x, &r, &p, &q}) *v = allocate<float>(n);
		s = allocate<Scalars>(1);
		MUST(cudaMallocHost(&again, sizeof(int)));
		wait();
		round = capture([this] {
			enqueueSteps(false);
			endRoundForHost<<<1, 1, 0, stream>>>(s, this->rounds, again);
		});
	}

	~Solver() override { MUST(cudaFreeHost(again)); }

	Runner runner(const std::string& method) override {
		if (method == "host") {
			return [this] {
				enqueueBegin();
				do launch(round), wait();
				while (*static_cast<volatile int*>(again));
			};
		}
#if CUDART_VERSION >= 12040
		if (bool fused = method == "fused"; fused || method == "conditional") {
			if (!loops[fused]) loops[fused] = buildLoop(fused);
			return [this, g = loops[fused]] { enqueueBegin(), launch(g), wait(); };
		}
#endif
		return {};
	}

	// The result is the sum of the solution.
	double result(const Runner& run) override {
		run();
		std::vector<float> solution = download(x, n);
		return download(s, 1)[0].rounds == rounds ? std::accumulate(solution.begin(), solution.end(), 0.0) : NAN;
	}

private:
	void enqueueBegin() {
		begin<<<blocksFor(n), blockThreads, 0, stream>>>(n, x, r, p, s);
		MUST(cudaGetLastError());
	}

	// enqueueSteps launches all of a round but its last kernel. A large GPU holds 1,024 blocks at once, and more would only add atomics.
	void enqueueSteps(bool fused) {
		int blocks = std::min(blocksFor(n), 1024);
		if (fused) {
			stencilAndDot<<<blocks, blockThreads, 0, stream>>>(side, p, q, s);
			updatesAndDot<<<blocks, blockThreads, 0, stream>>>(n, s, p, q, x, r);
		} else {
			stencil<<<blocks, blockThreads, 0, stream>>>(side, p, q);
			dot<<<blocks, blockThreads, 0, stream>>>(n, p, q, &s->pq);
			update<<<blocks, blockThreads, 0, stream>>>(n, 1, s, p, x);
			update<<<blocks, blockThreads, 0, stream>>>(n, -1, s, q, r);
			dot<<<blocks, blockThreads, 0, stream>>>(n, r, r, &s->next);
		}
		updateDirection<<<blocks, blockThreads, 0, stream>>>(n, s, r, p);
	}

#if CUDART_VERSION >= 12040
	cudaGraphExec_t buildLoop(bool fused) {
		cudaGraph_t g;
		cudaGraphConditionalHandle handle;
		MUST(cudaGraphCreate(&g, 0));
		MUST(cudaGraphConditionalHandleCreate(&handle, g, 1, cudaGraphCondAssignDefault));
		cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
		params.conditional.handle = handle;
		params.conditional.type = cudaGraphCondTypeWhile;
		params.conditional.size = 1;
		cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
		MUST(cudaGraphAddNode(&node, g, nullptr, nullptr, 0, &params));
#else
		MUST(cudaGraphAddNode(&node, g, nullptr, 0, &params));
#endif
		cudaGraph_t body = params.conditional.phGraph_out[0];
		MUST(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed));
		enqueueSteps(fused);
		endRoundForNode<<<1, 1, 0, stream>>>(s, rounds, handle);
		MUST(cudaGetLastError());
		MUST(cudaStreamEndCapture(stream, &body));
		return instantiate(g);
	}
#endif

	const int side, n, rounds;
	float *x, *r, *p, *q;
	Scalars* s;
	int* again;  // in pinned memory
	cudaGraphExec_t round, loops[2] = {};
};

std::unique_ptr<Work> newSolver(int side, int rounds) { return std::make_unique<Solver>(side, rounds); }
