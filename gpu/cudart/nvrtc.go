//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/braid/braid/internal/driver"
)

// compiler turns CUDA C++ into images with NVRTC, once for each source and architecture.
type compiler struct {
	load    sync.Once
	nvrtc   *nvrtc
	loadErr error

	mu     sync.Mutex // guards builds
	builds map[build]func() ([]byte, error)
}

type build struct {
	source string
	arch   int
}

func (c *compiler) compile(code driver.Code, arch int) ([]byte, error) {
	c.load.Do(func() { c.nvrtc, c.loadErr = loadNVRTC() })
	if c.loadErr != nil {
		return nil, fmt.Errorf("compiling its Source needs NVRTC (install it, or give the kernel an Image): %w", c.loadErr)
	}
	key := build{code.Source, arch}
	c.mu.Lock()
	result := c.builds[key]
	if result == nil {
		result = sync.OnceValues(func() ([]byte, error) { return c.nvrtc.compile(code, arch) })
		if c.builds == nil {
			c.builds = map[build]func() ([]byte, error){}
		}
		c.builds[key] = result
	}
	c.mu.Unlock()
	image, err := result()
	if err != nil { // nobody wants the source of a failed build kept
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.builds, key)
	}
	return image, err
}

// nvrtc is a loaded libnvrtc.
type nvrtc struct {
	addr  map[string]uintptr
	archs []int32 // that it compiles for, ascending
}

func loadNVRTC() (*nvrtc, error) {
	handle, err := openToolkitLibrary("libnvrtc.so.13", "libnvrtc.so.12")
	if err != nil {
		return nil, err
	}
	n := &nvrtc{addr: map[string]uintptr{}}
	for _, name := range []string{
		"GetErrorString", "GetNumSupportedArchs", "GetSupportedArchs", "CreateProgram", "CompileProgram", "DestroyProgram",
		"GetProgramLogSize", "GetProgramLog", "GetCUBINSize", "GetCUBIN", "GetPTXSize", "GetPTX",
	} {
		if n.addr[name], err = dlsym(handle, "nvrtc"+name); err != nil {
			return nil, err
		}
	}
	var count int32
	if err := n.call("GetNumSupportedArchs", uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	n.archs = make([]int32, count)
	return n, n.call("GetSupportedArchs", uintptr(unsafe.Pointer(unsafe.SliceData(n.archs))))
}

//go:uintptrescapes
func (n *nvrtc) call(name string, args ...uintptr) error {
	code := invoke(n.addr[name], args...)
	if code == 0 {
		return nil
	}
	text, _, _ := purego.SyscallN(n.addr["GetErrorString"], uintptr(code))
	return fmt.Errorf("nvrtc%s: %s", name, unix.BytePtrToString((*byte)(hostPointer(driver.Ptr(text)))))
}

// target prefers a cubin, which loads even where NVRTC is newer than the driver. For a device newer than
// NVRTC it asks for PTX, which the driver finishes.
func (n *nvrtc) target(arch int) (option, output string, err error) {
	i, exact := slices.BinarySearch(n.archs, int32(arch))
	switch {
	case exact:
		return fmt.Sprintf("--gpu-architecture=sm_%d", arch), "CUBIN", nil
	case i == 0:
		return "", "", fmt.Errorf("this NVRTC no longer compiles for sm_%d: install that of CUDA 12", arch)
	default:
		return fmt.Sprintf("--gpu-architecture=compute_%d", n.archs[i-1]), "PTX", nil
	}
}

func (n *nvrtc) compile(code driver.Code, arch int) (image []byte, err error) {
	if strings.ContainsRune(code.Source, 0) {
		return nil, errors.New("its Source has a NUL byte in it (compiled code goes in Image)")
	}
	target, output, err := n.target(arch)
	if err != nil {
		return nil, err
	}
	options := []*byte{cString(target), cString("--std=c++17")}
	for _, dir := range includeDirs() {
		options = append(options, cString("--include-path="+dir))
	}
	var program uintptr
	if err := n.call("CreateProgram", uintptr(unsafe.Pointer(&program)), uintptr(unsafe.Pointer(cString(code.Source))),
		uintptr(unsafe.Pointer(cString(code.Name+".cu"))), 0, 0, 0); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.call("DestroyProgram", uintptr(unsafe.Pointer(&program)))) }()
	if err := n.call("CompileProgram", program, uintptr(len(options)), uintptr(unsafe.Pointer(&options[0]))); err != nil {
		log, logErr := n.fetch(program, "ProgramLog")
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, strings.TrimSpace(unix.ByteSliceToString(log))), logErr)
	}
	return n.fetch(program, output)
}

func (n *nvrtc) fetch(program uintptr, what string) ([]byte, error) {
	var size int
	if err := n.call("Get"+what+"Size", program, uintptr(unsafe.Pointer(&size))); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, n.call("Get"+what, program, uintptr(unsafe.Pointer(&data[0])))
}

// includeDirs finds the toolkit's headers, for sources that include such files as cuda_fp16.h.
func includeDirs() []string {
	for _, root := range toolkitRoots() {
		targets, _ := filepath.Glob(filepath.Join(root, "targets", "*", "include"))
		for _, dir := range append([]string{filepath.Join(root, "include")}, targets...) {
			if _, err := os.Stat(filepath.Join(dir, "cuda_fp16.h")); err == nil {
				return []string{dir, filepath.Join(dir, "cccl")}
			}
		}
	}
	return nil
}
