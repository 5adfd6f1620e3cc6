//go:build linux && (amd64 || arm64) && !nocuda

package cudart_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/internal/gputest"
)

// rig is a device with a real NVRTC. Unless it runs code, its driver is a fake.
type rig struct {
	*gpu.Device
	stream   *gpu.Stream
	runsCode bool
}

// eachCompiler runs fn with the NVRTC of each toolkit in BRAID_CUDA_INCLUDES, and on CUDA if there is a GPU.
func eachCompiler(t *testing.T, fn func(*testing.T, rig)) {
	t.Run("fake", func(t *testing.T) {
		eachHeader(t, func(t *testing.T, h header) {
			t.Setenv("CUDA_HOME", filepath.Dir(h.dir))
			d := gputest.Open(t, cudart.NewAt(buildFake(t, "-DVERSION=13000", `-DMISSING="cuFuncGetParamInfo"`))).Devices()[0]
			fn(t, rig{d, gputest.Stream(t, d), false})
		})
	})
	t.Run("cuda", func(t *testing.T) {
		d := gputest.CUDA(t).Devices()[0]
		fn(t, rig{d, gputest.Stream(t, d), true})
	})
}

// expect launches one thread of a kernel that takes an int*, and more arguments. Where code runs, it must write want there.
func (r rig) expect(t *testing.T, want int32, k *gpu.Kernel, args ...any) {
	t.Helper()
	out, got := gputest.Alloc(t, r.Device, int32(-1)), []int32{0}
	require.NoError(t, r.stream.Launch(k, gputest.One, append([]any{out}, args...)...))
	if r.runsCode {
		require.NoError(t, gpu.Download(r.stream, got, out))
		assert.Equal(t, want, got[0])
	}
}

func source(text string) *gpu.Kernel { return &gpu.Kernel{Name: "k", Source: text} }

func files(namesAndTexts ...string) fstest.MapFS {
	all := fstest.MapFS{}
	for i := 0; i < len(namesAndTexts); i += 2 {
		all[namesAndTexts[i]] = &fstest.MapFile{Data: []byte(namesAndTexts[i+1])}
	}
	return all
}

const (
	withHostCode = `#include <cstdio>
#include <iostream>
#include <vector>
#include <cuda_runtime.h>
#define CHECK(call) do { if ((call) != cudaSuccess) { printf("}"); exit(1); } } while (0)
constexpr int twice(int x) { return 2 * x; }
static int calls = 0;
int table[] = {1'000, 2};
const int half = 21;
struct Pair {
	int a, b;
public:
	Pair(const std::vector<int>& v) : a{v[0]}, b{v[1]} {}
	__host__ __device__ Pair(int a, int b) : a(a), b(b) {}
	void print() const { std::cout << a << '}'; }
};
namespace app {
void report(const std::vector<float>&);
template <class T>
static T
checked(T value) { /* } */ return value; }
}
__global__ void k(int* out) { *out = Pair(twice(half), 0).a; }
extern "C" void launch(int* out) {
#ifdef NEVER
	calls++;
#endif
	k<<<1, 1>>>(out);
	CHECK(cudaGetLastError());
}
int main() { return 0; }`

	withTemplates = `namespace a { __global__ void one(int* out) { *out = 1; } __global__ void both(int* out) { *out = 2; } }
namespace b { __global__ void both(int* out) { *out = 3; } }
static __global__ void local(int* out) { *out = 4; }
template <class T, int N> __global__ void sized(int* out) { *out = N * sizeof(T); }
template __global__ void sized<double, 3>(int*);
namespace b { template <class T> __global__ void twin(int* out) { *out = 7; } template __global__ void twin<int>(int*); }
template <class T> __global__ void twin(int* out) { *out = 8; }
__global__ void overloaded(int* out) { *out = 5; }
__global__ void overloaded(int* out, float) { *out = 6; }`
)

