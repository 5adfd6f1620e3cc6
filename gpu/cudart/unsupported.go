//go:build !linux || !(amd64 || arm64) || nocuda

package cudart

import (
	"fmt"

	"github.com/braid/braid/internal/driver"
)

func open() (driver.Platform, error) {
	return nil, fmt.Errorf("%w: this program was built without CUDA, which needs Linux on amd64 or arm64 and no nocuda tag",
		driver.ErrNoGPU)
}
