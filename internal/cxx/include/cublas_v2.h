#pragma once
// cuBLAS is for host code, but kernels often rely on what its header includes.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
