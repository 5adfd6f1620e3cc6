package main

import (
	"context"
	"errors"
	"image"
	"math/bits"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
)

const (
	side = 1024 // the longest side of a result
	// keptPixels is the largest input that a slot keeps its buffers for.
	keptPixels = 1 << 25
)

// slot has the buffers and the graphs for one picture at a time. They are reused, so the graphs are replayed.
type slot struct {
	device  *gpu.Device
	picture *picture // the one in flight

	sizesOnHost     [1]sizes
	sizes           *gpu.Buffer[sizes]
	grey, soft, out *gpu.Buffer[uint8]
	slope           *gpu.Buffer[uint16]
	bins            *gpu.Buffer[uint32]
	result          []uint8

	// These grow with the pictures. There is a graph for each power of two, which uploads that many pixels.
	decoded, rgba *gpu.Buffer[uint8]
	graphs        map[int]*graph.Graph
}

func newSlot(d *gpu.Device) (*slot, error) {
	s := &slot{device: d, result: make([]uint8, side*side)}
	var errs [6]error
	s.sizes, errs[0] = gpu.Alloc[sizes](d, 1)
	s.grey, errs[1] = gpu.Alloc[uint8](d, side*side)
	s.soft, errs[2] = gpu.Alloc[uint8](d, side*side)
	s.out, errs[3] = gpu.Alloc[uint8](d, side*side)
	s.slope, errs[4] = gpu.Alloc[uint16](d, side*side)
	s.bins, errs[5] = gpu.Alloc[uint32](d, 256)
	return s, errors.Join(errs[:]...)
}

// capacity returns the number of pixels that a picture's graph has room for.
func (p *picture) capacity() int { return 1 << bits.Len(uint(max(p.width*p.height, 1<<18)-1)) }

// graphFor returns the graph that turns p into its drawing.
func (s *slot) graphFor(p *picture) (*graph.Graph, error) {
	s.picture = p
	bytes := 4 * p.capacity()
	if s.rgba.Len() < bytes {
		errs := [3]error{s.dropInput()}
		s.decoded, errs[1] = gpu.AllocHost[uint8](s.device, bytes)
		s.rgba, errs[2] = gpu.Alloc[uint8](s.device, bytes)
		if err := errors.Join(errs[:]...); err != nil {
			return nil, errors.Join(err, s.dropInput())
		}
	}
	if s.graphs[bytes] == nil {
		s.graphs[bytes] = s.build(s.decoded.Slice(0, bytes), s.rgba.Slice(0, bytes))
	}
	return s.graphs[bytes], nil
}

func (s *slot) build(decoded, rgba *gpu.Buffer[uint8]) *graph.Graph {
	all, sizes := gpu.Cover2D(side, side), gpu.In(s.sizes)
	slopes := graph.New().
		Then(graph.Launch(blur, all, sizes, gpu.In(s.grey), gpu.Out(s.soft))).
		Then(graph.Launch(sobel, all, sizes, gpu.In(s.soft), gpu.Out(s.slope)))
	counts := graph.New().
		Then(graph.Fill(s.bins, 0)).
		Then(graph.Launch(histogram, gpu.Cover(64*256), sizes, gpu.In(s.grey), gpu.Atomic(s.bins)))

	return graph.New().
		Then(graph.Host("decode", s.decode).Uses(gpu.Out(decoded), gpu.Out(gpu.Mem(s.sizesOnHost[:])))).
		Then(graph.Copy(rgba, decoded).Named("upload"), graph.Upload(s.sizes, s.sizesOnHost[:])).
		Then(graph.Launch(resize, all, sizes, gpu.In(rgba), gpu.Out(s.grey))).
		Then(slopes, counts).
		Then(graph.Launch(draw, all, sizes, gpu.In(s.slope), gpu.In(s.bins), gpu.Out(s.out))).
		Then(graph.Download(s.result, s.out)).
		Then(graph.Host("encode", s.encode).Uses(gpu.In(gpu.Mem(s.result))))
}

func (s *slot) decode(ctx context.Context) error {
	width, height, err := s.picture.decode(ctx, s.decoded.Data())
	longest := max(width, height, side)
	shrink := func(n int) int32 { return int32(max((n*side+longest/2)/longest, 1)) }
	s.sizesOnHost[0] = sizes{int32(width), int32(height), shrink(width), shrink(height)}
	return err
}

func (s *slot) encode(context.Context) error {
	w, h := int(s.sizesOnHost[0].smallWidth), int(s.sizesOnHost[0].smallHeight)
	return writePNG(s.picture.output, &image.Gray{Pix: s.result[:w*h], Stride: w, Rect: image.Rect(0, 0, w, h)})
}

// finish readies the slot for another picture.
func (s *slot) finish() error {
	if s.rgba.Len() > 4*keptPixels {
		return s.dropInput()
	}
	return nil
}

func (s *slot) dropInput() (err error) {
	for _, b := range []*gpu.Buffer[uint8]{s.decoded, s.rgba} {
		if b != nil {
			err = errors.Join(err, b.Free())
		}
	}
	s.decoded, s.rgba, s.graphs = nil, nil, map[int]*graph.Graph{}
	return err
}
