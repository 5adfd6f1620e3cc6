// heat advances rows of a plate by one step. before has one more row than after at each end. The plate's left
// and right edges are insulated. The multiplication comes last, so no fused operation rounds differently from Go.
extern "C" __global__ void heat(int width, int rows, const float* before, float* after) {
	const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
	if (x >= width || y >= rows) return;
	const float* row = before + (y + 1) * width;
	after[y * width + x] = (row[max(x - 1, 0)] + row[min(x + 1, width - 1)] + row[x - width] + row[x + width] + row[x]) * 0.2f;
}
