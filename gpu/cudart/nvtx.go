//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"os"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// nvtx passes names on to profilers. It does nothing where NVTX is not installed.
type nvtx struct {
	once   sync.Once
	handle uintptr

	rangesOnce sync.Once
	start, end uintptr
}

// find returns zero for a function that is not there.
func (n *nvtx) find(function string) (fn uintptr) {
	n.once.Do(func() { n.handle, _ = openToolkitLibrary("libnvtx3interop.so.1", "libnvToolsExt.so.1") })
	if n.handle != 0 {
		fn, _ = dlsym(n.handle, function)
	}
	return fn
}

func (n *nvtx) name(function string, object uintptr, name string) {
	if fn := n.find(function); fn != 0 {
		invoke(fn, object, uintptr(unsafe.Pointer(cString(name))))
	}
}

// Profiled goes by the variable through which NVTX finds its tool. Without that, ranges would go nowhere.
func (p *platform) Profiled() bool {
	p.nvtx.rangesOnce.Do(func() {
		if os.Getenv("NVTX_INJECTION64_PATH") != "" {
			p.nvtx.start, p.nvtx.end = p.nvtx.find("nvtxRangeStartA"), p.nvtx.find("nvtxRangeEnd")
		}
	})
	return p.nvtx.start != 0 && p.nvtx.end != 0
}

func (p *platform) Range(name string) (end func()) {
	if !p.Profiled() {
		return func() {}
	}
	id, _, _ := purego.SyscallN(p.nvtx.start, uintptr(unsafe.Pointer(cString(name))))
	return func() { jump(p.nvtx.end, id) }
}
