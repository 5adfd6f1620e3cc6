//go:build linux && !nocuda

package cudart

import "unsafe"

// frame is what the trampoline reads: six arguments for registers, and eight for the stack.
type frame struct {
	fn   uintptr
	args [14]uintptr
}

// trampoline is the address of a C function that makes the call that a *frame describes.
var trampoline uintptr

// cgocall runs a C function on the system stack. purego's own calls go through it, and purego has prepared
// the runtime for it. The Go project keeps it open to linkname for that use.
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(fn uintptr, arg unsafe.Pointer) int32

// jump calls a C function that takes only integers and pointers, and returns a status. Unlike
// purego.SyscallN it neither allocates nor copies 64 words, which would add a tenth to every launch.
func jump(fn uintptr, args ...uintptr) int {
	f := frame{fn: fn}
	copy(f.args[:len(args)], args)
	return int(cgocall(trampoline, unsafe.Pointer(&f)))
}
