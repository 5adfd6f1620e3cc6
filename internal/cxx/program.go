// Package cxx makes CUDA C++ that was written for nvcc acceptable to NVRTC.
//
// A source is first compiled as it is. If that fails, Mend reads the compiler's log, and makes up for what nvcc would have
// done: it provides standard headers, declares the names that nvcc declares by itself, and leaves out host code. So a source
// that was written for NVRTC, and has its own versions of those names, meets none of Braid's.
package cxx

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Program is a source and its headers, as NVRTC gets them.
type Program struct {
	// Main is the name of the source among Files.
	Main string
	// Files holds the source and the headers, by name.
	Files map[string]string
	// Implicit lists the files to include ahead of the source.
	Implicit []string

	hasToolkit, hasStandard, hadHostCode bool
}

// NewProgram takes a source and headers from Gather. hasToolkit says that the compiler can find the toolkit's headers.
func NewProgram(name, source string, headers map[string]string, hasToolkit bool) *Program {
	p := &Program{Main: name, Files: map[string]string{name: source}, hasToolkit: hasToolkit}
	maps.Copy(p.Files, headers)
	return p
}

var (
	errorLine   = regexp.MustCompile(`(?m)^(.+?)\((\d+)\): (?:catastrophic )?error[^:\n]*: (.*)$`)
	missingFile = regexp.MustCompile(`(?:cannot|could not) open source file "([^"]+)"`)
	undefined   = regexp.MustCompile(`identifier "(\w+)" is undefined|(?:namespace "std"|global scope) has no (?:member )?"(\w+)"`)
	hostCode    = regexp.MustCompile(`(?:host|__host__) (function|variable).* not allowed in JIT mode`)
)

// Mend changes the program after a compilation has failed with a log. It reports whether another attempt may do better.
func (p *Program) Mend(log string) bool {
	// Names come last, since those that only host code uses are not needed.
	return p.addMissingHeader(log) || p.removeHostCode(log) || p.declareNames(log)
}

func (p *Program) addMissingHeader(log string) bool {
	m := missingFile.FindStringSubmatch(log)
	if m == nil || p.hasStandard {
		return false
	}
	p.addStandardHeaders()
	_, provided := p.Files[standardName(m[1])]
	return provided
}

func (p *Program) addStandardHeaders() {
	if p.hasStandard {
		return
	}
	p.hasStandard = true
	for name, text := range p.Files {
		p.Files[name] = renameIncludes(text, func(name string, _ bool) string {
			if _, provided := standardHeaders()[name]; !provided {
				return ""
			}
			return `"` + standardName(name) + `"`
		})
	}
	for name, text := range standardHeaders() {
		p.Files[standardName(name)] = text
	}
	if !p.hasToolkit {
		for _, name := range ofRuntime {
			p.Files[name] = ""
		}
	}
}

// standardName returns the name by which NVRTC knows a header that Braid provides. A C++ header gets a folder, or it would take
// the place of the toolkit's files of the same name. C headers keep their names, since the toolkit's include them too.
func standardName(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return "std/" + name
}

func (p *Program) removeHostCode(log string) (changed bool) {
	byFile := map[string]map[int]hostErrors{}
	for _, m := range errorLine.FindAllStringSubmatch(log, -1) {
		kind := hostCode.FindStringSubmatch(m[3])
		if kind == nil {
			continue
		}
		if byFile[m[1]] == nil {
			byFile[m[1]] = map[int]hostErrors{}
		}
		line, _ := strconv.Atoi(m[2])
		count := byFile[m[1]][line]
		if kind[1] == "function" {
			count.functions++
		} else {
			count.variables++
		}
		byFile[m[1]][line] = count
	}
	if len(byFile) == 0 {
		return false
	}
	p.hadHostCode = true
	macros := findMacros(p.Files)
	for name, errors := range byFile {
		if text, ours := p.Files[name]; ours {
			p.Files[name] = removeHostCode(text, errors, macros)
			changed = changed || p.Files[name] != text
		}
	}
	return changed
}

func (p *Program) declareNames(log string) (changed bool) {
	for _, m := range undefined.FindAllStringSubmatch(log, -1) {
		if header := headerDeclaring(m[1] + m[2]); header != "" && !slices.Contains(p.Implicit, header) {
			p.Implicit, changed = append(p.Implicit, header), true
		}
	}
	if changed {
		p.addStandardHeaders()
	}
	return changed
}

// Advice says what to change about a program that Mend could do no more for, or returns "".
func (p *Program) Advice(log string) string {
	switch m := missingFile.FindStringSubmatch(log); {
	case m != nil && !p.hasToolkit && (strings.Contains(m[1], "cuda") || strings.HasPrefix(m[1], "cooperative_groups") || m[1] == "mma.h"):
		return "The toolkit's headers were not found. Install those of the same CUDA version as NVRTC, and set CUDA_HOME."
	case m != nil:
		return "Give your own headers in the kernel's Headers. Put one that only host code needs within #ifndef __CUDACC_RTC__."
	case p.hadHostCode:
		return "Only device code is compiled, and host functions and variables were left out where that was safe. Mark those that kernels use with " +
			"__device__, and put other host code and its headers within #ifndef __CUDACC_RTC__."
	}
	return ""
}
