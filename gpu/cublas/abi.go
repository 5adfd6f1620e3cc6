package cublas

import "github.com/braid/braid/kernel"

// Constants of cublas_api.h.
const (
	opN = 0 // CUBLAS_OP_N
	opT = 1 // CUBLAS_OP_T

	fillLower = 0 // CUBLAS_FILL_MODE_LOWER
	fillUpper = 1 // CUBLAS_FILL_MODE_UPPER

	diagNonUnit = 0 // CUBLAS_DIAG_NON_UNIT
	diagUnit    = 1 // CUBLAS_DIAG_UNIT

	sideLeft  = 0 // CUBLAS_SIDE_LEFT
	sideRight = 1 // CUBLAS_SIDE_RIGHT

	pointerModeHost   = 0 // CUBLAS_POINTER_MODE_HOST
	pointerModeDevice = 1 // CUBLAS_POINTER_MODE_DEVICE

	real16F  = 2  // CUDA_R_16F
	real16BF = 14 // CUDA_R_16BF
	real32F  = 0  // CUDA_R_32F
	real64F  = 1  // CUDA_R_64F

	compute32F  = 68         // CUBLAS_COMPUTE_32F
	compute64F  = 70         // CUBLAS_COMPUTE_64F
	gemmDefault = 0xffffffff // (unsigned)CUBLAS_GEMM_DEFAULT

	fullReduction = 16 // CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION

	statusNotInitialized  = 1  // CUBLAS_STATUS_NOT_INITIALIZED
	statusAllocFailed     = 3  // CUBLAS_STATUS_ALLOC_FAILED
	statusInvalidValue    = 7  // CUBLAS_STATUS_INVALID_VALUE
	statusArchMismatch    = 8  // CUBLAS_STATUS_ARCH_MISMATCH
	statusExecutionFailed = 13 // CUBLAS_STATUS_EXECUTION_FAILED
	statusInternalError   = 14 // CUBLAS_STATUS_INTERNAL_ERROR
	statusNotSupported    = 15 // CUBLAS_STATUS_NOT_SUPPORTED
)

func dataType[T any]() uintptr {
	switch any(*new(T)).(type) {
	case float32:
		return real32F
	case float64:
		return real64F
	case kernel.BFloat16:
		return real16BF
	}
	return real16F
}

func transposeIf(transposed bool) uintptr { return either[uintptr](transposed, opT, opN) }

// fillMode names the other half, since cuBLAS sees the transpose.
func fillMode[T any](t Triangle[T]) uintptr { return either[uintptr](t.upper, fillLower, fillUpper) }
