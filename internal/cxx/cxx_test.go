package cxx

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Whole sources are tested in gpu/cudart, with NVRTC itself.

func TestOnlyTheHostCodeOnALineIsRemoved(t *testing.T) {
	macros := findMacros(map[string]string{"a.h": "#define BOTH(a, b) ONE(a) ONE(b)\n#define ONE(T) \\\n T f();\n#define API(n) extern // ;"})
	for text, want := range map[string]string{
		"void f() { g('}', \"}\"); } __global__ void k() {}":   "__global__ void k() {}",
		"int t[] = {1, 2}, u[] = {3}; typedef int T;":          "typedef int T;",
		"struct S { public: S() : a{1}, b{2} {} int a, b;\n};": "struct S { public: int a, b; };",
		"struct S { virtual void f() {}\n};":                   "struct S { virtual void f() {} };",
		"static constexpr int f() { return 1; }":               "static __device__ constexpr int f() { return 1; }",
		"void f() {\n#if A\n}\n#endif\nvoid g();":              "#if A #endif void g();",
		"extern \"C\" { void f(int = g({1}));\n}":              "extern \"C\" { }",
		"const int n = 2; int count;":                          "const int n = 2; int count;",
		"HD int f(float); int g();":                            "HD int f(float); int g();",
		"BOTH(int, (1)) void f() {}":                           "BOTH(int, (1))",
		"ONE(int);":                                            "ONE(int);",
		"API(1) void f() {}":                                   "",
		"\nvoid next();":                                       "void next();",
	} {
		got := removeHostCode(text, map[int]hostErrors{1: {functions: 1, variables: strings.Count(text, "=")}}, macros)
		assert.Equal(t, want, strings.Join(strings.Fields(got), " "), text)
		assert.Equal(t, strings.Count(text, "\n"), strings.Count(got, "\n"), text)
	}
}

func FuzzRemovingHostCodeKeepsTheLines(f *testing.F) {
	f.Add("namespace a { struct S {\nS() : a{1} {}\n/* } */ }; constexpr int f(); }\n#if 1\nvoid g() {", 2)
	f.Fuzz(func(t *testing.T, text string, line int) {
		require.Equal(t, strings.Count(text, "\n"), strings.Count(removeHostCode(text, map[int]hostErrors{line: {1, 1}}, findMacros(map[string]string{"": text})), "\n"))
	})
}

func TestOnlyTheHeadersThatAreIncludedAreRead(t *testing.T) {
	source, files, err := Gather("#include \"a\\b.h\"\n #  include <stdio.h>\n#include \"../outside.h\"\n#include <a>", fstest.MapFS{
		"a/b.h": {Data: []byte(`#include "b.h"`)}, "unused.h": {},
	})
	require.NoError(t, err)
	assert.Equal(t, "#include \"./a/b.h\"\n #  include <stdio.h>\n#include <../outside.h>\n#include <a>", source)
	assert.Equal(t, []string{"./a/b.h"}, slices.Collect(maps.Keys(files)))
}

func TestTooManyHeadersAreRefused(t *testing.T) {
	all := fstest.MapFS{}
	for i := range maxHeaders + 1 {
		all[fmt.Sprint(i)] = &fstest.MapFile{Data: fmt.Appendf(nil, `#include "%d"`, i+1)}
	}
	_, _, err := Gather(`#include "0"`, all)
	require.ErrorContains(t, err, "more than 10000 files")
}
