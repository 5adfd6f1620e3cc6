//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"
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
}

func (n *nvtx) name(function string, object uintptr, name string) {
	n.once.Do(func() { n.handle, _ = openToolkitLibrary("libnvtx3interop.so.1", "libnvToolsExt.so.1") })
	if n.handle == 0 {
		return
	}
	if fn, err := dlsym(n.handle, function); err == nil {
		invoke(fn, object, uintptr(unsafe.Pointer(cString(name))))
	}
}
