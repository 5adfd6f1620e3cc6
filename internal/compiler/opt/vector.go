package opt

import (
	"math/bits"
	"slices"

	"github.com/braid/braid/internal/compiler/ir"
	"github.com/braid/braid/internal/gokernel"
)

// vectorize joins loads, and stores, of neighbouring elements of a buffer into one access of 8 or 16 bytes. Of elements of 16
// bits it joins only loads. That needs the buffer to be aligned, which only a usual launch promises. The assembler
// does the same for shared memory by itself.
func vectorize(f *ir.Func) {
	if !f.Usual {
		return
	}
	v := vectorizer{f, newMemory(f), findAlignments(f)}
	for _, b := range f.Blocks {
		for i := 0; i < len(b.Values); i++ { //nolint:intrange // joining adds values
			if access := b.Values[i]; access.Op == ir.Load && access.Scale == 0 || access.Op == ir.Store && len(access.Args) == 2 {
				v.joinFrom(b, i)
			}
		}
	}
	f.ResolveAliases()
}

type vectorizer struct {
	f      *ir.Func
	memory *memory
	zeros  alignments
}

// joinFrom makes a vector whose first access is the ith value of a block, if it can.
func (z *vectorizer) joinFrom(b *ir.Block, i int) {
	first := b.Values[i]
	base, offset := first.Args[0].Base()
	t, targets := accessed(first).Type, z.memory.Of(base)
	if t.Size() < 4 && (t.Size() != 2 || first.Op != ir.Load) || t == ir.Ptr || len(targets) != 1 || targets[0].Length == nil {
		return
	}
	for bytes := int64(gokernel.VectorAlign); bytes > max(t.Size(), 4); bytes /= 2 {
		start := offset &^ (bytes - 1)
		if 1<<z.zeros.of(base) < bytes || offset%t.Size() != 0 {
			continue
		}
		if parts, last := z.findParts(b.Values[i:], start, bytes); parts != nil {
			targets[0].Vectors = true
			z.join(b, parts, base, start, i, i+last)
			return
		}
	}
}

// maxVectorSpan is how far apart the accesses of a vector may be, in values.
const maxVectorSpan = 200

// findParts returns the access of each element of a vector, and the place of the last. It returns nil if one is missing, or if
// something between them keeps them apart.
func (z *vectorizer) findParts(values []*ir.Value, start, bytes int64) (parts []*ir.Value, last int) {
	first := values[0]
	base, _ := first.Args[0].Base()
	t := accessed(first).Type
	parts, missing := make([]*ir.Value, bytes/t.Size()), bytes/t.Size()
	for i, v := range values[:min(len(values), maxVectorSpan)] {
		if v.Op != ir.Load && v.Op != ir.Store {
			if v.Op.HasEffect() {
				break
			}
			continue
		}
		otherBase, offset := v.Args[0].Base()
		isScalar, lane := v.Scale == 0 && len(v.Args) <= 2, (offset-start)/t.Size()
		switch inside := offset+gokernel.VectorAlign > start && offset < start+bytes; {
		case otherBase == base && v.Op == first.Op && isScalar && accessed(v).Type == t && offset == start+lane*t.Size() && lane >= 0 && inside && parts[lane] == nil:
			if parts[lane], missing = v, missing-1; missing == 0 {
				return parts, i
			}
		case v.Op == ir.Load && first.Op == ir.Load:
		case otherBase == base && inside, otherBase != base && z.memory.mayShareVariable(base, otherBase):
			return nil, 0
		}
	}
	return nil, 0
}

// join puts a load at the place of the first part, and a store at that of the last.
func (z *vectorizer) join(block *ir.Block, parts []*ir.Value, base *ir.Value, start int64, first, last int) {
	at, like := first, block.Values[first]
	if like.Op == ir.Store {
		at = last
	}
	rest := slices.Clone(block.Values[at:])
	block.Values = block.Values[:at]
	b := &ir.Builder{Func: z.f, Block: block, Pos: like.Pos}
	vector := b.NewValue(block, like.Pos, like.Op, like.Type, b.Member(base, b.Int(start)))
	block.Values = append(block.Values, vector)
	var word *ir.Value
	for lane, part := range parts {
		switch {
		case vector.Op == ir.Store:
			vector.Args = append(vector.Args, part.Args[1])
			part.ReplaceWith(nil)
		case part.Type.Size() == 2: // a vector has four lanes at most, so each holds two of these
			vector.Type, vector.Scale = ir.U32, int64(len(parts)/2)
			if lane%2 == 0 {
				word = b.EmitBits(ir.Lane, ir.U32, uint64(lane/2), vector)
			} else {
				word = b.Binary(ir.Shr, word, b.Const(ir.U32, 16))
			}
			part.ReplaceWith(b.Convert(word, part.Type))
		default:
			vector.Scale = int64(len(parts))
			part.Op, part.Args, part.Bits = ir.Lane, []*ir.Value{vector}, uint64(lane)
		}
	}
	block.Values = append(block.Values, rest...)
}

// alignments has, by ID, how many low bits of each integer and pointer are known to be zero. It takes buffers to be aligned.
type alignments []int

const mostZeros = 8

func findAlignments(f *ir.Func) alignments {
	zeros := alignments(slices.Repeat([]int{mostZeros}, f.NumValues()))
	for changed := true; changed; {
		changed = false
		for v := range f.Values {
			if n := zeros.compute(v); n < zeros[v.ID] {
				zeros[v.ID], changed = n, true
			}
		}
	}
	return zeros
}

func (zeros alignments) of(v *ir.Value) int {
	switch {
	case v.Op == ir.Const:
		return min(bits.TrailingZeros64(v.Bits), mostZeros)
	case v.Op == ir.Address || v.ID >= len(zeros):
		return 0
	}
	return zeros[v.ID]
}

func (zeros alignments) compute(v *ir.Value) int {
	if !v.Type.IsInt() && v.Type != ir.Ptr {
		return 0
	}
	least := func(args []*ir.Value) int {
		n := mostZeros
		for _, arg := range args {
			n = min(n, zeros.of(arg))
		}
		return n
	}
	switch v.Op {
	case ir.Param:
		if v.Type == ir.Ptr {
			return bits.TrailingZeros(gokernel.VectorAlign)
		}
	case ir.Phi, ir.Add, ir.Sub, ir.Or, ir.Min, ir.Max:
		return least(v.Args)
	case ir.Select:
		return least(v.Args[1:])
	case ir.Convert:
		if v.Args[0].Type.IsInt() {
			return zeros.of(v.Args[0])
		}
	case ir.Mul:
		return zeros.of(v.Args[0]) + zeros.of(v.Args[1])
	case ir.And:
		return max(zeros.of(v.Args[0]), zeros.of(v.Args[1]))
	case ir.Shl:
		if by := v.Args[1]; by.Op == ir.Const {
			return zeros.of(v.Args[0]) + int(min(by.Bits, mostZeros))
		}
	case ir.Offset:
		return min(zeros.of(v.Args[0]), zeros.of(v.Args[1])+bits.TrailingZeros64(uint64(v.Scale)))
	}
	return 0
}
