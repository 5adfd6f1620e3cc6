package gpu

// Kernel is a GPU function. It is compiled and loaded once for each device, at its first use or by
// [Device.Preload], and must not be changed afterwards. Kernels with the same code share that work.
//
// Its arguments are buffers, bare or wrapped in [In], [Out], [InOut] or [Atomic], and values of fixed size
// without pointers: 4,096 bytes in all. They are checked against Sim's parameters, and with a driver for
// CUDA 12.4 or later against the sizes of the compiled parameters.
type Kernel struct {
	// Name is the function's name in the code. Declare it extern "C" __global__.
	Name string
	// Source is CUDA C++. Compiling it needs NVRTC at run time.
	Source string
	// Image is PTX, a cubin or a fatbin, which need only the driver. If it is set, Source is not used.
	Image []byte
	// Sim is the Go function that the simulator calls, once for each launch. It takes a []T for each buffer
	// of T and the other arguments as they are, after a Dims if it wants one.
	Sim any
	// Programmatic opts in to programmatic dependent launch: the kernel may start before the one ahead of it has ended.
	// Every thread must then call cudaGridDependencySynchronize (griddepcontrol.wait) before it returns, and before it
	// touches memory that earlier tasks may use in conflict. It takes effect for code
	// that is built for compute capability 9.0 or later, and elsewhere does nothing.
	Programmatic bool
}

// Dims is the geometry of a launch. Extents are in the order x, y, z, and a y or z of zero counts as one, so
// Dims{Grid: [3]int{8}, Block: [3]int{256}} is eight blocks of 256 threads. A grid whose x is zero does nothing.
type Dims struct {
	Grid, Block [3]int
	// SharedBytes is the dynamic shared memory of each block. It may be all that the device allows.
	SharedBytes int
}

// Cover returns blocks of 256 threads that number at least n in all. The kernel must ignore the extra ones.
func Cover(n int) Dims {
	return Dims{Grid: [3]int{blocks(n, 256), 1, 1}, Block: [3]int{256, 1, 1}}
}

// Cover2D returns blocks of 32 by 8 threads that cover at least width by height.
func Cover2D(width, height int) Dims {
	d := Dims{Grid: [3]int{blocks(width, 32), blocks(height, 8), 1}, Block: [3]int{32, 8, 1}}
	if height == 0 {
		d.Grid[0] = min(width, 0)
	}
	return d
}

// blocks keeps a negative count negative, for the launch to refuse.
func blocks(n, size int) int {
	if n <= 0 {
		return n
	}
	return (n-1)/size + 1
}
