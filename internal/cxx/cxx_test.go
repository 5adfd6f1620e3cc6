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
	for text, want := range map[string]string{
		"void f() { g('}', \"}\"); } __global__ void k() {}":   "__global__ void k() {}",
		"int t[] = {1, 2}, u[] = {3}; typedef int T;":          "typedef int T;",
		"struct S { public: S() : a{1}, b{2} {} int a, b;\n};": "struct S { public: };",
		"struct S { virtual void f() {}\n};":                   "struct S { virtual void f() {} };",
		"static constexpr int f() { return 1; }":               "static __device__ constexpr int f() { return 1; }",
		"void f() {\n#if A\n}\n#endif\nvoid g();":              "#if A #endif void g();",
		"extern \"C\" { void f(int = g({1}));\n}":              "extern \"C\" { }",
		"\nvoid next();": "void next();",
	} {
		got := removeHostCode(text, []int{1})
		assert.Equal(t, want, strings.Join(strings.Fields(got), " "), text)
		assert.Equal(t, strings.Count(text, "\n"), strings.Count(got, "\n"), text)
	}
}

func FuzzRemovingHostCodeKeepsTheLines(f *testing.F) {
	f.Add("namespace a { struct S {\nS() : a{1} {}\n/* } */ }; constexpr int f(); }\n#if 1\nvoid g() {", 2)
	f.Fuzz(func(t *testing.T, text string, line int) {
		require.Equal(t, strings.Count(text, "\n"), strings.Count(removeHostCode(text, []int{line}), "\n"))
	})
}

func TestOnlyTheHeadersThatAreIncludedAreRead(t *testing.T) {
	source, files, err := Gather("#include \"a\\b.h\"\n #  include <stdio.h>\n#include \"../outside.h\"\n#include <a>", fstest.MapFS{
		"a/b.h": {Data: []byte(`#include "b.h"`)}, "unused.h": {},
	})
	require.NoError(t, err)
	assert.Equal(t, "#include \"./a/b.h\"\n #  include <stdio.h>\n#include \"../outside.h\"\n#include <a>", source)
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
