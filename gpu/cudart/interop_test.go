//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

//go:embed testdata/foreign.cu
var foreignSource []byte

// foreign is the library of foreign.cu, and a device to call it on.
type foreign struct {
	library
	platform *gpu.Platform
	device   *gpu.Device
}

// status calls a function that returns a cudaError_t. The device is current.
func (f foreign) status(name string, args ...uintptr) error {
	if code := f.call(name, args...); code != 0 {
		return fmt.Errorf("%s: CUDA error %d", name, code)
	}
	return nil
}

// get calls a function with the device current.
func (f foreign) get(name string, args ...uintptr) (result uintptr) {
	require.NoError(f.t, f.device.Do(func() error {
		result = f.call(name, args...)
		return nil
	}))
	return result
}

func (f foreign) do(name string, args ...uintptr) { require.Zero(f.t, f.get(name, args...), name) }

func TestLivingWithTheCUDARuntime(t *testing.T) {
	gputest.CUDA(t)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "foreign.cu"), foreignSource, 0o600))
	nvcc := exec.CommandContext(t.Context(), gputest.Tool(t, "nvcc"), "-shared", "-Xcompiler=-fPIC", "-arch=native", "-o", "foreign.so", "foreign.cu")
	nvcc.Dir = dir
	out, err := nvcc.CombinedOutput()
	require.NoError(t, err, "%s", out)

	for name, test := range map[string]func(*testing.T, foreign){
		"our handles work there": ourHandlesWorkThere, "its handles work here": itsHandlesWorkHere, "its capture survives us": itsCaptureSurvives,
	} {
		t.Run(name, func(t *testing.T) {
			p := gputest.CUDA(t)
			f := foreign{load(t, filepath.Join(dir, "foreign.so")), p, p.Devices()[0]}
			f.do("launch", 0, f.get("allocateZeros", 4), 1, 0, 0) // the first launch loads the kernel, which would wait for a gate
			test(t, f)
		})
	}
}

func ourHandlesWorkThere(t *testing.T, f foreign) {
	s, err := sched.New(f.platform)
	require.NoError(t, err)
	x, got := gputest.Zeros(t, f.device, 2), make([]uint32, 2)
	add := func() *graph.Task { return graph.Launch(gputest.Add, gputest.One, int32(2), uint32(1), x) }
	g := graph.New().Add(graph.Upload(x, []uint32{1, 2}), add(), graph.GPU("theirs", func(_ context.Context, on *gpu.Stream) error {
		assert.EqualValues(t, on.Device().ID(), f.call("currentDevice"))
		return f.status("launch", on.Handle(), x.Ptr(), 2, 10, 0)
	}).Uses(x), add(), graph.Download(got, x))
	for range 20 {
		require.NoError(t, s.Run(t.Context(), g))
		require.Equal(t, []uint32{21, 31}, got)
	}

	clear(got)
	require.NoError(t, f.device.Do(func() error {
		assert.Zero(t, f.call("readBack", uintptr(unsafe.Pointer(&got[0])), x.Ptr(), 8))
		return nil
	}))
	assert.Equal(t, []uint32{21, 31}, got)

	for timing, opts := range [][]event.Option{{event.BlockingSync()}, {event.Timing()}} {
		e, err := event.Record(gputest.Stream(t, f.device), opts...)
		require.NoError(t, err)
		f.do("synchronize", e.Handle())
		assert.EqualValues(t, timing, f.get("canTime", e.Handle()))
		require.NoError(t, e.Close())
	}
}

func itsHandlesWorkHere(t *testing.T, f foreign) {
	d := f.device
	memory, theirStream, theirEvent := f.get("allocateZeros", 4), f.get("newStream"), f.get("newEvent")
	x, err1 := gpu.WrapBuffer[uint32](d, memory, 1)
	stream, err2 := d.WrapStream(theirStream)
	done, err3 := event.Wrap(d, theirEvent)
	has, err4 := d.HasAddress(memory)
	require.NoError(t, errors.Join(err1, err2, err3, err4))
	assert.True(t, has)

	// We write 5, they wait for our event and multiply by 3, and we wait for theirs and add 1.
	gate, ours := gputest.NewGate(t, d), gputest.Stream(t, d)
	require.NoError(t, errors.Join(ours.Launch(gate.Launch()), gpu.Fill(ours, x, 5)))
	written, err := event.Record(ours)
	require.NoError(t, err)
	f.do("streamWait", theirStream, written.Handle())
	f.do("launch", theirStream, memory, 1, 3, 0)
	f.do("record", theirEvent, theirStream)
	future := done.Future()
	require.NoError(t, errors.Join(written.Close(), done.StreamWait(ours), ours.Launch(gputest.Add, gputest.One, int32(1), uint32(1), x)))
	gputest.Pending(t, future)
	gate.Open()
	require.NoError(t, errors.Join(gputest.Await(t, future), ours.Synchronize(t.Context())))
	got := []uint32{0}
	require.NoError(t, gpu.Download(stream, got, x))
	assert.Equal(t, []uint32{16}, got)

	require.NoError(t, errors.Join(x.Free(), stream.Close(), done.Close()))
	f.do("release", memory, theirStream, theirEvent) // they were still its own
}

func itsCaptureSurvives(t *testing.T, f foreign) {
	d := f.device
	s, err := sched.New(f.platform)
	require.NoError(t, err)
	capturing, x, freed := gputest.Stream(t, d), gputest.Zeros(t, d, 1), gputest.Zeros(t, d, 1)
	require.NoError(t, gpu.Fill(capturing, freed, 0))

	// A capture in the global mode belongs to its thread, and makes CUDA refuse much on all others.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f.do("beginCapture", capturing.Handle())
	f.do("launch", capturing.Handle(), x.Ptr(), 1, 0, 0)
	busy := make(chan error)
	go func() {
		y, err := gpu.AllocHost[uint32](d, 1<<20)
		g := graph.New().Then(graph.Launch(gputest.Add, gputest.One, int32(1), uint32(1), x)).Then(graph.Download([]uint32{0}, x))
		for range 20 {
			err = errors.Join(err, s.Run(t.Context(), g))
			runtime.GC()
		}
		busy <- errors.Join(err, y.Free(), freed.Free(), d.Synchronize(t.Context()))
	}()
	assert.NoError(t, gputest.Receive(t, busy))
	assert.NoError(t, d.Synchronize(t.Context()))
	assert.ErrorContains(t, capturing.Close(), "capturing")
	assert.EqualValues(t, 1, int(f.get("endCapture", capturing.Handle())))
	assert.Equal(t, []uint32{20}, gputest.Read(t, x))
}

func TestAThreadsOwnContextStaysCurrent(t *testing.T) {
	p := gputest.CUDA(t)
	cuda := load(t, "libcuda.so.1")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own, current uintptr
	require.Zero(t, int32(cuda.call("cuCtxCreate_v2", uintptr(unsafe.Pointer(&own)), 0, 0)))
	defer cuda.call("cuCtxDestroy_v2", own)

	s, err := sched.New(p)
	require.NoError(t, err)
	x := gputest.Zeros(t, p.Devices()[0], 1)
	g := graph.New().Then(graph.Launch(gputest.Add, gputest.One, int32(1), uint32(1), x))
	for range 10 {
		require.NoError(t, s.Run(t.Context(), g))
	}
	assert.Equal(t, []uint32{10}, gputest.Read(t, x))
	require.NoError(t, p.Close())
	cuda.call("cuCtxGetCurrent", uintptr(unsafe.Pointer(&current)))
	assert.Equal(t, own, current)
}
