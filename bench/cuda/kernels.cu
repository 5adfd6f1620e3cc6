// The kernels that Braid and the baseline both load, from the same cubin.

// task checks that its predecessors have run in this run of the graph, and counts itself. counts[0] counts
// violations, and counts[1 + id] the runs of a task. preds[lo] up to preds[hi] are its predecessors.
extern "C" __global__ void task(unsigned* counts, const int* preds, int id, int lo, int hi) {
	unsigned runs = counts[1 + id] + 1;
	for (int i = lo; i < hi; i++) {
		if (counts[1 + preds[i]] != runs) atomicAdd(counts, 1);
	}
	counts[1 + id] = runs;
}

extern "C" __global__ void spin(long long ns) {
	unsigned long long start, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do {
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	} while (now - start < ns);
}

extern "C" __global__ void bump(unsigned* x) { x[blockIdx.x * blockDim.x + threadIdx.x]++; }
