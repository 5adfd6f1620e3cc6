//go:build linux && !nocuda

#include "textflag.h"

GLOBL ·trampoline(SB), NOPTR|RODATA, $8
DATA ·trampoline(SB)/8, $callFrame<>(SB)

// callFrame follows the C calling convention, with a *frame in DI. It touches only registers that a C function
// need not preserve, and leaves the callee's result in AX.
TEXT callFrame<>(SB), NOSPLIT|NOFRAME, $0
	ADJSP $72 // eight arguments, and eight bytes that align the stack to sixteen
	MOVQ  DI, R11

	MOVUPS 56(R11), X0
	MOVUPS X0, 0(SP)
	MOVUPS 72(R11), X0
	MOVUPS X0, 16(SP)
	MOVUPS 88(R11), X0
	MOVUPS X0, 32(SP)
	MOVUPS 104(R11), X0
	MOVUPS X0, 48(SP)

	MOVQ 8(R11), DI
	MOVQ 16(R11), SI
	MOVQ 24(R11), DX
	MOVQ 32(R11), CX
	MOVQ 40(R11), R8
	MOVQ 48(R11), R9
	MOVQ 0(R11), R10
	CALL R10

	ADJSP $-72
	RET