func TestSourcesLoadAsTheyWereWritten(t *testing.T) {
	cases := map[string]*gpu.Kernel{
		"C headers": source(`#include <assert.h>
			#include <float.h>
			#include <inttypes.h>
			#include <limits.h>
			#include <math.h>
			#include <stdbool.h>
			#include <stddef.h>
			#include <stdint.h>
			#include <stdio.h>
			#include <stdlib.h>
			#include <string.h>
			#include <cuda.h>
			#include <cuda_runtime.h>
			#include <device_launch_parameters.h>
			#if UINTPTR_MAX != UINT64_MAX || PTRDIFF_MAX != INTMAX_MAX
			#error
			#endif
			static_assert(CHAR_MIN == (char(255) < 0 ? -128 : 0), "");
			struct S { char c; uint64_t v; };
			__global__ void k(int32_t* out) {
				bool right = offsetof(S, v) == 8 && INT_MAX + 1U == 1U << 31 && UINT64_MAX + 1 == 0 && 1 + FLT_EPSILON > 1 &&
					isinf(FLT_MAX * *out * 2) && isnan(NAN) && INFINITY > DBL_MAX && fabs(sin(M_PI)) < 1e-15;
				assert(out != NULL);
				*out = right ? 42 : 0;
			}`),
		"C++ headers": source(`#include <algorithm>
			#include <array>
			#include <cmath>
			#include <cstdint>
			#include <limits>
			#include <type_traits>
			#include <utility>
			static_assert(std::is_same<std::int8_t, signed char>::value && std::numeric_limits<short>::max() == 32767, "");
			__global__ void k(int* out) {
				std::array<std::size_t, 2> v{{6, 7}};
				*out = std::max(std::make_pair(1, 2).second, int(std::sqrt(36.f) * v[1]));
			}`),
		"headers of both kinds": source(`#include <stdint.h>
			#include <float.h>
			#include <limits.h>
			#include <cooperative_groups.h>
			#include <cuda/std/limits>
			#include <cuda_bf16.h>
			#include <math.h>
			#include <mma.h>
			__global__ void k(int32_t* out) { *out = int(__bfloat162float(__float2bfloat16(42))); }`),
		"bare names":          source(`__global__ void k(int* out) { uint a = INT_MAX / 2147483647; int64_t b = 13 * M_PI; *out = a + b + (FLT_MAX > 0); }`),
		"its own stdint":      source("typedef unsigned long uint64_t;\n#define M_PI 42\n__global__ void k(int* out) { *out = uint64_t(M_PI); }"),
		"a byte-order mark":   source("\ufeff#define N 42\r\n__global__ void k(int* out) { *out = N; }\r\n"),
		"host code":           source(withHostCode),
		"host code with CRLF": source(strings.ReplaceAll(withHostCode, "\n", "\r\n")),
		"host code beside device code": source(`#define SPECIALISE(T, n) template <> struct Of<T> { static const int value = n; };
			template <class T> struct Of { static const int value = 1; };
			SPECIALISE(float, 2)
			void onHost() {}
			struct S { int a, b; void print() const {} };
			static_assert(Of<float>::value == 2 && sizeof(S) == 8, "");
			__global__ void k(int* out) { *out = 42; }`),
		"many host functions":   source(manyHostFunctions() + "__global__ void k(int* out) { *out = 42; }"),
		"Hopper's instructions": source(`__global__ void k(int* out) { if (*out == 7) asm volatile("wgmma.fence.sync.aligned;"); *out = 42; }`),
		"programmatic launch": {Name: "k", Programmatic: true, Source: `__global__ void k(int* out) {
			cudaGridDependencySynchronize();
			cudaTriggerProgrammaticLaunchCompletion();
			*out = 42;
		}`},
		"options": {
			Name: "k", Options: []string{"-DN=40", "--use_fast_math", "-O3", "-std=c++14", "-lineinfo"},
			Source: `__global__ void k(int* out) { *out = N + (__cplusplus == 201402) * 2; }`,
		},
		"its own headers, and the toolkit's": {
			Name: "k", Source: `#include "all.h"
				__global__ void k(int* out) { *out = std::plus<int>()(std::get<0>(std::tuple<int>(40)), std::abs(std::complex<float>(0, 2)) + std::abs(-.1f)); }`,
			Headers: files("all.h", "#include <cmath>\n#include <complex>\n#include <functional>\n#include <tuple>\n#include \"cuda_fp16.h\"\n#include \"stdint.h\""),
		},
		"its own headers": {
			Name: "k", Source: "#include \"lib/a.cuh\"\n#include <lib/b.h>\n__global__ void k(int* out) { *out = a() + B + C; }",
			Headers: files("lib/a.cuh", "\ufeff#pragma once\n#include \"b.h\"\n#include \"../c.h\"\n__device__ int a() { return 30; }\nvoid onHost() {}",
				"lib/b.h", "#pragma once\n#include \"a.cuh\"\nconst int B = 10;", "b.h", "#error the wrong one", "c.h", "#include <stdint.h>\nconst uint8_t C = 2;"),
		},
	}
	eachCompiler(t, func(t *testing.T, r rig) {
		for name, k := range cases {
			t.Run(name, func(t *testing.T) { r.expect(t, 42, k) })
		}
	})
}

// manyHostFunctions returns more than NVRTC reports in one attempt.
func manyHostFunctions() string {
	var text strings.Builder
	for i := range 150 {
		text.WriteString("void f" + strings.Repeat("f", i) + "() {}\n")
	}
	return text.String()
}

func TestKernelsAreFoundByTheirCPlusPlusNames(t *testing.T) {
	eachCompiler(t, func(t *testing.T, r rig) {
		for name, want := range map[string]int32{
			"one": 1, "a::one": 1, "b::both": 3, "local": 4, "_Z10overloadedPi": 5,
			"sized": 24, "sized<double,3>": 24, "sized<short, 2 + 3>": 10, "b::twin<int>": 7, "twin<int>": 8,
		} {
			t.Run(name, func(t *testing.T) { r.expect(t, want, &gpu.Kernel{Name: name, Source: withTemplates}) })
		}
		for name, want := range map[string]string{
			"both":       "several kernels have that name, so give the full name or the symbol of one: a::both (_ZN1a4bothEPi), b::both",
			"overloaded": "overloaded (_Z10overloadedPif)",
			"absent":     "no kernel of that name. It has overloaded (_Z10overloadedPi),",
			"sized<3>":   "as a template's instance",
		} {
			assert.ErrorContains(t, r.Preload(&gpu.Kernel{Name: name, Source: withTemplates}), want)
		}
	})
}

