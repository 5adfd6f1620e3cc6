//go:build linux && !nocuda

package cudart

// jump calls a C function that takes only integers and pointers, and returns a status.
func jump(fn uintptr, args ...uintptr) int { return jumpWide(fn, args...) }
