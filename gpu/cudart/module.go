//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid/braid/internal/driver"
)

func (d *device) Compile(code driver.Code) (_ driver.Code, err error) {
	if len(code.Image) > 0 {
		return code, nil
	}
	if code.Source == "" {
		return code, errors.New("it has neither Source nor Image, so it runs only on the simulator")
	}
	major, err1 := d.Attribute(driver.AttrComputeMajor)
	minor, err2 := d.Attribute(driver.AttrComputeMinor)
	if err := errors.Join(err1, err2); err != nil {
		return code, err
	}
	code.Image, err = d.platform.compiler.compile(code, 10*major+minor)
	return code, err
}

func (c *context) LoadModule(code driver.Code) (driver.Module, error) {
	if err := checkImage(code.Image); err != nil {
		return 0, err
	}
	c.flags.once.Do(c.openFlags)
	return c.loadImage(code.Image)
}

func (c *context) loadImage(image []byte) (driver.Module, error) {
	// A copy is aligned, as an embedded file may not be, and ends PTX with the NUL that it needs.
	terminated := make([]byte, len(image)+8)
	copy(terminated, image)

	log := make([]byte, 16<<10)
	options := [...]int32{jitErrorLog, jitErrorLogSize}
	values := struct {
		log  *byte
		size uintptr
	}{&log[0], uintptr(len(log))}
	var m driver.Module
	err := c.call(cuModuleLoadDataEx, uintptr(unsafe.Pointer(&m)), uintptr(unsafe.Pointer(&terminated[0])),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	runtime.KeepAlive(log)
	switch {
	case err == nil:
		c.paramCounts.Store(m, countParams(image))
		return m, nil
	case hasCode(err, driver.CodeUnsupportedPTX):
		err = fmt.Errorf("the PTX is newer than this driver (CUDA %s): build it with an older toolkit, ship a cubin, or update the driver: %w",
			versionString(c.version), err)
	case hasCode(err, driver.CodeNoBinaryForGPU):
		err = fmt.Errorf("the image has no code for %s: add its architecture, or PTX: %w", c.identity.Name, err)
	}
	if text := unix.ByteSliceToString(log); text != "" {
		err = fmt.Errorf("%w\n%s", err, text)
	}
	return 0, err
}

func (c *context) Function(m driver.Module, name string) (f driver.Function, err error) {
	err = c.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&f.Handle)), uintptr(m), uintptr(unsafe.Pointer(cString(name))))
	if hasCode(err, driver.CodeNotFound) {
		return f, fmt.Errorf(`its code has no function of that name: declare it extern "C" __global__: %w`, err)
	}
	if err == nil {
		f.Traits, err = c.traitsOf(f.Handle)
	}
	if err == nil && c.addr[cuFuncGetParamInfo] != 0 {
		f.Params, err = c.paramSizes(m, f.Handle, name)
	}
	return f, err
}

func (c *context) traitsOf(f driver.Func) (traits driver.Traits, err error) {
	attribute := func(id uintptr) (value int32) {
		if err == nil {
			err = c.call(cuFuncGetAttribute, uintptr(unsafe.Pointer(&value)), id, uintptr(f))
		}
		return value
	}
	// Code for an older architecture runs on a newer one, but has neither clusters nor the instruction that waits.
	if attribute(funcPTXVersion) >= 90 {
		if traits = driver.ProgrammaticLaunch; attribute(funcClusterWidth) != 0 || attribute(funcNeedsClusters) != 0 {
			traits |= driver.Clustered
		}
	}
	return traits, err
}

func (c *context) paramSizes(m driver.Module, f driver.Func, name string) ([]int, error) {
	counts, _ := c.paramCounts.Load(m)
	count, known := counts.(map[string]int)[name]
	params := []int{}
	for !known || len(params) < count {
		var offset, size int
		err := c.call(cuFuncGetParamInfo, uintptr(f), uintptr(len(params)), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size)))
		if hasCode(err, driver.CodeInvalidValue) { // past the last parameter
			break
		}
		if err != nil {
			return nil, err
		}
		params = append(params, size)
	}
	return params, nil
}

func (c *context) AllowShared(f driver.Func, bytes int) error {
	return c.call(cuFuncSetAttribute, uintptr(f), funcMaxDynamicShared, uintptr(bytes))
}

func (c *context) UnloadModule(m driver.Module) error {
	c.paramCounts.Delete(m)
	return c.call(cuModuleUnload, uintptr(m))
}
