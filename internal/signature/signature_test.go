package signature

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The checks themselves are tested in gpu/cudart, against what NVRTC and nvcc really emit.

func describe(params []*Type) string {
	if params == nil {
		return "?"
	}
	var names []string
	for _, t := range params {
		names = append(names, t.Name)
	}
	return "(" + strings.Join(names, ", ") + ")"
}

var symbols = map[string]string{
	"plain":                                "plain?",
	"_Z1kv":                                "k()",
	"_ZL1kPKfPfi":                          "k(float*, float*, int)",
	"_Z1kPKfS0_PdS1_":                      "k(float*, float*, double*, double*)",
	"_ZN2ns2k3EPK1Pm":                      "ns::k3(P*, unsigned long)",
	"_ZN1a1b1kENS0_1SEPS1_NS_1TE":          "a::b::k(a::b::S, a::b::S*, a::T)",
	"_Z1tIfLi3EEvPT_S0_":                   "t<float, 3>(float*, float)",
	"_Z1tILb1ELin2EEvPA4_f":                "t<true, -2>(float[4]*)",
	"_ZN2ns1tIdEEvPKT_PS1_3BoxIS1_ES5_IiE": "ns::t<double>(double*, double*, Box<double>, Box<int>)",
	"_Z1pIJifEEvDpT_":                      "p<int, float>(int, float)",
	"_Z1kP6float4S_6__half":                "k(float4*, float4, __half)",
	"_Z1kNSt3foo3barEPFviE":                "k?",
	"_Z1eIiENSt9enable_ifIXltLi1ELi2EEvE4typeET_": "e<int>?",
	"_Z9k": "_Z9k?",
}

func TestSymbolsAreDemangled(t *testing.T) {
	for symbol, want := range symbols {
		name, params := Demangle(symbol)
		assert.Equal(t, want, name+describe(params), symbol)
	}
}

func TestPTXGivesSizesAndKinds(t *testing.T) {
	kernels := FromPTX(`.file 1 "a // b.cu"
		.func (.param .b32 r) helper(.param .b32 a) { ret; }
		.visible .entry k(.param .f32 a, .param .u64 .ptr .global .align 8 b, .param .align 8 .b8 c[24], .param .b32 d) { ret; }
		.entry none { ret; } // .entry commented()`)
	require.Len(t, kernels, 2)
	assert.Equal(t, []*Type{
		{Name: ".f32", Kind: Float, Size: 4}, {Name: ".u64", Kind: Integer, Size: 8}, {Name: ".b8[24]", Size: 24}, {Name: ".b32", Size: 4},
	}, kernels["k"].Params)
	assert.Equal(t, []*Type{}, kernels["none"].Params)
}

func TestABetterDescriptionIsTakenOnlyIfItAgrees(t *testing.T) {
	known := []*Type{{Size: 4, Kind: Integer}, {Size: 8}}
	assert.Equal(t, []*Type{{Name: "E", Kind: Integer, Size: 4}, builtins['d']}, Refine(known, []*Type{{Name: "E"}, builtins['d']}))
	assert.Equal(t, known, Refine(known, []*Type{builtins['i'], builtins['f']}))
	assert.Equal(t, known, Refine(known, []*Type{builtins['i']}))
}

// An image is the user's input, so nothing in it may crash or hang the program.
func FuzzReading(f *testing.F) {
	for symbol := range symbols {
		f.Add(symbol)
	}
	f.Add(".entry k(.param .b8 c[24]) { call (r), f, (a); } .section .debug_info { .b32 7 $L: .b8 2,0 .b32 $L }")
	f.Fuzz(func(t *testing.T, text string) {
		name, params := Demangle(text)
		require.Equal(t, text == "", name == "")
		for _, k := range FromPTX(text) {
			params = append(params, k.Params...)
		}
		FromDebugPTX(text)
		for _, param := range params {
			for _, given := range []reflect.Type{reflect.TypeFor[float32](), reflect.TypeFor[struct{ A, B int16 }]()} {
				_, _ = CheckValue(given, param), CheckBuffer(given, param)
			}
		}
	})
}
