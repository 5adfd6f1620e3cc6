// Package kernel is for writing GPU kernels in Go. A kernel is a function that a GPU calls many times at once, each call on a
// thread of its own, like the body of a loop whose iterations run together.
//
// Put a directive above an ordinary function. The command braidc compiles it for the GPU, and writes a function that makes its
// task, here saxpyTask:
//
//	//go:generate go tool braidc
//
//	//braid:kernel
//	func saxpy(i kernel.Index, a float32, x, y []float32) { y[i] += a * x[i] }
//
//	g := graph.New().Add(saxpyTask(graph.Over(y), 2, x, y))
//
// With an [Index] or an [Index2] as its first parameter, the kernel is called once for each index of a range. Each other parameter
// is a slice, for which the task takes a gpu.Buffer; a value without pointers; or a reduction such as [Sum], which combines a value
// from each call into one result.
//
// A kernel whose calls must work together takes a [Thread] first. Its threads form a grid of equal blocks. Those of one block can
// use [Shared] memory, and wait for each other at [Thread.Sync], a barrier. A block is divided into warps of 32 threads, which can
// exchange values with [Shuffle]. A thread's lane is its place in its warp.
//
// On the simulator the function itself runs, so debuggers, coverage and the race detector work in it. A panic fails the
// kernel's task, and leaves the device working. The manual's page docs/go-kernels.md has the language and its limits.
package kernel
