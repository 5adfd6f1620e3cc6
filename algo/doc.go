// Package algo has common algorithms that are already written for the GPU: sums, running totals (scans), sorting, selection,
// histograms and random numbers.
//
// Each function returns a step to add to a graph, which orders it by the buffers that it reads and writes:
//
//	g := graph.New().Add(graph.Upload(x, xs), algo.Sort(x), graph.Download(xs, x))
//
// A buffer may have any length, and may be any Slice of another. An output may overlap no other argument, unless the function
// says so. A bad argument makes a graph that fails before anything runs.
//
// A function allocates its temporary memory when you call it, and that is freed when the graph is garbage collected. Runs
// allocate nothing, so build a graph once and run it often.
//
// Any buffer may instead be a graph.Scratch, whose length each run chooses. Lengths are then checked, and temporary memory is
// allocated, in each run. An output of that kind gets the length that the inputs call for. The exceptions are the values of
// [TopK] and [TopKRows], and the dst of [Uniform] and [Normal], which must have a length already. Graphs are replayed with either
// kind of memory.
//
// The same input gives the same bits on every run, on a GPU and on the simulator. Only the spare bits of a NaN that arithmetic
// makes may differ.
package algo

//go:generate go tool braidc
