//go:build linux && (amd64 || arm64) && !nocuda

package cudart

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/braid/braid/internal/driver"
)

func (c *context) NewGraph(nodes []driver.GraphNode) (driver.Graph, error) {
	var graph uintptr
	if err := c.call(cuGraphCreate, uintptr(unsafe.Pointer(&graph)), 0); err != nil {
		return 0, err
	}
	exec, err := c.instantiate(graph, nodes)
	// The executable does not need the graph that it came from.
	if err := errors.Join(err, c.call(cuGraphDestroy, graph)); err != nil {
		if exec != 0 {
			err = errors.Join(err, c.DestroyGraph(exec))
		}
		return 0, err
	}
	return exec, nil
}

func (c *context) instantiate(graph uintptr, nodes []driver.GraphNode) (driver.Graph, error) {
	handles := make([]uintptr, len(nodes))
	var after []uintptr
	for i, n := range nodes {
		after = after[:0]
		for _, a := range n.After {
			after = append(after, handles[a])
		}
		if err := c.addNode(&handles[i], graph, after, n); err != nil {
			return 0, err
		}
	}
	var exec driver.Graph
	err := c.call(cuGraphInstantiateWithFlags, uintptr(unsafe.Pointer(&exec)), graph, 0)
	return exec, err
}

func (c *context) addNode(node *uintptr, graph uintptr, after []uintptr, n driver.GraphNode) error {
	// Every cuGraphAdd function starts with the same four parameters, and ignores those that it lacks.
	add := func(s symbol, params unsafe.Pointer, last uintptr) error {
		var deps *uintptr
		if len(after) > 0 {
			deps = &after[0]
		}
		return c.call(s, uintptr(unsafe.Pointer(node)), graph, uintptr(unsafe.Pointer(deps)), uintptr(len(after)), uintptr(params), last)
	}
	op := n.Op
	switch {
	case n.Record != 0:
		return add(cuGraphAddEventRecordNode, hostPointer(driver.Ptr(n.Record)), 0)
	case op == nil:
		return add(cuGraphAddEmptyNode, nil, 0)
	case op.Kind == driver.OpLaunch:
		return add(cuGraphAddKernelNode, unsafe.Pointer(kernelParams(op)), 0)
	case op.Kind == driver.OpCopy:
		return add(cuGraphAddMemcpyNode, unsafe.Pointer(&copyNodeParams{
			src:   copyEnd{memoryType: memoryTypeUnified, device: uintptr(op.Src)},
			dst:   copyEnd{memoryType: memoryTypeUnified, device: uintptr(op.Dst)},
			width: uintptr(op.Bytes), height: 1, depth: 1,
		}), c.ctx)
	case op.Kind == driver.OpFill:
		return add(cuGraphAddMemsetNode, unsafe.Pointer(&memsetNodeParams{
			dst: uintptr(op.Dst), value: op.Value, elementSize: uint32(op.Width),
			width: uintptr(op.Bytes / int(op.Width)), height: 1,
		}), c.ctx)
	default:
		return fmt.Errorf("work of kind %d cannot be part of a CUDA Graph", op.Kind)
	}
}

func kernelParams(op *driver.Op) *kernelNodeParams {
	d := &op.Launch.Dims
	p := &kernelNodeParams{fn: uintptr(op.Func), shared: uint32(d.SharedBytes), params: unsafe.SliceData(op.Launch.Params)}
	for i := range 3 {
		p.grid[i], p.block[i] = uint32(d.Grid[i]), uint32(d.Block[i])
	}
	return p
}

func (c *context) DestroyGraph(g driver.Graph) error { return c.call(cuGraphExecDestroy, uintptr(g)) }
