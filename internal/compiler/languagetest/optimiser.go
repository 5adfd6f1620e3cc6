package languagetest

import "github.com/braid/braid/kernel"

// These kernels tempt the optimiser. Each runs as one thread, with many values of a and b, of which some make it panic.

// constantsThatCancel has sums that turn out to be constants only as they are reassociated.
//
//braid:kernel
func constantsThatCancel(_ kernel.Index, a, b int, x, out []int32) {
	out[0] = int32(b - ((a + 4 - a) + 5))
	out[1] = int32(b + (len(x[a:a+2]) + 1))
}

// indicesThatWrap has columns that are small only if the first check passes. Else they can be 2^64 apart.
//
//braid:kernel
func indicesThatWrap(_ kernel.Index, a, b int, x, out []int32) {
	var table [8]int32
	copy(table[:], x)
	column := b & 1
	first := a + column
	out[0] = table[first] + table[a+(first^1)] + table[a+(column-first)]
}

// dividesInALoop has a quotient that is hoisted above the check of its divisor.
//
//braid:kernel
func dividesInALoop(_ kernel.Index, a, b int, x, out []int32) {
	for i := range a {
		out[i]++
		out[i] += x[i+len(x)/b]
	}
}

//braid:kernel
func countsDown(_ kernel.Index, a, b int, x, out []int32) {
	for i := int32(a); i >= int32(b); i -= 3 {
		out[i] = x[i+1]
	}
}

//braid:kernel
func countsUnsigned(_ kernel.Index, a, b int, x, out []int32) {
	for i := uint32(a); i <= uint32(b); i++ {
		out[i+2] = x[uint8(i*9)]
	}
}

// chainOfChoices becomes 24 Selects, each with a condition on the one before. Compiling it must not take exponential time.
//
//braid:kernel
func chainOfChoices(_ kernel.Index, a, b int, x, out []int32) {
	for i := range 24 {
		if a < b {
			a += i
		}
	}
	out[0] = int32(a)
}

// readsNeighbours has loads and checks in branches that become selections.
//
//braid:kernel
func readsNeighbours(_ kernel.Index, a, b int, x, out []int32) {
	sum := x[3]
	if a > 0 {
		sum += x[a+1]
	}
	if b < 30 {
		sum *= x[b]
	} else {
		sum -= x[b-5]
	}
	out[0] = sum
}

// readsFarApart has two loads with nearly as many values between them as the optimiser looks back over.
//
//braid:kernel
func readsFarApart(_ kernel.Index, a, b int, x, out []int32) {
	sum := x[3]
	for range 7 {
		sum = stir(stir(stir(stir(sum))))
	}
	if a > 0 {
		sum += x[b]
	}
	out[0] = sum
}

func stir(v int32) int32 { return (((v*3+1)^v>>3)*5 + 7 ^ v<<2) + 9 }

// widensGroups has loads of 16 bits that are joined into one of 16 bytes, and others into one of 8.
//
//braid:kernel
func widensGroups(i kernel.Index, signed []int16, unsigned []uint16, out [][12]int32) {
	for k, v := range (*[8]int16)(signed[8*i:]) {
		out[i][k] = int32(v)
	}
	for k, v := range (*[4]uint16)(unsigned[4*i:]) {
		out[i][8+k] = int32(v)
	}
}
