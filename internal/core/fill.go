package core

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

//go:embed fill.ptx
var fillPTX []byte

// The patterns that the kernels of fill.cu take.
type (
	smallPattern [64]byte
	largePattern [4000]byte
)

var (
	fillSmall = &Kernel{Name: "braid_fill_small", Image: fillPTX, Sim: func(dst []byte, _ uint64, size uint32, p smallPattern) {
		simulateFill(dst, p[:size])
	}}
	fillLarge = &Kernel{Name: "braid_fill_large", Image: fillPTX, Sim: func(dst []byte, _ uint64, size uint32, p largePattern) {
		simulateFill(dst, p[:size])
	}}
)

func simulateFill(dst, element []byte) {
	for len(dst) > 0 {
		dst = dst[copy(dst, element):]
	}
}

// NewFill describes setting every element of dst to the given bytes: by a memset if they repeat every
// one, two or four bytes, and else by a kernel.
func NewFill(dst Use, element []byte) (Work, error) {
	if err := dst.Err(); err != nil {
		return Work{}, err
	}
	w := Work{Op: driver.Op{Dst: dst.Addr(), Bytes: dst.bytes}, Uses: []Use{dst.As(driver.Out)}}
	if dst.bytes == 0 {
		return w, nil
	}
	for _, width := range []int{4, 2, 1} {
		if len(element)%width == 0 && int(dst.Addr()%4)%width == 0 && bytes.Equal(element[width:], element[:len(element)-width]) {
			var value [4]byte
			copy(value[:], element[:width])
			w.Op.Kind, w.Op.Width, w.Op.Value = driver.OpFill, uint8(width), binary.LittleEndian.Uint32(value[:])
			return w, nil
		}
	}

	var small smallPattern
	var large largePattern
	var kernel *Kernel
	var pattern any
	switch {
	case len(element) <= len(small):
		copy(small[:], element)
		kernel, pattern = fillSmall, small
	case len(element) <= len(large):
		copy(large[:], element)
		kernel, pattern = fillLarge, large
	default:
		return Work{}, fmt.Errorf("an element to fill with has at most %d bytes, and this one has %d: upload it instead", len(large), len(element))
	}
	asBytes := *dst.view
	asBytes.elem, asBytes.whole = reflect.TypeFor[byte](), dst.view
	// There must be a thread for each byte of an element. More than fill the device bring nothing.
	const block = 256
	grid := min(max(dst.bytes/16, len(element))/block+1, 4096)
	return NewLaunch(kernel, driver.Dims{Grid: [3]int{grid}, Block: [3]int{block}},
		[]any{asBytes.use().As(driver.Out), uint64(dst.bytes), uint32(len(element)), pattern})
}

// IsFill reports whether w is a fill that takes a kernel.
func (w *Work) IsFill() bool { return w.Kernel == fillSmall || w.Kernel == fillLarge }

// AsGoFill returns a fill of numbers or bools as the launch of one of gokernel.Fills. It reports false for any other work.
func (w *Work) AsGoFill() (_ Work, ok bool) {
	var filled *view
	var pattern []byte
	switch {
	case w.Op.Kind == driver.OpFill:
		filled, pattern = w.Uses[0].view, bytes.Repeat(binary.LittleEndian.AppendUint32(nil, w.Op.Value)[:w.Op.Width], 8)
	case w.Kernel == fillSmall:
		filled, pattern = w.Uses[0].view.whole, (*smallPattern)(w.Op.Launch.Params()[3])[:]
	default:
		return Work{}, false
	}
	code := gokernel.Fills[int(filled.elem.Size())]
	if code == nil || filled.elem.Kind() > reflect.Float64 {
		return Work{}, false
	}
	asBits := *filled
	asBits.elem = gokernel.TypeOf(&code.Params[0])
	value := reflect.ValueOf(binary.LittleEndian.Uint64(pattern)).Convert(asBits.elem).Interface()
	dims := driver.Dims{Grid: [3]int{filled.bytes / code.Params[0].Size, 1, 1}, Block: [3]int{1, 1, 1}}
	launch, err := NewLaunch(&Kernel{Name: "fill", Sim: code}, dims, []any{value, asBits.use().As(driver.Out)})
	launch.Uses = []Use{filled.use().As(driver.Out)}
	return launch, err == nil
}
