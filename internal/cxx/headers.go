package cxx

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync"
)

// NVRTC has no standard headers, and cannot read the system's. Those in include have what device code may use of each.
//
//go:embed include
var include embed.FS

// fromCUDA are the C++ headers that CUDA's own library has too, in the namespace cuda::std.
var fromCUDA = strings.Fields("array complex functional limits tuple type_traits utility")

// hostOnly are headers that declare nothing which device code may use, and which NVRTC does not have already.
var hostOnly = strings.Fields(`chrono cuda_profiler_api.h errno.h exception fstream initializer_list iomanip iostream map memory new
	numeric omp.h ostream random set sstream stdarg.h stdbool.h stdexcept stdio.h string
	sys/time.h thread time.h unistd.h unordered_map vector`)

// ofRuntime are the toolkit's headers whose parts for device code are built into NVRTC.
var ofRuntime = strings.Fields("cuda_runtime.h cuda_runtime_api.h device_functions.h device_launch_parameters.h vector_functions.h vector_types.h")

// standardHeaders returns the text of each header that Braid provides, by name.
var standardHeaders = sync.OnceValue(func() map[string]string {
	headers := map[string]string{}
	for _, name := range hostOnly {
		headers[name] = ""
	}
	files, _ := fs.ReadDir(include, "include") // they are embedded
	for _, file := range files {
		text, _ := fs.ReadFile(include, "include/"+file.Name())
		headers[file.Name()] = string(text)
	}
	for _, name := range strings.Fields("assert errno float inttypes limits math stdarg stddef stdint stdio stdlib string time") {
		headers["c"+name] = "#include <" + name + ".h>\n"
	}
	headers["sys/types.h"] = headers["stdlib.h"]
	for _, name := range fromCUDA {
		headers[name] = "#pragma once\n#include <cuda/std/" + name + ">\nnamespace std { using namespace ::cuda::std; }\n"
	}
	// These are declared in std itself, or the functions of math.h there would hide them.
	for _, name := range strings.Fields("abs cos cosh exp log log10 sin sinh sqrt tan tanh") {
		headers["complex"] += fmt.Sprintf("namespace std { template <class T> __device__ auto %s(const complex<T>& z) -> "+
			"decltype(::cuda::std::%[1]s(z)) { return ::cuda::std::%[1]s(z); } }\n", name)
	}
	return headers
})

// implicit are the headers whose names nvcc declares in every file.
var implicit = []string{"stdint.h", "limits.h", "float.h", "math.h", "stddef.h", "stdlib.h", "string.h", "braid_launch.h"}

// headerDeclaring returns the implicit header that has an identifier, or "".
func headerDeclaring(identifier string) string {
	declaration := regexp.MustCompile(`(?m)^(#define |typedef .*|using ::|inline .*)\b` + regexp.QuoteMeta(identifier) + `\b[ (;]`)
	for _, name := range implicit {
		if declaration.MatchString(standardHeaders()[name]) {
			return name
		}
	}
	return ""
}
