package gpu_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/gputest"
)

func allocError[T any](d *gpu.Device, n int) error {
	_, err := gpu.Alloc[T](d, n)
	return err
}

func TestBadAllocations(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		for _, err := range []error{
			allocError[*int](d, 1), allocError[string](d, 1), allocError[[]byte](d, 1), allocError[any](d, 1),
			allocError[unsafe.Pointer](d, 1), allocError[struct{ A [2]struct{ F func() } }](d, 1),
		} {
			require.ErrorContains(t, err, "has pointers in it")
		}
		require.ErrorContains(t, allocError[struct{}](d, 1), "size zero")
		require.ErrorContains(t, allocError[byte](d, -1), "-1 elements")
		require.ErrorIs(t, allocError[float64](d, math.MaxInt), gpu.ErrOutOfMemory)

		defer runtime.KeepAlive(gputest.Zeros(t, d, 1)) // so that not all is free
		_, total, err := d.MemInfo()
		require.NoError(t, err)
		require.ErrorIs(t, allocError[byte](d, int(total)), gpu.ErrOutOfMemory)
		require.ErrorIs(t, allocError[byte](d, 1<<50), gpu.ErrOutOfMemory)
		assert.Equal(t, []int{1, 2}, gputest.Read(t, gputest.Alloc(t, d, 1, 2)), "the device survives")
	})
}

// The driver's pool grows as far as it can for an allocation that then fails, and does not shrink by itself.
func TestAFailedAllocationLeavesTheMemoryToOthers(t *testing.T) {
	d, other := gputest.CUDA(t).Devices()[0], gputest.CUDA(t).Devices()[0]
	defer runtime.KeepAlive(gputest.Zeros(t, d, 1))
	before, total, err := other.MemInfo()
	require.NoError(t, err)
	require.ErrorIs(t, allocError[byte](d, int(before+total)/2), gpu.ErrOutOfMemory)
	gputest.Eventually(t, "another pool sees the memory as free", func() bool {
		free, _, err := other.MemInfo()
		require.NoError(t, err)
		return free > before/2
	})
}

func TestViews(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		x := gputest.Alloc[int16](t, d, 0, 1, 2, 3, 4, 5)
		view := x.Slice(1, 5).Slice(1, 3)
		assert.Equal(t, []int16{2, 3}, gputest.Read(t, view))
		assert.Equal(t, x.Ptr()+4, view.Ptr())
		assert.Same(t, d, view.Device())
		assert.Zero(t, x.Slice(6, 6).Len())
		assert.PanicsWithValue(t, "gpu: Slice(1, 3) is out of range for a buffer of 2 elements", func() { view.Slice(1, 3) })
		assert.Panics(t, func() { x.Data() })
		require.ErrorContains(t, x.Slice(0, 6).Free(), "view")

		require.NoError(t, errors.Join(x.Free(), x.Free()))
		require.ErrorIs(t, gpu.Fill(gputest.Stream(t, d), view, 1), gpu.ErrClosed)
	})
}

func TestMemInfoFollowsAllocations(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		size := 256 << 20 // a real device reports in large steps
		if d.Simulated() {
			size = 1 << 20
		}
		slack := float64(size / 4)
		free := func() float64 {
			free, _, err := d.MemInfo()
			require.NoError(t, err)
			return float64(free)
		}
		before := free()
		x, err := gpu.Alloc[byte](d, size)
		require.NoError(t, err)
		assert.InDelta(t, before-float64(size), free(), slack)
		require.NoError(t, x.Free())
		assert.InDelta(t, before, free(), slack)

		require.NoError(t, allocError[byte](d, size))
		gputest.Eventually(t, "the unreachable buffer is freed", func() bool {
			runtime.GC()
			return free() > before-slack
		})
	})
}

func TestGarbageIsReclaimedBeforeAnAllocationFails(t *testing.T) {
	p, _ := gputest.Sim(t, sim.Memory(1<<20))
	d := p.Devices()[0]
	for i := range 10 {
		require.NoError(t, allocError[byte](d, 1<<20))
		pinned, err := gpu.AllocHost[byte](d, 1<<20-i<<16) // of a size that the cache does not hold
		require.NoError(t, errors.Join(err, pinned.Free()))
	}
}

func TestMemoryOutlivesItsViewsAndItsData(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		view := gputest.Alloc[uint32](t, d, 1, 2).Slice(1, 2)
		pinned, err := gpu.AllocHost[uint32](d, 1)
		require.NoError(t, err)
		data := pinned.Data()
		data[0] = 3
		for range 5 {
			runtime.GC()
			_, _, err := d.MemInfo()
			require.NoError(t, err)
			other, err := gpu.AllocHost[uint32](d, 1)
			require.NoError(t, err)
			other.Data()[0] = 0
			gputest.Zeros(t, d, 2)
		}
		assert.Equal(t, []uint32{2}, gputest.Read(t, view))
		assert.Equal(t, []uint32{3}, data)
	})
}

