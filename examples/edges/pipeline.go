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
func newPipeline(p *gpu.Platform, s *sched.Scheduler) (*sched.Pipeline[*picture, struct{}], error) {
	if err := p.Preload(resizeKernel, blurKernel, sobelKernel, histogramKernel, contrastKernel, drawKernel); err != nil {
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
	spread, err5 := gpu.Alloc[int32](d, 1)
	rgba := graph.NewScratch[uint8](d) // as large as each picture

	// The tasks follow these, which decode sets in each run.
	var (
		s      sizes
		pixels []uint8
		count  int // of small pixels
	)
	small, result := graph.N2Var(&s.smallWidth, &s.smallHeight), make([]uint8, side*side)
	return graph.New().
		Then(graph.Host("decode", func(ctx context.Context) error {
			if err := slot.In.load(ctx, d, room); err != nil {
				return err
			}
			s, pixels, count = slot.In.sizes, slot.In.rgba.Data(), slot.In.pixels()
			return nil
		})).
		Then(graph.New().Add(
			graph.UploadVar(rgba, &pixels),
			resizeTask(small, s, rgba, grey).Bind("s", &s),
			blurTask(small, s, grey, soft).Bind("s", &s),
			sobelTask(small, s, soft, slope).Bind("s", &s),
			graph.Fill(bins, 0), // this branch runs beside blur and sobel
			histogramTask(gpu.Cover(16*256), s, grey, bins).Bind("s", &s),
			contrastTask(graph.N(1), s, bins, spread).Bind("s", &s),
			drawTask(graph.NVar(&count), slope, spread, soft),
			graph.Download(result, soft),
		)).
		Then(graph.Host("encode", func(context.Context) error {
			return writePNG(slot.In.output, &image.Gray{Pix: result[:count], Stride: s.smallWidth, Rect: image.Rect(0, 0, s.smallWidth, s.smallHeight)})
		})), errors.Join(err1, err2, err3, err4, err5)
}
