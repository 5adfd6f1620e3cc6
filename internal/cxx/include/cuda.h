#pragma once
// The toolkit's own cuda.h is mostly host functions, which NVRTC refuses.
#include <stdint.h>
#include <stdlib.h>
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef struct alignas(64) CUtensorMap_st {
	cuuint64_t opaque[16];
} CUtensorMap;
