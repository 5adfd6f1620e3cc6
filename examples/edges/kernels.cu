// The kernels of edges. They use integers only, so that their twins in kernels.go give the same bytes.

struct Sizes { int width, height, smallWidth, smallHeight; };

#define PIXEL \
	const int w = sizes.smallWidth, h = sizes.smallHeight; \
	const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; \
	if (x >= w || y >= h) return

// at repeats the border.
__device__ int at(const unsigned char* grey, int w, int h, int x, int y) {
	return grey[min(max(y, 0), h - 1) * w + min(max(x, 0), w - 1)];
}

// resize averages the brightness of the pixels that each small one covers, as seen against white.
extern "C" __global__ void resize(Sizes sizes, const uchar4* rgba, unsigned char* grey) {
	PIXEL;
	const long long x0 = 1LL * x * sizes.width / w, x1 = (x + 1LL) * sizes.width / w;
	const long long y0 = 1LL * y * sizes.height / h, y1 = (y + 1LL) * sizes.height / h;
	long long sum = 0;
	for (long long j = y0; j < y1; j++) {
		for (long long i = x0; i < x1; i++) {
			const uchar4 p = rgba[j * sizes.width + i];
			sum += 77 * p.x + 150 * p.y + 29 * p.z + 256 * (255 - p.w);
		}
	}
	grey[y * w + x] = min(sum / (256 * (x1 - x0) * (y1 - y0)), 255LL);
}

extern "C" __global__ void blur(Sizes sizes, const unsigned char* grey, unsigned char* soft) {
	PIXEL;
	const int weights[] = {1, 4, 6, 4, 1};
	int sum = 128;
	for (int j = 0; j < 5; j++) {
		for (int i = 0; i < 5; i++) sum += weights[j] * weights[i] * at(grey, w, h, x + i - 2, y + j - 2);
	}
	soft[y * w + x] = sum / 256;
}

extern "C" __global__ void sobel(Sizes sizes, const unsigned char* soft, unsigned short* slope) {
	PIXEL;
	int across = 0, down = 0;
	for (int k = -1; k <= 1; k++) {
		across += (2 - k * k) * (at(soft, w, h, x + 1, y + k) - at(soft, w, h, x - 1, y + k));
		down += (2 - k * k) * (at(soft, w, h, x + k, y + 1) - at(soft, w, h, x + k, y - 1));
	}
	slope[y * w + x] = abs(across) + abs(down);
}

// histogram needs blocks of 256 threads: one for each bin.
extern "C" __global__ void histogram(Sizes sizes, const unsigned char* grey, unsigned* bins) {
	__shared__ unsigned own[256];
	own[threadIdx.x] = 0;
	__syncthreads();
	const int n = sizes.smallWidth * sizes.smallHeight;
	for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&own[grey[i]], 1);
	__syncthreads();
	atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

// draw inks the slopes on white, more strongly the narrower the picture's range of brightness.
extern "C" __global__ void draw(Sizes sizes, const unsigned short* slope, const unsigned* bins, unsigned char* out) {
	__shared__ int spread;
	if (threadIdx.x == 0 && threadIdx.y == 0) {
		const unsigned tail = sizes.smallWidth * sizes.smallHeight / 50;
		int lo = 0, hi = 255;
		for (unsigned sum = bins[lo]; sum <= tail; sum += bins[++lo]) {}
		for (unsigned sum = bins[hi]; sum <= tail; sum += bins[--hi]) {}
		spread = max(hi - lo, 32);
	}
	__syncthreads();
	PIXEL;
	out[y * w + x] = 255 - min(slope[y * w + x] * 255 / spread, 255);
}
