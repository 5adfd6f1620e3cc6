//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The oldest driver and GPU that the libraries of CUDA 13 work with.
const (
	driverFor13 = 13000
	archFor13   = 75
)

// toolkitVersions returns the major versions of CUDA whose libraries work with the driver and all its GPUs, the newest first.
func (p *platform) toolkitVersions() []int {
	suits := p.version >= driverFor13
	for _, d := range p.devices {
		arch, err := d.(*device).arch()
		suits = suits && (err != nil || arch >= archFor13)
	}
	if !suits {
		return []int{12}
	}
	return []int{13, 12}
}

func toolkitVersions() []int {
	p, err := open()
	if err != nil {
		return []int{13, 12}
	}
	return p.(*platform).toolkitVersions()
}

// explainVersions adds to the error of a search why it left CUDA 13 out, if it did.
func explainVersions(err error, versions []int) error {
	if slices.Contains(versions, 13) {
		return err
	}
	return fmt.Errorf("%w. That of CUDA 13 would need driver 580, and GPUs of compute capability 7.5 or later", err)
}

// toolkitRoots lists the folders that may hold a CUDA toolkit: those that the user has chosen, and others.
func toolkitRoots() (chosen, others []string) {
	nonEmpty := func(all ...string) []string { return slices.DeleteFunc(all, func(s string) bool { return s == "" }) }
	versioned, _ := filepath.Glob("/usr/local/cuda-1[23]*")
	slices.Reverse(versioned)
	return nonEmpty(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")), append(nonEmpty(os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"), versioned...)
}

// openToolkitLibrary behaves as OpenLibrary says.
func openToolkitLibrary(names ...string) (uintptr, error) {
	libraryDirs := func(roots []string) (dirs []string) {
		for _, root := range roots {
			dirs = append(dirs, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
		return dirs
	}
	chosen, others := toolkitRoots()
	var broken error
	for _, dir := range slices.Concat(libraryDirs(chosen), []string{""}, libraryDirs(others)) {
		for _, name := range names {
			path := filepath.Join(dir, name)
			handle, err := dlopen(path)
			if err == nil {
				return handle, nil
			}
			if broken == nil && !isAbsent(path, err) {
				broken = fmt.Errorf("%s is installed but does not load: %w", path, err)
			}
		}
	}
	return 0, cmp.Or(broken, fmt.Errorf("found no %s under CUDA_HOME or CUDA_PATH, on the library path, or under CONDA_PREFIX or /usr/local/cuda",
		strings.Join(names, " or ")))
}

// folderOf returns where the library is that has an address, or "".
func folderOf(library, address uintptr) string {
	var info struct { // a Dl_info
		path *byte
		_    [3]uintptr
	}
	dladdr, err := dlsym(library, "dladdr") // from the C library, on which it depends
	if err != nil || invoke(dladdr, address, uintptr(unsafe.Pointer(&info))) == 0 {
		return ""
	}
	path, err := filepath.EvalSymlinks(unix.BytePtrToString(info.path))
	if err != nil {
		return ""
	}
	return filepath.Dir(path)
}

// findHeaders returns the folder of the toolkit's headers for a library in dir, or "". They must be of its major version.
func findHeaders(dir string, major int) string {
	candidates := []string{filepath.Join(dir, "../include"), filepath.Join(dir, "../../cuda_runtime/include")} // the second is pip's
	for _, root := range slices.Concat(toolkitRoots()) {
		targets, _ := filepath.Glob(filepath.Join(root, "targets", "*", "include"))
		candidates = append(append(candidates, filepath.Join(root, "include")), targets...)
	}
	version := regexp.MustCompile(fmt.Sprintf(`#define\s+CUDART_VERSION\s+%d\d\d\d\b`, major))
	for _, candidate := range candidates {
		if text, err := os.ReadFile(filepath.Join(candidate, "cuda_runtime_api.h")); err == nil && version.Match(text) {
			return candidate
		}
	}
	return ""
}
