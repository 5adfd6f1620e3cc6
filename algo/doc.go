// Package algo has parallel algorithms on buffers: reductions, scans, sorting, selection, histograms and random numbers.
//
// Each function returns a step to add to a graph, where it is ordered by the buffers that it reads and writes:
//
//	g := graph.New().Add(graph.Upload(x, xs), algo.Sort(x), graph.Download(xs, x))
//
// The buffers may be views at any offset, and may have any length. An output may overlap no other argument, unless the function
// says so. A bad argument makes a graph that fails before anything runs.
//
// Any buffer may instead be a graph.Scratch, whose length each run chooses. An output of that kind gets the length that the inputs
// call for, except for the values of TopK and the dst of Uniform and Normal, which must have theirs already. Lengths are then checked,
// and temporary memory is allocated, in each run.
//
// Otherwise a function allocates its temporary memory when it is called, that memory goes when the graph is collected, and runs
// allocate nothing. Runs are replayed in both cases. The same input gives the same bits on every run and every back end, but for the payloads of the
// NaNs that arithmetic makes.
package algo

//go:generate go tool braidc
