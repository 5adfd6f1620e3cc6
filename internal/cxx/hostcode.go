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
	mustStay  = regexp.MustCompile(`__(?:global|device|constant|shared|managed)__|\b(?:virtual|typedef|using)\b`)
	constexpr = regexp.MustCompile(`\bconstexpr\b`)
)

// declaration is a range of a file. Its head ends where its body or initialiser begins.
type declaration struct{ start, headEnd, end int }

// removeHostCode blanks the declarations whose heads are on some lines. One that is constexpr is marked for the device instead,
// since constants may be computed with it. All lines keep their numbers, and those of the preprocessor stay.
func removeHostCode(text string, lines []int) string {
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
	slices.Sort(lines)
	var result []byte
	done, line, counted := 0, 1, 0
	for _, d := range declarations(code) {
		line, counted = line+bytes.Count(code[counted:d.start], []byte("\n")), d.start
		head := code[d.start:d.headEnd]
		i, _ := slices.BinarySearch(lines, line)
		if i == len(lines) || lines[i] > line+bytes.Count(head, []byte("\n")) || mustStay.Match(head) {
			continue
		}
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

// declarations splits code that has no comments or strings. It looks into namespaces and classes, and not into functions.
func declarations(code []byte) (all []declaration) {
	for at := 0; at < len(code); {
		d := declaration{start: at + len(prefix.Find(code[at:]))}
		d.headEnd = skipTo(code, d.start, ";{}")
		if at = d.headEnd + 1; d.headEnd == len(code) || code[d.headEnd] == '}' || code[d.headEnd] == '{' && opensScope.Match(code[d.start:d.headEnd]) {
			continue
		}
		d.end = endOfDeclaration(code, d.headEnd)
		all, at = append(all, d), d.end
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
