package gpu_test

import (
	"fmt"
	"log"

	"github.com/braid/braid/gpu"
)

func ExampleAlloc() {
	platform, err := gpu.Open(gpu.Auto())
	if err != nil {
		log.Print(err)
		return
	}
	defer platform.Close() // also frees every buffer
	x, err := gpu.Alloc[float32](platform.Devices()[0], 1024)
	if err != nil {
		log.Print(err)
		return
	}
	firstHalf := x.Slice(0, 512) // a view: it shares the memory of x

	fmt.Println(x.Len(), firstHalf.Len())
	// Output: 1024 512
}