func TestAFreedBufferOutlivesTheStreamsThatReadIt(t *testing.T) {
	for name, closeSlow := range map[string]bool{"open": false, "closed": true} {
		t.Run(name, func(t *testing.T) {
			gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
				const n = 1 << 10
				want := slices.Repeat([]uint32{7}, n)
				gate, slow, fast := gputest.NewGate(t, d), gputest.Stream(t, d), gputest.Stream(t, d)
				x, late, early := gputest.Alloc(t, d, want...), gputest.Zeros(t, d, n), gputest.Zeros(t, d, n)
				require.NoError(t, errors.Join(slow.Launch(gate.Launch()), gpu.Copy(slow, late, x), gpu.Copy(fast, early, x)))
				if closeSlow {
					require.NoError(t, slow.Close())
				}
				require.NoError(t, errors.Join(x.Free(), fast.Synchronize(t.Context())))
				reuse, err := gpu.Alloc[uint32](d, n)
				require.NoError(t, errors.Join(err, gpu.Fill(fast, reuse, 0), fast.Synchronize(t.Context())))
				assert.False(t, gate.Left(), "neither Free nor Alloc waits for the device")

				gate.Open()
				require.NoError(t, d.Synchronize(t.Context()))
				assert.Equal(t, want, gputest.Read(t, early))
				assert.Equal(t, want, gputest.Read(t, late))
			})
		})
	}
}

func TestAKernelWritesThroughAMappedPointer(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		pinned, err := gpu.AllocHost[uint32](d, 3)
		require.NoError(t, err)
		clear(pinned.Data())
		ptr, err := d.MappedPtr(pinned.Slice(1, 2))
		require.NoError(t, err)
		s := gputest.Stream(t, d)
		require.NoError(t, errors.Join(s.Launch(gputest.Poke, gputest.One, ptr, uint32(42)), s.Synchronize(t.Context())))
		assert.Equal(t, []uint32{0, 42, 0}, pinned.Data())

		for _, notPinned := range []gpu.Access{gpu.Mem([]byte{1}), gputest.Zeros(t, d, 1), nil} {
			_, err := d.MappedPtr(notPinned)
			require.ErrorContains(t, err, "not a buffer from AllocHost")
		}
		require.NoError(t, pinned.Free())
		_, err = d.MappedPtr(pinned)
		require.ErrorIs(t, err, gpu.ErrClosed)
		assert.Panics(t, func() { pinned.Data() })
	})
}

func TestPrefetchedMemoryReportsItsLocation(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		x, err := gpu.AllocManaged[uint32](p.Devices()[0], 1<<18)
		require.NoError(t, err)
		x.Data()[9] = 9
		location := func() int {
			d, err := x.Location()
			require.NoError(t, err)
			return d.ID()
		}
		assert.Equal(t, -1, location())
		for _, d := range p.Devices() {
			s, err := d.PrefetchStream()
			require.NoError(t, errors.Join(err, d.Prefetch(x), s.Synchronize(t.Context())))
			assert.Equal(t, d.ID(), location())
			require.NoError(t, errors.Join(s.Launch(gputest.Add, gputest.One, int32(10), uint32(1), x), s.Prefetch(x, nil), s.Synchronize(t.Context())))
			assert.Equal(t, -1, location())
			require.ErrorContains(t, d.Prefetch(gputest.Zeros(t, d, 1)), "AllocManaged")
			require.ErrorContains(t, s.Close(), "lent")
		}
		assert.EqualValues(t, 9+p.NumDevices(), x.Data()[9])
	}, sim.Devices(2))
}

func TestHasAddress(t *testing.T) {
	gputest.Each(t, func(t *testing.T, p *gpu.Platform) {
		home := p.Devices()[0]
		managed, err1 := gpu.AllocManaged[byte](home, 64)
		pinned, err2 := gpu.AllocHost[byte](home, 64)
		require.NoError(t, errors.Join(err1, err2))
		x, heap := gputest.Zeros(t, home, 100), new([64]byte)
		for ptr, want := range map[uintptr]bool{
			x.Ptr(): true, x.Ptr() + 399: true, managed.Ptr(): true, pinned.Ptr(): false, 0: false, uintptr(unsafe.Pointer(heap)): false,
		} {
			for _, d := range p.Devices() {
				has, err := d.HasAddress(ptr)
				require.NoError(t, err)
				assert.Equal(t, want && d == home, has, "%#x on %v", ptr, d)
			}
		}
		require.NoError(t, errors.Join(x.Free(), managed.Free(), pinned.Free()))
	}, sim.Devices(2))
}

func TestAWrappedBufferIsCheckedAndNotOwned(t *testing.T) {
	gputest.EachDevice(t, func(t *testing.T, d *gpu.Device) {
		owner := gputest.Alloc[uint32](t, d, 1, 2, 3, 4)
		wrapped, err := gpu.WrapBuffer[uint32](d, owner.Ptr()+4, 2)
		require.NoError(t, err)
		s := gputest.Stream(t, d)
		require.NoError(t, errors.Join(gpu.Fill(s, wrapped, 0), s.Synchronize(t.Context()), wrapped.Free()))
		assert.Equal(t, []uint32{1, 0, 0, 4}, gputest.Read(t, owner))

		_, err = gpu.WrapBuffer[uint32](d, owner.Ptr(), 1<<30)
		require.ErrorContains(t, err, "past the end")
		_, err = gpu.WrapBuffer[uint32](d, owner.Ptr()+1, 1)
		require.ErrorContains(t, err, "not aligned")
		_, err = gpu.WrapBuffer[uint32](d, 4096, 1)
		require.ErrorContains(t, err, "not in memory that CUDA allocated")
		require.NoError(t, owner.Free())
	})
}
