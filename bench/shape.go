//go:build linux

package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// shape is a graph of kernels, in an order in which they can run.
type shape []node

type node struct {
	preds []int32 // ascending
	takes time.Duration
	lane  int // the stream that an expert would put it on. Only the baseline is told.
}

// streams is how many the baseline has, as many as a scheduler does by default.
const streams = 16

// grid returns rows of tasks, of which each follows some columns of the row above. Neighbours share a stream.
func grid(tasks, width int, follows func(row, column, above int) bool) shape {
	s := make(shape, tasks)
	for i := range s {
		row, column := i/width, i%width
		s[i].lane = column * min(width, streams) / width
		for above := 0; row > 0 && above < width; above++ {
			if follows(row, column, above) {
				s[i].preds = append(s[i].preds, int32((row-1)*width+above))
			}
		}
	}
	return s
}

func chains(tasks, width int) shape {
	return grid(tasks, width, func(_, column, above int) bool { return above == column })
}

func stencil(tasks, width int) shape {
	return grid(tasks, width, func(_, column, above int) bool { return column-1 <= above && above <= column+1 })
}

// tree adds up 512 leaves in pairs.
func tree() shape {
	s := make(shape, 1023)
	for i := range s {
		if s[i].lane = i % 512 * streams / 512; i >= 512 {
			left := int32(2 * (i - 512))
			s[i].preds, s[i].lane = []int32{left, left + 1}, s[left].lane
		}
	}
	return s
}

// tangle gives each task up to three predecessors among the 128 before it.
func tangle() shape {
	s, r := make(shape, 1000), rand.New(rand.NewPCG(1, 1))
	for i := range s {
		s[i].lane = i % streams
		for n := r.IntN(4); n > 0 && i > 0; n-- {
			s[i].preds = append(s[i].preds, int32(i-1-r.IntN(min(i, 128))))
		}
		slices.Sort(s[i].preds)
		s[i].preds = slices.Compact(s[i].preds)
	}
	return s
}

type namedShape struct {
	name string
	shape
}

func nineShapes() []namedShape {
	return []namedShape{
		{"chain", chains(1000, 1)},
		{"8 chains", chains(1000, 8)},
		{"stencil, 8 wide", stencil(1000, 8)},
		{"stencil, 64 wide", stencil(1024, 64)},
		{"binary tree", tree()},
		{"butterfly", grid(1024, 64, func(row, column, above int) bool { return above == column || above == column^1<<((row-1)%6) })},
		{"random", tangle()},
		{"independent", grid(1000, streams, func(_, _, _ int) bool { return false })},
		{"all-to-all", grid(1000, 8, func(_, _, _ int) bool { return true })},
	}
}

// lasting returns s with kernels that take from least to most, evenly spread.
func (s shape) lasting(least, most time.Duration) shape {
	s, r := slices.Clone(s), rand.New(rand.NewPCG(2, 2))
	for i := range s {
		s[i].takes = least + time.Duration(r.Int64N(int64(most-least)+1))
	}
	return s
}
