//go:build !linux || !(amd64 || arm64) || nocuda

package cudart

import (
	"fmt"

	"github.com/braid/braid/internal/driver"
)

var errNoCUDA = fmt.Errorf("%w: this program was built without CUDA, which needs Linux on amd64 or arm64 and no nocuda tag", driver.ErrNoGPU)

func open() (driver.Platform, error) { return nil, errNoCUDA }

func toolkitVersions() []int { return nil }

func openToolkitLibrary(...string) (uintptr, error) { return 0, errNoCUDA }

func dlsym(uintptr, string) (uintptr, error) { return 0, errNoCUDA }

func jumpWide(uintptr, ...uintptr) int { panic(errNoCUDA) }
