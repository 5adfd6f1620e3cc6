package cublas_test

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cublas"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// step sets z to x + sign·(over/under)·y. The two scalars are read on the device.
var step = &gpu.Kernel{
	Name: "step",
	Source: `extern "C" __global__ void step(int n, double sign, const double* over, const double* under,
		const double* x, const double* y, double* z) {
	if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) z[i] = x[i] + sign * *over / *under * y[i];
}`,
	Sim: func(n int32, sign float64, over, under, x, y, z []float64) {
		for i := range n {
			z[i] = x[i] + sign*over[0]/under[0]*y[i]
		}
	},
}

// The method of conjugate gradients solves A·x = b. Each round is one replayed CUDA Graph, and only the residual
// comes back to the host.
func Example_conjugateGradients() {
	const n = 64
	platform := must(gpu.Open(gpu.Auto()))
	defer platform.Close()
	vector := func(n int) *gpu.Buffer[float64] { return must(gpu.Alloc[float64](platform.Devices()[0], n)) }

	// A string under an even load: -x[i-1] + 2x[i] - x[i+1] = 1.
	matrix := make([]float64, n*n)
	for i := range n {
		if matrix[i*n+i] = 2; i > 0 {
			matrix[i*n+i-1], matrix[(i-1)*n+i] = -1, -1
		}
	}
	a, x, r, p, ap := vector(n*n), vector(n), vector(n), vector(n), vector(n)
	rr, next, pap := vector(1), vector(1), vector(1)
	residual, solution := make([]float64, 1), make([]float64, n)
	update := func(z, x *gpu.Buffer[float64], sign float64, over, under, y *gpu.Buffer[float64]) *graph.Task {
		return graph.Launch(step, gpu.Cover(n), int32(n), sign, gpu.In(over), gpu.In(under), gpu.In(x), gpu.In(y), gpu.Out(z))
	}

	round := graph.New().Add(
		cublas.Gemm(1, cublas.NewMatrix(a, n, n), cublas.NewMatrix(p, n, 1), 0, cublas.NewMatrix(ap, n, 1)),
		cublas.Dot(pap, p, ap),
		update(x, x, +1, rr, pap, p),
		update(r, r, -1, rr, pap, ap),
		cublas.Dot(next, r, r),
		update(p, r, +1, next, rr, p),
		graph.Copy(rr, next),
		graph.Download(residual, next),
	)
	rounds := 0
	unsolved := func(context.Context) (bool, error) {
		if rounds++; rounds > 10*n || math.IsNaN(residual[0]) {
			return false, errors.New("it does not converge")
		}
		return residual[0] > 1e-20, nil
	}
	g := graph.New().Add(
		graph.Upload(a, matrix), graph.Fill(x, 0), graph.Fill(r, 1), graph.Copy(p, r),
		cublas.Dot(rr, r, r), graph.Download(residual, rr),
		graph.While("solve", unsolved, round),
		graph.Download(solution, x),
	)
	err := must(sched.New(platform)).Run(context.Background(), g)

	worst := 0.0 // against the exact solution, a parabola
	for i, v := range solution {
		worst = max(worst, math.Abs(v-float64((i+1)*(n-i))/2))
	}
	fmt.Printf("%v: the middle sags by %.1f; exact: %v\n", err, solution[n/2], worst < 1e-8)
	// Output: <nil>: the middle sags by 528.0; exact: true
}
