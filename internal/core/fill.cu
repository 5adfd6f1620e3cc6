// Fills memory with a repeating element that no memset can express.

template <int N> struct Pattern { unsigned words[N / 4]; };

// Work goes in words where alignment allows, else in bytes. The stride is a multiple of the element, so each
// thread writes the same value every time. This is a macro because a function that took the pattern by
// reference would make every thread copy it.
#define FILL(name, N) \
	extern "C" __global__ void name(char* dst, unsigned long long bytes, unsigned size, const Pattern<N> pattern) { \
		unsigned unit = ((unsigned long long)dst | size) % 4 == 0 ? 4 : 1; \
		unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * unit; \
		unsigned stride = gridDim.x * blockDim.x * unit / size * size; \
		if (first >= stride) return; \
		unsigned at = first % size; \
		unsigned value = pattern.words[at / 4] >> (at % 4 * 8); \
		for (unsigned long long i = first; i < bytes; i += stride) { \
			if (unit == 4) *(unsigned*)(dst + i) = value; \
			else dst[i] = value; \
		} \
	}

FILL(braid_fill_small, 64)
FILL(braid_fill_large, 4000)
