// potrf replaces the lower half of a symmetric block of up to 128 rows by its Cholesky factor. It takes one block of
// 16 by 16 threads, each of which keeps every sixteenth row and column in registers.
extern "C" __global__ void __launch_bounds__(256) potrf(int n, int stride, double* block, unsigned* failed) {
	const int side = 16, parts = 8, x = threadIdx.x, y = threadIdx.y;
	__shared__ double columns[2][side * parts], pivots[side * parts];
	double a[parts][parts];
#pragma unroll
	for (int r = 0; r < parts; r++) {
#pragma unroll
		for (int c = 0; c <= r; c++) {
			const int i = r * side + y, j = c * side + x;
			a[r][c] = i < n && j <= i ? block[(long long)i * stride + j] : i == j;
		}
	}

	// Columns stay unscaled until the end, which keeps the square roots out of this chain.
#pragma unroll
	for (int p = 0; p < parts; p++) {
		for (int q = 0; q < side && p * side + q < n; q++) {
			double* column = columns[q % 2];
			if (x == q) {
#pragma unroll
				for (int r = p; r < parts; r++) column[r * side + y] = a[r][p];
				if (y == q) pivots[p * side + q] = a[p][p];
			}
			__syncthreads();
			const double inverse = 1 / column[p * side + q];
#pragma unroll
			for (int c = p; c < parts; c++) {
				const double factor = c > p || x > q ? column[c * side + x] * inverse : 0;
#pragma unroll
				for (int r = c; r < parts; r++) a[r][c] -= column[r * side + y] * factor;
			}
		}
	}

#pragma unroll
	for (int c = 0; c < parts; c++) {
		const int j = c * side + x;
		if (j >= n) return;
		if (!(pivots[j] > 0)) atomicOr(failed, 1);
		const double scale = 1 / sqrt(pivots[j]);
#pragma unroll
		for (int r = c; r < parts; r++) {
			const int i = r * side + y;
			if (i < n && j <= i) block[(long long)i * stride + j] = a[r][c] * scale;
		}
	}
}
