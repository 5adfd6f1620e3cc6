package cublas

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/braid/braid/gpu"
)

// Matrix views a buffer as a matrix. Its methods make other views, and copy nothing. A mistake in making one is
// reported by the task that gets it.
//
// A task uses all of the buffer from the view's first element to its last. So views that lie side by side in the
// same rows are ordered as if they overlapped: store each tile by itself to have them run together.
type Matrix[T any] struct {
	data *gpu.Buffer[T] // from the first element to the last
	layout
	err error
}

// layout says where the elements of a Matrix are.
type layout struct {
	rows, cols, stride int // as stored, by rows
	count, pitch       int // of its matrices, and from one to the next; 1 and 0 for a single one
	transposed         bool
}

// NewMatrix views a buffer of rows times cols elements, stored row by row. For one stored column by column, write
// NewMatrix(b, cols, rows).T(). Each side is at most 2,147,483,647.
func NewMatrix[T any](b *gpu.Buffer[T], rows, cols int) Matrix[T] {
	switch {
	case b == nil:
		return Matrix[T]{}
	case min(rows, cols) < 0 || max(rows, cols) > math.MaxInt32:
		return Matrix[T]{err: fmt.Errorf("a matrix cannot be %d by %d: each side is from 0 to %d", rows, cols, math.MaxInt32)}
	case rows*cols != b.Len():
		return Matrix[T]{err: fmt.Errorf("a matrix of %d by %d has %d elements, and its buffer %d: use the buffer's Slice", rows, cols, rows*cols, b.Len())}
	}
	return Matrix[T]{data: b, layout: layout{rows: rows, cols: cols, stride: max(cols, 1), count: 1}}
}

// NewBatch views a buffer as count matrices, one after another, for [Gemm] and [GemmMixed]. Its methods apply to each of them.
func NewBatch[T any](b *gpu.Buffer[T], count, rows, cols int) Matrix[T] {
	switch {
	case b == nil:
		return Matrix[T]{}
	case min(count, rows, cols) < 0 || max(count, rows, cols) > math.MaxInt32:
		return Matrix[T]{err: fmt.Errorf("a batch cannot be %d of %d by %d: each is from 0 to %d", count, rows, cols, math.MaxInt32)}
	case count*rows*cols != b.Len() || count > 0 && rows*cols > b.Len(): // the product may have overflowed
		return Matrix[T]{err: fmt.Errorf("a batch of %d of %d by %d does not have the %d elements of its buffer: use the buffer's Slice", count, rows, cols, b.Len())}
	}
	return Matrix[T]{data: b, layout: layout{rows: rows, cols: cols, stride: max(cols, 1), count: count, pitch: either(count == 1, 0, rows*cols)}}
}

// Dims returns the numbers of rows and columns.
func (m Matrix[T]) Dims() (rows, cols int) {
	if m.transposed {
		return m.cols, m.rows
	}
	return m.rows, m.cols
}

// T returns the transpose.
func (m Matrix[T]) T() Matrix[T] {
	m.transposed = !m.transposed
	return m
}

// Slice returns the rows from top up to bottom, and of those the columns from left up to right.
func (m Matrix[T]) Slice(top, bottom, left, right int) Matrix[T] {
	switch rows, cols := m.Dims(); {
	case m.check() != nil:
		return m
	case top < 0 || bottom < top || bottom > rows || left < 0 || right < left || right > cols:
		return Matrix[T]{err: fmt.Errorf("Slice(%d, %d, %d, %d) is out of range for a matrix of %d by %d", top, bottom, left, right, rows, cols)}
	case m.transposed:
		return m.T().Slice(left, right, top, bottom).T()
	}
	if m.rows, m.cols = bottom-top, right-left; m.empty() {
		m.data = m.data.Slice(0, 0)
	} else {
		m.data = m.data.Slice(top*m.stride+left, (m.count-1)*m.pitch+(bottom-1)*m.stride+right)
	}
	return m
}

// Lower returns the elements on and below the diagonal of a square matrix.
func (m Matrix[T]) Lower() Triangle[T] { return Triangle[T]{m: m, upper: m.transposed} }

// Upper returns the elements on and above the diagonal of a square matrix.
func (m Matrix[T]) Upper() Triangle[T] { return Triangle[T]{m: m, upper: !m.transposed} }

// Triangle is one half of a square matrix, with the diagonal. A task neither reads nor writes the other half.
type Triangle[T any] struct {
	m     Matrix[T]
	upper bool // as stored
	unit  bool
}

// T returns the transpose.
func (t Triangle[T]) T() Triangle[T] {
	t.m = t.m.T()
	return t
}

// Unit returns the triangle with ones for its diagonal, whatever is stored there.
func (t Triangle[T]) Unit() Triangle[T] {
	t.unit = true
	return t
}

func (m Matrix[T]) check() error {
	if m.err == nil && m.data == nil {
		return errors.New("a matrix has no buffer")
	}
	return m.err
}

func (m Matrix[T]) empty() bool { return m.rows == 0 || m.cols == 0 || m.count == 0 }

func (m Matrix[T]) shape() string {
	rows, cols := m.Dims()
	if m.count != 1 {
		return fmt.Sprintf("%d of %d by %d", m.count, rows, cols)
	}
	return fmt.Sprintf("%d by %d", rows, cols)
}

// footprint is the memory of a matrix: so many runs of width bytes, pitch bytes apart.
type footprint struct {
	device             *gpu.Device
	start              uintptr
	runs, width, pitch int
	err                error
}

func (m Matrix[T]) footprint() footprint {
	if err := m.check(); err != nil {
		return footprint{err: err}
	}
	size := int(unsafe.Sizeof(*new(T)))
	if bytes := m.data.Len() * size; m.count != 1 { // with the gaps
		return footprint{m.data.Device(), m.data.Ptr(), 1, bytes, bytes, nil}
	}
	return footprint{m.data.Device(), m.data.Ptr(), m.rows, m.cols * size, m.stride * size, nil}
}

// overlaps is exact for parts of one matrix, and otherwise compares first and last bytes.
func (f footprint) overlaps(g footprint) bool {
	if f.start > g.start {
		f, g = g, f
	}
	offset := int(g.start - f.start)
	if min(f.runs, f.width, g.runs, g.width) == 0 || offset >= (f.runs-1)*f.pitch+f.width {
		return false
	}
	column := offset % f.pitch
	return f.pitch != g.pitch || column < f.width || column+g.width > f.pitch
}

// checkOperands checks that the matrices are sound and on one device, and that the output overlaps no input.
func checkOperands(output footprint, inputs ...footprint) error {
	for _, in := range inputs {
		switch {
		case output.err != nil:
			return output.err
		case in.err != nil:
			return in.err
		case in.device != output.device:
			return fmt.Errorf("its output is on %v, and an input on %v: copy that over first", output.device, in.device)
		case output.overlaps(in):
			return errors.New("its output overlaps an input")
		}
	}
	return nil
}

// checkSingles is checkOperands for an operation that takes no batches.
func checkSingles[T any](output, input Matrix[T]) error {
	err := checkOperands(output.footprint(), input.footprint())
	if err == nil && (output.count != 1 || input.count != 1) {
		return errors.New("only Gemm and GemmMixed take a batch")
	}
	return err
}
