//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	elfMagic    = []byte("\x7fELF")
	fatbinMagic = []byte{0x50, 0xed, 0x55, 0xba}
)

// checkImage refuses an image that is shorter than its header says. The driver takes no length, and would
// read past the end.
func checkImage(image []byte) error {
	le := binary.LittleEndian
	fits := func(offset, size uint64) bool {
		n := uint64(len(image))
		return offset <= n && size <= n-offset
	}
	table := func(offsetAt, entryAt int) bool {
		return fits(le.Uint64(image[offsetAt:]), uint64(le.Uint16(image[entryAt:]))*uint64(le.Uint16(image[entryAt+2:])))
	}
	switch {
	case bytes.HasPrefix(image, elfMagic):
		// The tables of segments and sections come last in a cubin.
		if len(image) < 64 || !table(32, 54) || !table(40, 58) {
			return fmt.Errorf("its Image is a cubin that was cut short at %d bytes", len(image))
		}
	case bytes.HasPrefix(image, fatbinMagic):
		if len(image) < 16 || !fits(uint64(le.Uint16(image[6:])), le.Uint64(image[8:])) {
			return fmt.Errorf("its Image is a fatbin that was cut short at %d bytes", len(image))
		}
	case !bytes.Contains(image, []byte(".version")):
		return errors.New("its Image is not PTX, a cubin or a fatbin (CUDA C++ goes in Source)")
	}
	return nil
}
