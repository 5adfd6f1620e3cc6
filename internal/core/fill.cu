// Fills memory with a repeating element that no memset can express.

template <int N> struct Pattern { unsigned words[N / 4]; };

// Work goes in words where alignment allows, else in bytes. The stride is a multiple of the element, so each
// thread writes the same value every time. The pattern is read in assembly, since indexing it in C++ would
// make every thread copy all of it.
#define FILL(name, N) \
	extern "C" __global__ void name(char* dst, unsigned long long bytes, unsigned size, const Pattern<N> pattern) { \
		unsigned unit = ((unsigned long long)dst | size) % 4 == 0 ? 4 : 1; \
		unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * unit; \
		unsigned stride = gridDim.x * blockDim.x * unit / size * size; \
		if (first >= stride) return; \
		unsigned at = first % size; \
		unsigned value; \
		asm("{ .reg .u64 a; mov.u64 a, " #name "_param_3; add.u64 a, a, %1; ld.param.u32 %0, [a]; }" \
		    : "=r"(value) : "l"(at / 4 * 4ull)); \
		value >>= at % 4 * 8; \
		for (unsigned long long i = first; i < bytes; i += stride) { \
			if (unit == 4) *(unsigned*)(dst + i) = value; \
			else dst[i] = value; \
		} \
	}

FILL(braid_fill_small, 64)
FILL(braid_fill_large, 4000)
