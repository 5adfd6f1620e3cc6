package main

import (
	"context"
	"errors"
	"image"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

const side = 1024 // the longest side of a result

type slot = sched.Slot[*picture, struct{}]

// newPipeline returns a pipeline that draws pictures. Each must be released when its result has arrived.
func newPipeline(p *gpu.Platform) (*sched.Pipeline[*picture, struct{}], error) {
	s, err := sched.New(p)
	if err := errors.Join(err, p.Preload(resize, blur, sobel, histogram, draw)); err != nil {
		return nil, err
	}
	room := semaphore.NewWeighted(maxPixels)
	// Decoding takes most of the time, so there is a slot for each core, within reason.
	return sched.NewPipeline(s, min(max(runtime.GOMAXPROCS(0), 3), 6), func(slot *slot) (*graph.Graph, error) {
		return build(slot, p.Devices()[0], room)
	})
}

func build(slot *slot, d *gpu.Device, room *semaphore.Weighted) (*graph.Graph, error) {
	grey, err1 := gpu.Alloc[uint8](d, side*side)
	soft, err2 := gpu.Alloc[uint8](d, side*side)
	slope, err3 := gpu.Alloc[uint16](d, side*side)
	bins, err4 := gpu.Alloc[uint32](d, 256)
	rgba, result := graph.NewScratch[uint8](d), make([]uint8, side*side) // rgba is as large as each picture

	// launch covers this run's small picture, and passes its sizes first.
	launch := func(k *gpu.Kernel, buffers ...gpu.Access) *graph.Task {
		return graph.Late(k.Name, func(context.Context) (*graph.Task, error) {
			args := []any{slot.In.sizes}
			for _, b := range buffers {
				args = append(args, b)
			}
			return graph.Launch(k, slot.In.cover(k), args...), nil
		}).Uses(buffers...)
	}
	return graph.New().
		Then(graph.Host("decode", func(ctx context.Context) error { return slot.In.load(ctx, d, room) })).
		Then(graph.New().Add(
			graph.Late("upload", func(ctx context.Context) (*graph.Task, error) {
				pixels, err := rgba.Alloc(ctx, slot.In.rgba.Len())
				return graph.Upload(pixels, slot.In.rgba.Data()), err
			}).Uses(gpu.Out(rgba)),
			graph.Late("resize", func(ctx context.Context) (*graph.Task, error) {
				pixels, err := rgba.Buffer(ctx)
				return graph.Launch(resize, slot.In.cover(resize), slot.In.sizes, gpu.In(pixels), gpu.Out(grey)), err
			}).Uses(gpu.In(rgba), gpu.Out(grey)),
			launch(blur, gpu.In(grey), gpu.Out(soft)), launch(sobel, gpu.In(soft), gpu.Out(slope)), // one branch
			graph.Fill(bins, 0), launch(histogram, gpu.In(grey), gpu.Atomic(bins)), // and the other
			launch(draw, gpu.In(slope), gpu.In(bins), gpu.Out(soft)),
			graph.Download(result, soft),
		)).
		Then(graph.Host("encode", func(context.Context) error {
			w, h := int(slot.In.smallWidth), int(slot.In.smallHeight)
			return writePNG(slot.In.output, &image.Gray{Pix: result[:w*h], Stride: w, Rect: image.Rect(0, 0, w, h)})
		})), errors.Join(err1, err2, err3, err4)
}