func TestAnErrorSaysWhatToChange(t *testing.T) {
	eachCompiler(t, func(t *testing.T, r rig) {
		for text, want := range map[string]string{
			`#include "mine.h"`: "Give your own headers in the kernel's Headers",
			"int helper() { return 1; }\n__global__ void k(int* out) { *out = helper(); }": "Mark those that kernels use with __device__",
			"#include <vector>\nvoid f() {}\nstruct S { std::vector<int> v; };":            "within #ifndef __CUDACC_RTC__",
			"void f() {\n}\n__global__ void k() { oops; }":                                 `k.cu(3): error: identifier "oops" is undefined`,
			"const int n = 1;\nnamespace a { const int n = 2; int count; }":                "where that was safe",
			"\xff\xfek\x00": "save it as UTF-8",
		} {
			assert.ErrorContains(t, r.Preload(source(text)), want)
		}
		assert.ErrorContains(t, r.Preload(&gpu.Kernel{Name: "k", Source: " ", Options: []string{"--no-such"}}), "--no-such")
	})
}

func TestHeadersAreReadAnewAndOnlyFromTheirFileSystem(t *testing.T) {
	eachCompiler(t, func(t *testing.T, r rig) {
		const text = "#include \"n.h\"\n__global__ void k(int* out) { *out = N; }"
		t.Chdir(t.TempDir())
		require.NoError(t, os.WriteFile("n.h", []byte("#define N 1"), 0o600))
		headers := files()
		k := &gpu.Kernel{Name: "k", Source: text, Headers: headers}
		require.ErrorContains(t, r.Preload(k), `"n.h"`)
		headers["n.h"] = &fstest.MapFile{Data: []byte("#define N 2")}
		r.expect(t, 2, k)
		r.expect(t, 3, &gpu.Kernel{Name: "k", Source: text, Headers: files("n.h", "#define N 3")})
		require.ErrorContains(t, r.Preload(&gpu.Kernel{Name: "k", Source: text, Headers: files("n.h", "#error mine")}), "n.h(1)")
	})
}

func TestKernelsThatAreLoadedReadTheirHeadersNoMore(t *testing.T) {
	eachCompiler(t, func(t *testing.T, r rig) {
		headers := files("n.h", "#define N 2")
		kernels := make([]gpu.Kernel, 200)
		for i := range kernels {
			kernels[i] = gpu.Kernel{Name: "k", Source: "#include \"n.h\"\n__global__ void k(int* out) { *out = N; }", Headers: headers}
			require.NoError(t, r.Preload(&kernels[i]))
		}
		runtime.GC()
		clear(headers)
		for i := range kernels {
			require.NoError(t, r.Preload(&kernels[i]))
		}
	})
}

func TestAKernelThatSynchronisesItsGridMustBeCooperative(t *testing.T) {
	const text = `#include <cooperative_groups.h>
		namespace cg = cooperative_groups;
		__noinline__ __device__ void barrier() { cg::this_grid().sync(); }
		__global__ void direct(int* out) { cg::this_grid().sync(); *out = 1; }
		__global__ void indirect(int* out) { barrier(); *out = 2; }
		__global__ void innocent(int* out) { cg::this_thread_block().sync(); *out = 3 + cg::this_grid().thread_rank(); }`
	eachCompiler(t, func(t *testing.T, r rig) {
		out := gputest.Alloc(t, r.Device, int32(0))
		for name, want := range map[string]int32{"direct": 1, "indirect": 2} {
			require.ErrorContains(t, r.stream.Launch(&gpu.Kernel{Name: name, Source: text}, gputest.One, out), "set Cooperative")
			r.expect(t, want, &gpu.Kernel{Name: name, Source: text, Cooperative: true})
		}
		r.expect(t, 3, &gpu.Kernel{Name: "innocent", Source: text})
	})
}

func TestTheManualsCUDACompiles(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	if len(pages) == 0 {
		t.Skip("the manual is not here")
	}
	block, name := regexp.MustCompile("(?s)```cuda\n(.*?)```|Source: +`(.*?)`"), regexp.MustCompile(`__global__ void (\w+)`)
	var kernels []*gpu.Kernel
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, m := range block.FindAllStringSubmatch(string(text), -1) {
			kernels = append(kernels, &gpu.Kernel{Name: name.FindStringSubmatch(m[1] + m[2])[1], Source: m[1] + m[2]})
		}
	}
	require.GreaterOrEqual(t, len(kernels), 3)
	eachCompiler(t, func(t *testing.T, r rig) {
		var errs []error
		for _, k := range kernels {
			errs = append(errs, r.Preload(k))
		}
		require.NoError(t, errors.Join(errs...))
	})
}
