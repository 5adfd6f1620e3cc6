package gputest

import (
	_ "embed"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
)

// PTX holds the kernels below.
//
//go:embed kernels.ptx
var PTX []byte

// Source is what PTX was compiled from.
//
//go:embed kernels.cu
var Source string

// The kernels that Open preloads.
var (
	// Mix folds x and a salt into y, so that any change in the order of launches changes y.
	Mix = &gpu.Kernel{Name: "mix", Image: PTX, Sim: MixOnHost}
	// Add adds v to y atomically.
	Add = &gpu.Kernel{Name: "add", Image: PTX, Sim: func(n int32, v uint32, y []uint32) {
		for i := range n {
			atomic.AddUint32(&y[i], v)
		}
	}}
	// Spin takes the given time.
	Spin = &gpu.Kernel{Name: "spin", Image: PTX, Sim: time.Sleep}
	// Poke writes v to an address. With address zero it faults.
	Poke = &gpu.Kernel{Name: "poke", Image: PTX, Sim: func(address uintptr, v uint32) {
		**(**uint32)(unsafe.Pointer(&address)) = v
	}}

	gate = &gpu.Kernel{Name: "gate", Image: PTX, Sim: func(words []uint32, limit time.Duration) {
		atomic.StoreUint32(&words[entered], 1)
		for start := time.Now(); atomic.LoadUint32(&words[open]) == 0 && time.Since(start) < limit; {
			time.Sleep(100 * time.Microsecond)
		}
		atomic.StoreUint32(&words[left], 1)
	}}
)

// Insist is a device assert. Open does not preload it.
var Insist = &gpu.Kernel{Name: "insist", Image: PTX, Sim: func(holds bool) {
	if !holds {
		panic("an assertion failed")
	}
}}

// Trip takes a word and the address zero, and faults if the word is set. Open does not preload it.
var Trip = &gpu.Kernel{Name: "trip", Image: PTX, Sim: func(how []uint32, _ uintptr) {
	if how[0] != 0 {
		panic("it tripped")
	}
}}

// One is the geometry of a single thread.
var One = gpu.Dims{Grid: [3]int{1}, Block: [3]int{1}}

// MixOnHost is what Mix computes.
func MixOnHost(n int32, salt uint32, x, y []uint32) {
	for i := range n {
		y[i] = y[i]*31 + x[i]*7 + salt
	}
}

const (
	open = iota
	entered
	left
)

// Gate is a kernel that runs until the test opens it, or ends. It lets a test hold work back without timing.
type Gate struct {
	words *gpu.Buffer[uint32]
	data  []uint32
}

// NewGate returns a gate that is shut. It must be made before any gate runs, since it pins memory.
func NewGate(t testing.TB, d *gpu.Device) *Gate {
	t.Helper()
	words, err := gpu.AllocHost[uint32](d, 3)
	require.NoError(t, err)
	g := &Gate{words, words.Data()}
	clear(g.data)
	t.Cleanup(func() {
		if err := d.Err(); err == nil || d.Simulated() && !isClosed(err) {
			g.Open()
		}
	})
	return g
}

// Launch returns the arguments for graph.Launch or Stream.Launch.
func (g *Gate) Launch() (*gpu.Kernel, gpu.Dims, any, any) {
	return gate, One, g.Use(), 2 * Patience
}

// Use returns what a closure that launches the gate must declare.
func (g *Gate) Use() gpu.Access { return gpu.Atomic(g.words) }

// Open lets the kernel end.
func (g *Gate) Open() { atomic.StoreUint32(&g.data[open], 1) }

// Shut makes the gate ready for another launch, once the last has ended.
func (g *Gate) Shut() {
	for i := range g.data {
		atomic.StoreUint32(&g.data[i], 0)
	}
}

// Left reports whether the kernel has ended.
func (g *Gate) Left() bool { return atomic.LoadUint32(&g.data[left]) != 0 }

// AwaitEntry waits until the kernel runs.
func (g *Gate) AwaitEntry(t testing.TB) {
	t.Helper()
	Eventually(t, "the gate kernel starts", func() bool { return atomic.LoadUint32(&g.data[entered]) != 0 })
}
