// Kernels for tests. Each has a twin in kernels.go.

#ifndef __CUDACC_RTC__
#include <assert.h>
#endif

#line 1 "kernels.cu" // which keeps paths out of the PTX
#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

__device__ unsigned long long now() {
	unsigned long long t;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
	return t;
}

extern "C" __global__ void mix(int n, unsigned salt, const unsigned* x, unsigned* y) {
	EACH(i, n) y[i] = y[i] * 31 + x[i] * 7 + salt;
}

extern "C" __global__ void add(int n, unsigned v, unsigned* y) {
	EACH(i, n) atomicAdd(&y[i], v);
}

extern "C" __global__ void spin(long long ns) {
	for (unsigned long long start = now(); now() - start < ns;) {}
}

// The words are: open, entered, left.
extern "C" __global__ void gate(volatile unsigned* words, long long limit) {
	words[1] = 1;
	__threadfence_system();
	for (unsigned long long start = now(); words[0] == 0 && now() - start < limit;) {}
	words[2] = 1;
}

extern "C" __global__ void poke(unsigned* address, unsigned v) { *address = v; }

extern "C" __global__ void insist(bool holds) { assert(holds); }

// With 1 in how it writes to address zero, and with 2 it asserts.
extern "C" __global__ void trip(const unsigned* how, unsigned* nowhere) {
	if (*how == 1) *nowhere = 1;
	assert(*how != 2);
}
