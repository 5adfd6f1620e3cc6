package cxx

import (
	"bytes"
	"regexp"
	"slices"
)

// NVRTC refuses host functions and variables, and says on which line each is. This file finds the whole declarations.

var (
	// notCode matches the lines of the preprocessor, comments, strings and characters. A number comes first, since it may
	// have quotes between its digits.
	notCode = regexp.MustCompile(`(?m)\b\d[\w.]*(?:'\w+)+|^[ \t]*#(?:/\*(?s:.*?)\*/|\\\r?\n|.)*|//(?:\\\r?\n|.)*|/\*(?s:.*?)\*/|` +
		`\bR"\((?s:.*?)\)"|"(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	// opensScope matches what precedes a brace that has declarations inside.
	opensScope = regexp.MustCompile(`^(?s:(?:inline\s+)?namespace\b.*|extern\s*|(?:template\s*<.*>\s*)?(?:typedef\s+)?(?:struct|class|union)\b[^=]*[^=)\s]\s*|(?:typedef\s+)?(?:struct|class|union)\s*)$`)
	prefix     = regexp.MustCompile(`^\s*(?:(?:public|protected|private)\s*:\s*)*`)
	// mustStay matches a declaration that is for the device, or that a class's layout depends on.
	mustStay   = regexp.MustCompile(`__(?:global|device|constant|shared|managed)__|\b(?:virtual|typedef|using)\b`)
	isFunction = regexp.MustCompile(`^[^=]*(?:\(|\boperator\b)`)
	constexpr  = regexp.MustCompile(`\bconstexpr\b`)
)

// hostErrors counts the host functions and variables that NVRTC found on one line.
type hostErrors struct{ functions, variables int }

// declaration is a range of a file. Its head ends where its body or initialiser begins.
type declaration struct{ start, headEnd, end int }

// removeHostCode blanks the declarations that NVRTC refused, given its errors by line. One that is constexpr is marked for the
// device instead, since constants may be computed with it. All lines keep their numbers, and those of the preprocessor stay.
func removeHostCode(text string, errors map[int]hostErrors, macros macroSet) string {
	out := []byte(text)
	code, kept := slices.Clone(out), make([]bool, len(out))
	for _, at := range notCode.FindAllStringIndex(text, -1) {
		isDirective := bytes.HasPrefix(bytes.TrimLeft(code[at[0]:at[1]], " \t"), []byte("#"))
		for i := at[0]; i < at[1]; i++ {
			if kept[i] = isDirective; code[i] != '\n' {
				code[i] = ' '
			}
		}
	}
	var result []byte
	done := 0
	for _, d := range refused(code, errors, macros) {
		head := code[d.start:d.headEnd]
		if at := constexpr.FindIndex(head); at != nil {
			if bytes.Contains(head, []byte("(")) {
				result, done = append(append(result, out[done:d.start+at[0]]...), "__device__ "...), d.start+at[0]
			}
			continue
		}
		for i := d.start; i < d.end; i++ {
			if !kept[i] && out[i] != '\n' {
				out[i] = ' '
			}
		}
	}
	return string(append(result, out[done:]...))
}

// refused returns, in order, the declarations that the errors are about. Where a line has several and the errors do not tell which
// are meant, it returns none of them: to remove a field, a constant or an overload could change what a kernel computes.
func refused(code []byte, errors map[int]hostErrors, macros macroSet) (found []declaration) {
	byLine := map[int][]declaration{}
	line, counted := 1, 0
	for _, d := range declarations(code, macros) {
		line, counted = line+bytes.Count(code[counted:d.start], []byte("\n")), d.start
		for i := range bytes.Count(code[d.start:d.headEnd], []byte("\n")) + 1 {
			if _, hasError := errors[line+i]; hasError {
				byLine[line+i] = append(byLine[line+i], d)
			}
		}
	}
	for line, all := range byLine {
		var functions, variables []declaration
		for _, d := range all {
			switch head := code[d.start:d.headEnd]; {
			case mustStay.Match(head):
			case len(all) == 1:
				found = append(found, d)
			case isFunction.Match(head):
				functions = append(functions, d)
			default:
				variables = append(variables, d)
			}
		}
		if len(functions) <= errors[line].functions {
			found = append(found, functions...)
		}
		if len(variables) == 1 && errors[line].variables > 0 {
			found = append(found, variables...)
		}
	}
	slices.SortFunc(found, func(a, b declaration) int { return a.start - b.start })
	return slices.Compact(found)
}

// declarations splits code that has no comments or strings. It looks into namespaces and classes, and not into functions. It
// leaves out the calls of macros.
func declarations(code []byte, macros macroSet) (all []declaration) {
	for at := 0; at < len(code); {
		d := declaration{start: at + len(prefix.Find(code[at:]))}
		if at = macros.skipCall(code, d.start); at > d.start {
			continue
		}
		d.headEnd = skipTo(code, d.start, ";{}")
		at = d.headEnd + 1
		switch head := code[d.start:d.headEnd]; {
		case d.headEnd == len(code), code[d.headEnd] == '}': // the file or a scope ends
		case code[d.headEnd] == ';' && len(head) == 0: // as after the call of a macro
		case code[d.headEnd] == '{' && opensScope.Match(head):
		default:
			d.end = endOfDeclaration(code, d.headEnd)
			all, at = append(all, d), d.end
		}
	}
	return all
}

// endOfDeclaration returns the end of a declaration whose head ends at a semicolon or a brace.
func endOfDeclaration(code []byte, at int) int {
	for at < len(code) && code[at] == '{' {
		end := min(skipTo(code, at+1, "}")+1, len(code))
		// A comma or another brace shows that this was the initialiser of a member or a variable.
		if rest := bytes.TrimLeft(code[end:], " \t\r\n"); len(rest) == 0 || !bytes.ContainsAny(rest[:1], ",;{") {
			return end
		}
		at = skipTo(code, end, ";{")
	}
	return min(at+1, len(code))
}

// skipTo returns the first of some characters that is not within brackets, or else the end.
func skipTo(code []byte, at int, stops string) int {
	for depth := 0; at < len(code); at++ {
		switch c := code[at]; {
		case depth == 0 && bytes.IndexByte([]byte(stops), c) >= 0:
			return at
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth = max(depth-1, 0)
		}
	}
	return at
}
