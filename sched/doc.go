// Package sched runs graphs on a platform's devices.
//
// A [Scheduler] lays GPU tasks on a pool of streams for each device, with events as the edges, and runs host
// tasks on goroutines. A graph that keeps being run is replayed as CUDA Graphs, with no change to its code.
package sched

// docs/design.md has the glossary, the life of a run and the order of locks. In this package, a run passes through these
// files in order:
//
//	submit.go     checks it, and queues it behind the runs that it must follow
//	compiled.go   compiles its graph, the first time
//	lifecycle.go  starts it
//	worker.go     starts each unit that is ready, and runs the host tasks
//	segment.go    hands each segment to package launch, and hears of its end
//	lifecycle.go  ends it, closes Done, and starts the runs that waited for it
//
// A function whose name ends in Locked needs the lock of the run that it is about, unless it says otherwise. It never
// unlocks. If work must follow outside the lock, it returns a followUp.
