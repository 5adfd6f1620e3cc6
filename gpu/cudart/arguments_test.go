//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/gputest"
)

const structs = `#include <cuda_fp16.h>
struct P { float a; float2 v; double d; };
struct Base { short s; };
enum Mode { fast };
struct Mixed : Base { bool on; Mode mode; union { int i; float f; }; unsigned bits : 3; int grid[2][2]; Mixed* next; };
struct Ints { int a, b; };
struct Longs { long a, b; };
struct Filled { double d; float a; int pad; };
struct Open { int n, m; float d[1]; };
struct View { float* data; };
`

type (
	unpadded struct {
		A float32
		V [2]float32
		D float64
	}
	padded struct {
		A float32
		_ float32
		V [2]float32
		D float64
	}
	swapped struct {
		D float64
		V [2]float32
		A float32
	}
	mixed struct {
		S    int16
		On   bool
		Mode uint32
		F    float32
		Bits uint32
		Grid [4]int32
		Next uintptr
	}
	point struct{ X, Y, Z float32 }
	ints  struct{ A, B int32 }
	longs struct{ A, B int64 }
	gap   struct {
		D float64
		A float32
	}
	open struct {
		N, M int32
		D    [8]float32
	}
)

// bufferOf stands for a buffer in a table.
type bufferOf func(*testing.T, *gpu.Device) any

func buffer[T any](t *testing.T, d *gpu.Device) any { return gputest.Alloc(t, d, *new(T)) }

// argumentCases holds a parameter's type, an argument, and what the refusal says, or "" if there is none.
var argumentCases = []struct {
	param   string
	arg     any
	refusal string
}{
	{"float", float32(2), ""},
	{"float", int32(2), "argument 1 is of type int32, and the parameter in its code is float"},
	{"int", float32(2), "is of type float32"},
	{"double", float32(2), "the parameter in its code is double"},
	{"int", uint32(2), ""},
	{"size_t", int32(2), "is of type int32"},
	{"bool", uint8(1), ""},
	{"Mode", int32(0), ""},
	{"__half", float16.Fromfloat32(1), ""},
	{"__half2", uint32(0), ""},
	{"float2", complex64(1), ""},
	{"float2", float64(1), "float2 has the field x (float) at byte 0"},
	{"dim3", [3]int32{}, ""},
	{"P", padded{}, ""},
	{"P", [24]byte{}, ""},
	{"P", unpadded{}, "P has the field v.y (float) at byte 12, where cudart_test.unpadded has padding. In Go, the field V[0] (float32) is at byte 4"},
	{"P", swapped{}, "and cudart_test.swapped has the field D (float64) at byte 0"},
	{"Mixed", mixed{}, ""},
	{"View", bufferOf(buffer[float32]), ""},
	{"float*", uintptr(0), ""},
	{"float*", gpu.Null, ""},
	{"float*", float64(0), "is of type float64"},
	{"double", gpu.Null, "is gpu.Null"},
	{"double", bufferOf(buffer[float64]), "is a buffer of float64, and the parameter in its code is double"},
	{"int", bufferOf(buffer[int32]), "is a buffer of int32"},
	{"unsigned long long", bufferOf(buffer[float32]), ""},
	{"const float* __restrict__", bufferOf(buffer[float32]), ""},
	{"float*", bufferOf(buffer[float64]), "argument 1 is a buffer of float64, and the parameter in its code is float*"},
	{"float*", bufferOf(buffer[int32]), "is a buffer of int32"},
	{"int*", bufferOf(buffer[int64]), "is a buffer of int64"},
	{"int*", bufferOf(buffer[uint32]), ""},
	{"void*", bufferOf(buffer[byte]), ""},
	{"void*", bufferOf(buffer[point]), ""},
	{"float*", bufferOf(buffer[byte]), ""},
	{"unsigned char*", bufferOf(buffer[float32]), ""},
	{"float4*", bufferOf(buffer[float32]), ""},
	{"int4*", bufferOf(buffer[float32]), ""},
	{"uchar4*", bufferOf(buffer[uint32]), ""},
	{"float*", bufferOf(buffer[point]), ""},
	{"float3*", bufferOf(buffer[point]), ""},
	{"float4*", bufferOf(buffer[point]), "an element has 12 bytes, and float4 has 16"},
	{"__half*", bufferOf(buffer[float16.Float16]), ""},
	{"__half*", bufferOf(buffer[float32]), "is a buffer of float32"},
	{"float**", bufferOf(buffer[uintptr]), ""},
	{"Ints*", bufferOf(buffer[ints]), ""},
	{"Ints*", bufferOf(buffer[longs]), "Ints has the field a (int) at byte 0, and cudart_test.longs has the field A (int64)"},
	{"int2*", bufferOf(buffer[longs]), "has the field A (int64)"},
	{"Longs*", bufferOf(buffer[ints]), "has the field A (int32)"},
	{"Longs*", bufferOf(buffer[int32]), "If the kernel is meant to read it so, make the parameter a void*"},
	{"Filled", gap{}, ""},
	{"Open*", bufferOf(buffer[open]), ""},
	{"uint2*", bufferOf(buffer[uint64]), ""},
	{"unsigned", [2]float16.Float16{}, ""},
	{"unsigned*", bufferOf(buffer[float16.Float16]), ""},
	{"float4*", bufferOf(buffer[float16.Float16]), ""},
	{"float*", bufferOf(buffer[float16.Float16]), "is a buffer of float16.Float16"},
	{"__half*", bufferOf(buffer[uint32]), ""},
	{"bool*", bufferOf(buffer[bool]), ""},
	{"bool*", bufferOf(buffer[uint8]), ""},
	{"bool*", bufferOf(buffer[int32]), "is a buffer of int32"},
	{"float*", bufferOf(buffer[bool]), "is a buffer of bool"},
	{"P*", bufferOf(buffer[padded]), ""},
	{"P*", bufferOf(buffer[unpadded]), "the field V[0] (float32) is at byte 4"},
}

