// Package sched runs the graphs that package graph describes, on a platform's GPUs, and reports their end on channels.
//
//	s, err := sched.New(platform)
//	...
//	run := s.Submit(ctx, g) // does not wait
//	<-run.Done()
//	err = run.Err()
//
// A [Scheduler] starts each task once the tasks that it waits for have ended. Host tasks run on goroutines, and GPU tasks that do
// not depend on each other can overlap. A graph that keeps being run is replayed: its GPU tasks are recorded as CUDA Graphs,
// which the driver starts much faster. That needs no change to your code.
//
// The runs of one graph go one after another. To serve many requests at once, use a [Pipeline], which has several copies of a
// graph, and a [Batcher] or a [ContinuousBatcher], which gather small requests into large ones. The manual's pages docs/graphs.md
// and docs/pipelines.md have more.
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
