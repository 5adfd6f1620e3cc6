package core

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/braid/braid/internal/driver"
)

// A transfer of Go memory passes through pinned chunks, of which a few are in flight, so that the host
// copies one while the device copies another.
const (
	chunkBytes     = 2 << 20
	chunksInFlight = 4
)

// Transfer is a copy between Go memory and a buffer.
type Transfer struct {
	Host   []byte
	Device driver.Ptr
	Upload bool
}

// Transfer returns the transfer that w is, if it is one.
func (w *Work) Transfer() (Transfer, bool) {
	switch {
	case w.Op.Kind != driver.OpCopy:
	case w.Uses[1].isMem:
		return Transfer{Host: w.Uses[1].Slice(), Device: w.Op.Dst, Upload: true}, true
	case w.Uses[0].isMem:
		return Transfer{Host: w.Uses[0].Slice(), Device: w.Op.Src}, true
	}
	return Transfer{}, false
}

// Part returns the bytes of t from lo up to hi, or up to its end.
func (t Transfer) Part(lo, hi int) Transfer {
	return Transfer{Host: t.Host[lo:min(hi, len(t.Host))], Device: t.Device + driver.Ptr(lo), Upload: t.Upload}
}

// Through returns the device's half of t, when the host's half uses the pinned memory at stage.
func (t Transfer) Through(stage driver.Ptr) driver.Op {
	if t.Upload {
		return driver.Op{Kind: driver.OpCopy, Dst: t.Device, Src: stage, Bytes: len(t.Host)}
	}
	return driver.Op{Kind: driver.OpCopy, Dst: stage, Src: t.Device, Bytes: len(t.Host)}
}

// CheckTransfer fails if w's buffer is on another device than d.
func (d *Device) CheckTransfer(w *Work) error {
	if err := d.Accepts(w); err != nil || !d.Crosses(w) {
		return err
	}
	return fmt.Errorf("it runs on %v, and its buffer is on %v", d, Home(w.Uses))
}

// EnqueueTransfer is Enqueue for an upload or a download. It is done with the slice when it returns.
func (s *Stream) EnqueueTransfer(w *Work) error {
	return s.using(w, func(driver.Calls) error {
		t, ok := w.Transfer()
		if err := s.device.CheckTransfer(w); err != nil || !ok {
			return err
		}
		return s.Transfer(t, !t.Upload)
	})
}

type chunk struct {
	stage  driver.Memory
	host   []byte
	copied *Future
}

// Transfer runs t after the stream's work so far. Unless wait is set, it may return while an upload's last
// chunks are in flight. The caller holds the buffer.
func (s *Stream) Transfer(t Transfer, wait bool) error {
	return s.Call(func(c driver.Calls) error {
		var inFlight []chunk
		finishOldest := func() error {
			next := inFlight[0]
			inFlight = inFlight[1:]
			<-next.copied.Done()
			if !t.Upload {
				if next.copied.Err() == nil {
					copy(next.host, HostBytes(next.stage))
				}
				s.device.ReturnPinned(next.stage)
			}
			return next.copied.Err()
		}
		var err error
		for at := 0; at < len(t.Host) && err == nil; at += chunkBytes {
			var next chunk
			if next, err = s.startChunk(c, t.Part(at, at+chunkBytes)); err == nil {
				inFlight = append(inFlight, next)
			}
			if len(inFlight) == chunksInFlight {
				err = errors.Join(err, finishOldest())
			}
		}
		for len(inFlight) > 0 && (wait || inFlight[0].copied.Ready()) {
			err = cmp.Or(err, finishOldest())
		}
		return err
	})
}

// startChunk enqueues a transfer that fits a chunk. An upload's chunk goes back to the cache by itself.
func (s *Stream) startChunk(c driver.Calls, t Transfer) (chunk, error) {
	d := s.device
	stage, err := d.BorrowPinned(len(t.Host))
	if err != nil {
		return chunk{}, err
	}
	if t.Upload {
		copy(HostBytes(stage), t.Host)
	}
	op := t.Through(stage.Addr)
	if err := c.Enqueue(s.handle, &op); err != nil {
		d.ReturnPinned(stage)
		return chunk{}, d.Check(err)
	}
	copied := NewFuture(nil)
	s.fence(c, func(err error) {
		if t.Upload {
			d.ReturnPinned(stage)
		}
		copied.Resolve(err)
	})
	return chunk{stage, t.Host, copied}, nil
}
