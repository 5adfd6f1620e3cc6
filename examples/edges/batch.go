package main

import (
	"context"
	"errors"
	"runtime"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/sched"
)

// batch keeps several pictures in flight.
type batch struct {
	scheduler *sched.Scheduler
	idle      []*slot
	pixels    int // in flight
	results   chan result
}

type result struct {
	slot *slot
	err  error
}

func newBatch(p *gpu.Platform) (*batch, error) {
	if err := p.Devices()[0].Preload(resize, blur, sobel, histogram, draw); err != nil {
		return nil, err
	}
	s, err := sched.New(p)
	if err != nil {
		return nil, err
	}
	// Decoding takes most of the time, so there is a slot for each core, within reason.
	slots := min(max(runtime.GOMAXPROCS(0), 3), 6)
	b := &batch{scheduler: s, results: make(chan result, slots)}
	for range slots {
		slot, err := newSlot(p.Devices()[0])
		if err != nil {
			return nil, err
		}
		b.idle = append(b.idle, slot)
	}
	return b, nil
}

// process calls report for each picture as it ends. When ctx ends it starts no more, and waits for the rest.
func (b *batch) process(ctx context.Context, pictures []*picture, report func(*picture, error)) {
	for stop := ctx.Done(); ; {
		for len(pictures) > 0 && len(b.idle) > 0 && ctx.Err() == nil {
			started, err := b.start(ctx, pictures[0])
			if err != nil {
				report(pictures[0], err)
			} else if !started {
				break
			}
			pictures = pictures[1:]
		}
		if b.pixels == 0 {
			return
		}
		select {
		case r := <-b.results:
			report(r.slot.picture, errors.Join(r.err, r.slot.finish()))
			b.idle, b.pixels = append(b.idle, r.slot), b.pixels-r.slot.picture.capacity()
		case <-stop:
			pictures, stop = nil, nil
		}
	}
}

// start does nothing if the picture must wait for memory.
func (b *batch) start(ctx context.Context, p *picture) (started bool, err error) {
	if err := p.inspect(); err != nil {
		return false, err
	}
	if b.pixels+p.capacity() > maxPixels {
		return false, nil
	}
	slot := b.idle[len(b.idle)-1]
	g, err := slot.graphFor(p)
	if err != nil {
		return false, err
	}
	b.idle, b.pixels = b.idle[:len(b.idle)-1], b.pixels+p.capacity()
	run := b.scheduler.Submit(ctx, g)
	go func() {
		<-run.Done()
		b.results <- result{slot, run.Err()}
	}()
	return true, nil
}