func (r rig) try(t *testing.T, k *gpu.Kernel, arg any) error {
	if alloc, ok := arg.(bufferOf); ok {
		arg = alloc(t, r.Device)
	}
	return r.stream.Launch(k, gputest.One, arg)
}

func TestArgumentsAreCheckedAgainstTheSource(t *testing.T) {
	text := structs + "__global__ void use(Ints* a, Longs* b, Open* c, int2* d) { a->a = b->a + c->n + d->x; }\n"
	for i, c := range argumentCases {
		text += fmt.Sprintf("extern \"C\" __global__ void k%d(%s) {}\n", i, c.param)
	}
	eachCompiler(t, func(t *testing.T, r rig) {
		for i, c := range argumentCases {
			for range 2 { // what is remembered must give the same answer
				if err := r.try(t, &gpu.Kernel{Name: fmt.Sprint("k", i), Source: text}, c.arg); c.refusal == "" {
					assert.NoError(t, err, "case %d, %s", i, c.param)
				} else {
					assert.ErrorContains(t, err, c.refusal, "case %d, %s", i, c.param)
				}
			}
		}
		k := &gpu.Kernel{Name: "k0", Source: text}
		require.ErrorContains(t, r.try(t, k, int32(2)), "is of type int32", "after a right one")
		require.ErrorContains(t, r.stream.Launch(k, gputest.One), "its code takes 1 arguments, and 0 were given")
	})
}

func TestAStructArrivesAsItsLayoutSays(t *testing.T) {
	k := source(structs + `__global__ void k(int* out, P p, const float* optional) { *out = 1000 * p.a + 100 * p.v.x + 10 * p.v.y + p.d + (optional != nullptr); }`)
	eachCompiler(t, func(t *testing.T, r rig) { r.expect(t, 1234, k, padded{A: 1, V: [2]float32{2, 3}, D: 4}, gpu.Null) })
}

func TestArgumentsAreCheckedAgainstAnImageAsFarAsItTells(t *testing.T) {
	nvcc, dir := gputest.Tool(t, cmp.Or(os.Getenv("NVCC"), "nvcc")), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "k.cu"), []byte(structs+`
		extern "C" __global__ void plain(float) {}
		namespace ns { __global__ void mangled(const float*) {} __global__ void byValue(P) {} }
		template <class T> __global__ void generic(T*) {}
		template __global__ void generic<double>(double*);`), 0o600))
	images := map[string][]byte{}
	for _, form := range []string{"ptx", "cubin", "fatbin"} {
		out, err := exec.CommandContext(t.Context(), nvcc, "-"+form, "-arch=sm_90", "-o", filepath.Join(dir, form), filepath.Join(dir, "k.cu")).CombinedOutput()
		require.NoError(t, err, "%s", out)
		images[form], err = os.ReadFile(filepath.Join(dir, form))
		require.NoError(t, err)
	}
	eachCompiler(t, func(t *testing.T, r rig) {
		for form, image := range images {
			if form == "fatbin" && !r.runsCode { // only a real driver can list its kernels
				continue
			}
			try := func(name string, arg any) error { return r.try(t, &gpu.Kernel{Name: name, Image: image}, arg) }
			assert.NoError(t, try("plain", float32(1)), form)
			assert.NoError(t, try("mangled", bufferOf(buffer[float32])), form)
			assert.NoError(t, try("byValue", unpadded{}), "%s has no layouts", form)
			assert.ErrorContains(t, try("ns::mangled", bufferOf(buffer[float64])), "the parameter in its code is float*", form)
			assert.ErrorContains(t, try("generic<double>", bufferOf(buffer[float32])), "the parameter in its code is double*", form)
			if form == "ptx" {
				assert.ErrorContains(t, try("plain", int32(1)), "is of type int32, and the parameter in its code is .f32")
			}
			if form == "ptx" || r.runsCode {
				assert.ErrorContains(t, try("byValue", point{}), "has 12 bytes, and the parameter in its code has 24", form)
			}
			if r.runsCode {
				assert.ErrorContains(t, try("absent", int32(0)), "no kernel of that name. It has ", form)
			}
		}
	})
}
