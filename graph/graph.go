// Package graph describes work as tasks and the order between them. A task is work for a GPU, such as a kernel or a copy, or a
// Go function for the host, the CPU. Building a graph runs nothing: package sched runs it, as often as you like.
//
//	g := graph.New().Add(
//		graph.Upload(x, xs),          // copies the Go slice xs to the buffer x, on the GPU
//		squareTask(graph.Over(x), x), // runs a Go kernel for each element; see package kernel
//		graph.Download(xs, x),
//	)
//	err := scheduler.Run(ctx, g)
//
// [Graph.Add] works the order out from the memory that tasks use: a task waits for an earlier one if both use the same memory
// and one of them writes it. [Graph.Then] and [Task.After] state an order outright.
//
// Building returns no errors. The first mistake fails every run of the graph, before any task has started, and [Graph.Check]
// reports it sooner.
//
// The first Submit freezes a graph and its tasks, and changing them afterwards panics. A graph has at most 16,777,216 tasks and
// sub-graphs. The manual's page docs/graphs.md has more.
package graph

import (
	"github.com/braid/braid/internal/dag"
	"github.com/braid/braid/internal/picture"
)

// Step is a *Task or a *Graph. Each is part of at most one graph, once.
type Step interface{ step() dag.Step }

func (t *Task) step() dag.Step { return dag.Step{Task: (*dag.Task)(t)} }

func (g *Graph) step() dag.Step { return dag.Step{Graph: (*dag.Graph)(g)} }

func unwrap(into []dag.Step, steps []Step) []dag.Step {
	for _, s := range steps {
		var step dag.Step
		if s != nil {
			step = s.step()
		}
		into = append(into, step)
	}
	return into
}

// Graph is a set of tasks and the order between them. It can be run any number of times, or be a step of
// another graph.
type Graph dag.Graph

// New returns an empty graph.
func New() *Graph { return new(Graph) }

// Group returns a graph of tasks side by side, so that a slice of them can be one step.
func Group(tasks ...*Task) *Graph {
	steps := make([]dag.Step, len(tasks))
	for i, t := range tasks {
		steps[i] = t.step()
	}
	g := new(dag.Graph)
	g.Then(steps)
	return (*Graph)(g)
}

// Then adds steps that run side by side, after everything added so far, and returns g. Steps that conflict
// over memory must be ordered by After, or the graph is refused.
func (g *Graph) Then(steps ...Step) *Graph {
	(*dag.Graph)(g).Then(unwrap(make([]dag.Step, 0, 4), steps))
	return g
}

// Add adds steps that wait only for what they name with After, and for earlier tasks that they conflict with,
// and returns g. "Earlier" is the order of adding, as far as the edges allow.
func (g *Graph) Add(steps ...Step) *Graph {
	(*dag.Graph)(g).Add(unwrap(make([]dag.Step, 0, 4), steps))
	return g
}

// After makes all of this sub-graph wait for steps, which are part of the same submitted graph, and returns g.
func (g *Graph) After(steps ...Step) *Graph {
	(*dag.Graph)(g).After(unwrap(nil, steps))
	return g
}

// Check returns the first mistake in building the graph, such as a cycle, a conflict or a kernel's wrong argument, with the
// message that Submit would give. It freezes nothing, so the graph can still be changed. Mistakes that depend on the
// platform, such as code that does not compile, are found by a scheduler's Prepare. A sub-graph is checked as if it stood alone.
func (g *Graph) Check() error { return (*dag.Graph)(g).Check() }

// DOT draws the graph for Graphviz, with the edges that Then, After and declared memory give it, less most that others
// imply. It fails for a graph with a mistake, or with more than 100,000 tasks and sub-graphs. It freezes nothing.
func (g *Graph) DOT() (string, error) { return g.draw((*picture.Picture).DOT) }

// Mermaid is [Graph.DOT] for a Mermaid flowchart.
func (g *Graph) Mermaid() (string, error) { return g.draw((*picture.Picture).Mermaid) }

func (g *Graph) draw(write func(*picture.Picture) string) (string, error) {
	p, err := (*dag.Graph)(g).Draw()
	if err != nil {
		return "", err
	}
	return write(p), nil
}
