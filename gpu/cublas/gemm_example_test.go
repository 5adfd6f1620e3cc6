package cublas_test

import (
	"context"
	"fmt"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

func ExampleGemm() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	d, s, result := p.Devices()[0], must(sched.New(p)), make([]float32, 4)
	x, y := must(gpu.Alloc[float32](d, 4)), must(gpu.Alloc[float32](d, 4))

	a, c := cublas.NewMatrix(x, 2, 2), cublas.NewMatrix(y, 2, 2)
	g := graph.New().Add(
		graph.Upload(x, []float32{1, 2, 3, 4}),
		cublas.Gemm(1, a, a, 0, c), // c = 1·a·a + 0·c
		graph.Download(result, y),
	)
	fmt.Println(s.Run(context.Background(), g), result)
	// Output: <nil> [7 10 15 22]
}
