//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) {
	if gputest.InChild() == "auto" {
		if p, err := gpu.Open(gpu.Auto()); err != nil {
			fmt.Print(err)
		} else {
			fmt.Print(p.Devices()[0])
		}
		return
	}
	gputest.Main(m)
}

//go:embed testdata/fake.c
var fakeSource string

// buildFake returns the path of a fake driver.
func buildFake(t *testing.T, flags ...string) string {
	path := filepath.Join(t.TempDir(), "libcuda.so.1")
	cc := exec.CommandContext(t.Context(), gputest.Tool(t, "cc"), append(flags, "-shared", "-fPIC", "-o", path, "-xc", "-")...)
	cc.Stdin = strings.NewReader(fakeSource)
	out, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return path
}

// library calls the functions of a C library.
type library struct {
	t      *testing.T
	handle uintptr
}

func load(t *testing.T, path string) library {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW)
	require.NoError(t, err)
	return library{t, handle}
}

func (l library) address(name string) uintptr {
	fn, err := purego.Dlsym(l.handle, name)
	assert.NoError(l.t, err)
	return fn
}

//go:uintptrescapes
func (l library) call(name string, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(l.address(name), args...)
	return result
}

func TestEachBrokenDriverHasItsOwnError(t *testing.T) {
	damaged := filepath.Join(t.TempDir(), "libcuda.so.1")
	require.NoError(t, os.WriteFile(damaged, []byte("not a library"), 0o600))
	for _, c := range []struct {
		path, want string
		noGPU      bool
	}{
		{filepath.Join(t.TempDir(), "libcuda.so.1"), "is not installed", true},
		{buildFake(t, "-DINIT_ERROR=100"), "sees no device", true},
		{damaged, "is installed but does not load", false},
		{buildFake(t, "-DVERSION=11080"), "too old: it supports CUDA 11.8, and Braid needs 12.0", false},
		{buildFake(t, "-DVERSION_ERROR=34"), "link-time stub", false},
		{buildFake(t, `-DMISSING="cuGraphLaunch"`), "lacks the function cuGraphLaunch", false},
		{buildFake(t, "-DcuGetProcAddress_v2=hidden"), "lacks the function cuGetProcAddress_v2", false},
		{buildFake(t, "-DINIT_ERROR=803"), "does not start (check nvidia-smi): cuInit: FAKE_ERROR (803)", false},
	} {
		_, err := gpu.Open(cudart.NewAt(c.path))
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, c.noGPU, errors.Is(err, gpu.ErrNoGPU), c.want)
	}
}

func TestAMissingDriverIsRecognisedWhileGoroutinesChangeThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	backend := cudart.NewAt(filepath.Join(t.TempDir(), "libcuda.so.1"))
	var group errgroup.Group
	for range 16 {
		group.Go(func() error {
			for range 1000 {
				if _, err := gpu.Open(backend); !errors.Is(err, gpu.ErrNoGPU) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func TestNVIDIAsOwnStubIsRecognised(t *testing.T) {
	eachHeader(t, func(t *testing.T, h header) {
		_, err := gpu.Open(cudart.NewAt(filepath.Join(h.dir, "../lib/stubs/libcuda.so")))
		require.ErrorContains(t, err, "link-time stub")
	})
}

func TestAutoFallsBackOnlyWhereThereIsNoGPU(t *testing.T) {
	working, empty, old := buildFake(t), buildFake(t, "-DINIT_ERROR=100"), buildFake(t, "-DVERSION=11080")
	for _, c := range []struct{ driver, choice, want string }{
		{working, "", "device 0 (Fake GPU)"},
		{working, "sim", "device 0 (Simulated GPU)"},
		{empty, "", "device 0 (Simulated GPU)"},
		{empty, "cuda", "sees no device"},
		{old, "", "too old"},
	} {
		child := gputest.Child(t, "auto")
		child.Env = append(child.Env, "LD_LIBRARY_PATH="+filepath.Dir(c.driver), "BRAID_BACKEND="+c.choice)
		out, err := child.Output()
		require.NoError(t, err)
		assert.Contains(t, string(out), c.want)
	}
}

func TestADriverMayLackADeprecatedFunction(t *testing.T) {
	p := gputest.Open(t, cudart.NewAt(buildFake(t, `-DMISSING="cuCtxGetSharedMemConfig"`)))
	_, err := p.Devices()[0].SharedMemConfig()
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestFlagsThatDoNotTakeEffectAreAnError(t *testing.T) {
	path := buildFake(t)
	require.ErrorContains(t, gputest.Open(t, cudart.NewAt(path)).Devices()[0].SetFlags(gpu.FlagScheduleYield), "kept the flags 0x0")
	assert.Zero(t, load(t, path).call("fakeResets", 0))
}

func TestResetEndsOnlyItsOwnContext(t *testing.T) {
	path := buildFake(t)
	p, fake := gputest.Open(t, cudart.NewAt(path)), load(t, path)
	counts := func(name string) [2]uintptr { return [2]uintptr{fake.call(name, 0), fake.call(name, 1)} }
	d := p.Devices()[1]
	x, err := gpu.Alloc[byte](d, 1)
	require.NoError(t, err)
	require.ErrorContains(t, d.Reset(), "are live")
	assert.Equal(t, [2]uintptr{0, 0}, counts("fakeResets"))

	require.NoError(t, errors.Join(x.Free(), d.Reset()))
	assert.Equal(t, [2]uintptr{0, 1}, counts("fakeResets"))
	assert.Equal(t, [2]uintptr{1, 0}, counts("fakeRetains"))
	gputest.Stream(t, d)
	assert.Equal(t, [2]uintptr{1, 1}, counts("fakeRetains"))
	require.NoError(t, p.Close())
	assert.Equal(t, [2]uintptr{0, 0}, counts("fakeRetains"))
}

func TestACopyBetweenDevicesSharesThePoolsOnceAndNamesBothContexts(t *testing.T) {
	path := buildFake(t)
	d, fake := gputest.Open(t, cudart.NewAt(path)).Devices(), load(t, path)
	x, err1 := gpu.Alloc[byte](d[0], 1)
	y, err2 := gpu.Alloc[byte](d[1], 1)
	s := gputest.Stream(t, d[1])
	require.NoError(t, errors.Join(err1, err2, gpu.Copy(s, y, x), gpu.Copy(s, x, y)))
	assert.EqualValues(t, 2, fake.call("fakePeerCopies"))
	assert.EqualValues(t, 2, fake.call("fakePoolShares"))
}

func TestCallsPassEveryArgumentOnAnAlignedStack(t *testing.T) {
	digits := load(t, buildFake(t)).address("fakeDigits")
	for i := range 14 {
		args := make([]uintptr, 14)
		args[i] = 3
		assert.Equal(t, 3<<(2*(13-i)), cudart.Jump(digits, args...))
	}
}

func TestNVRTCMakesACubinWhereItCan(t *testing.T) {
	for arch, want := range map[int]string{75: "sm_75", 90: "sm_90a", 120: "compute_90", 86: "compute_75"} {
		target, err := cudart.NVRTCTarget(arch, 75, 90)
		require.NoError(t, err)
		assert.Equal(t, want, target)
	}
	_, err := cudart.NVRTCTarget(60, 75, 90)
	require.ErrorContains(t, err, "no longer compiles for sm_60")
}
