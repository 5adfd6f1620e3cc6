// A library that knows only the CUDA runtime API. Functions that make something return null on failure, and
// the others a cudaError_t.

__global__ void affine(unsigned* y, unsigned times, unsigned plus) { y[threadIdx.x] = y[threadIdx.x] * times + plus; }

extern "C" {

long launch(cudaStream_t s, unsigned* y, long n, unsigned times, unsigned plus) {
	affine<<<1, n, 0, s>>>(y, times, plus);
	return cudaGetLastError();
}

long currentDevice() {
	int device = -1;
	cudaGetDevice(&device);
	return device;
}

void* allocateZeros(long bytes) {
	void* p = nullptr;
	return cudaMalloc(&p, bytes) || cudaMemset(p, 0, bytes) || cudaDeviceSynchronize() ? nullptr : p;
}

cudaStream_t newStream() {
	cudaStream_t s = nullptr;
	cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);
	return s;
}

cudaEvent_t newEvent() {
	cudaEvent_t e = nullptr;
	cudaEventCreate(&e);
	return e;
}

long readBack(void* host, const void* device, long bytes) { return cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost); }
long record(cudaEvent_t e, cudaStream_t s) { return cudaEventRecord(e, s); }
long streamWait(cudaStream_t s, cudaEvent_t e) { return cudaStreamWaitEvent(s, e); }
long synchronize(cudaEvent_t e) { return cudaEventSynchronize(e); }
long release(void* p, cudaStream_t s, cudaEvent_t e) { return cudaFree(p) | cudaStreamDestroy(s) | cudaEventDestroy(e); }

long canTime(cudaEvent_t e) {
	float ms;
	cudaError_t result = cudaEventElapsedTime(&ms, e, e);
	cudaGetLastError();
	return result == cudaSuccess;
}

long beginCapture(cudaStream_t s) { return cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); }

// endCapture returns the number of nodes, or minus the error.
long endCapture(cudaStream_t s) {
	cudaGraph_t graph;
	size_t nodes = 0;
	if (cudaError_t failure = cudaStreamEndCapture(s, &graph)) return -(long)failure;
	cudaGraphGetNodes(graph, nullptr, &nodes);
	cudaGraphDestroy(graph);
	return nodes;
}

}
