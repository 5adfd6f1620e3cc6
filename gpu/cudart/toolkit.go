//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// toolkitRoots lists the folders that may hold a CUDA toolkit.
func toolkitRoots() []string {
	var roots []string
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"} {
		if root := os.Getenv(name); root != "" {
			roots = append(roots, root)
		}
	}
	return append(roots, "/usr/local/cuda")
}

// openToolkitLibrary loads the first of names that is on the library path, or else in a toolkit.
func openToolkitLibrary(names ...string) (uintptr, error) {
	dirs := []string{""}
	for _, root := range toolkitRoots() {
		dirs = append(dirs, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
	}
	for _, dir := range dirs {
		for _, name := range names {
			if handle, err := dlopen(filepath.Join(dir, name)); err == nil {
				return handle, nil
			}
		}
	}
	return 0, fmt.Errorf("found no %s on the library path, or under CUDA_HOME, CUDA_PATH, CONDA_PREFIX or /usr/local/cuda",
		strings.Join(names, " or "))
}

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
