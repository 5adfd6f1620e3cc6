//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

func (c *context) NewStream(priority int) (driver.Stream, error) {
	var s driver.Stream
	err := c.call(cuStreamCreateWithPriority, uintptr(unsafe.Pointer(&s)), streamNonBlocking, uintptr(priority))
	return s, err
}

func (c *context) PriorityRange() (least, greatest int, err error) {
	var lo, hi int32
	err = c.call(cuCtxGetStreamPriorityRange, uintptr(unsafe.Pointer(&lo)), uintptr(unsafe.Pointer(&hi)))
	return int(lo), int(hi), err
}

func (c *context) NameStream(s driver.Stream, name string) {
	c.platform.nvtx.name("nvtxNameCuStreamA", uintptr(s), name)
}

func (c *context) OwnsStream(s driver.Stream) (bool, error) {
	var owner uintptr
	err := c.call(cuStreamGetCtx, uintptr(s), uintptr(unsafe.Pointer(&owner)))
	return owner == c.ctx, err
}

func (c *context) StreamState(s driver.Stream) (driver.StreamState, error) {
	// Querying a stream that is capturing would end its capture.
	var capturing int32
	if err := c.call(cuStreamIsCapturing, uintptr(s), uintptr(unsafe.Pointer(&capturing))); err != nil {
		return driver.StreamBusy, err
	}
	if capturing != 0 {
		return driver.StreamCapturing, nil
	}
	if idle, err := c.ready(cuStreamQuery, uintptr(s)); !idle {
		return driver.StreamBusy, err
	}
	return driver.StreamIdle, nil
}

func (c *context) SyncStream(s driver.Stream) error { return c.call(cuStreamSynchronize, uintptr(s)) }

func (c *context) DestroyStream(s driver.Stream) error { return c.call(cuStreamDestroy, uintptr(s)) }

func (c *context) Record(s driver.Stream, e driver.Event) error {
	return c.pass(cuEventRecord, uintptr(e), uintptr(s))
}

func (c *context) Wait(s driver.Stream, e driver.Event) error {
	return c.pass(cuStreamWaitEvent, uintptr(s), uintptr(e), 0)
}

func (c *context) LaunchGraph(s driver.Stream, g driver.Graph) error {
	if b := flagOf(g.DoneFlag); b != nil {
		b.stream = s
		b.set.Store(0)
	}
	return c.pass(cuGraphLaunch, g.Exec, uintptr(s))
}

var memsets = [...]symbol{1: cuMemsetD8Async, 2: cuMemsetD16Async, 4: cuMemsetD32Async}

func (c *context) Enqueue(s driver.Stream, op *driver.Op) error {
	dst, src, bytes := uintptr(op.Dst), uintptr(op.Src), uintptr(op.Bytes)
	switch op.Kind {
	case driver.OpLaunch:
		d := &op.Launch.Geometry
		if op.Is(driver.ProgrammaticLaunch | driver.Cooperative) { // it has at most one of them
			attribute := &launchAttribute{id: attributeProgrammatic, value: attributeValue{number: 1}}
			if op.Is(driver.Cooperative) {
				attribute.id = attributeCooperative
			}
			config := launchConfig{Geometry: *d, stream: uintptr(s), attributes: attribute, count: 1}
			return c.call(cuLaunchKernelEx, uintptr(unsafe.Pointer(&config)), uintptr(op.Func), uintptr(unsafe.Pointer(op.Launch.Table)), 0)
		}
		defer runtime.KeepAlive(op) // its parameters are on the heap
		return c.pass(cuLaunchKernel, uintptr(op.Func),
			uintptr(d.Grid[0]), uintptr(d.Grid[1]), uintptr(d.Grid[2]),
			uintptr(d.Block[0]), uintptr(d.Block[1]), uintptr(d.Block[2]),
			uintptr(d.SharedBytes), uintptr(s), uintptr(unsafe.Pointer(op.Launch.Table)), 0)
	case driver.OpCopy:
		return c.pass(cuMemcpyAsync, dst, src, bytes, uintptr(s))
	case driver.OpCopyPeer:
		// Unlike cuMemcpyAsync, this reaches pool memory that has not been shared with the other device.
		return c.pass(cuMemcpyPeerAsync, dst, op.Peers.Dst.(*context).ctx, src, op.Peers.Src.(*context).ctx, bytes, uintptr(s))
	case driver.OpFill:
		return c.pass(memsets[op.Width], dst, uintptr(op.Value), bytes/uintptr(op.Width), uintptr(s))
	case driver.OpPrefetch:
		if c.platform.pinsManaged { // the driver would refuse it, and the memory does not move
			return nil
		}
		return c.pass(cuMemPrefetchAsync, dst, bytes, uintptr(op.To), uintptr(s))
	default:
		return fmt.Errorf("cannot enqueue work of kind %d", op.Kind)
	}
}
