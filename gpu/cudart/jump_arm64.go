//go:build linux && !nocuda

package cudart

import "github.com/ebitengine/purego"

// jump calls a C function that takes only integers and pointers, and returns a status.
func jump(fn uintptr, args ...uintptr) int {
	status, _, _ := purego.SyscallN(fn, args...)
	return int(int32(status))
}
