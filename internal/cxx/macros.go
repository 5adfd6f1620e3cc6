package cxx

import (
	"regexp"
	"strings"
)

var (
	definition = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|.)*)`)
	word       = regexp.MustCompile(`\w+`)
	macroCall  = regexp.MustCompile(`^(\w+)[ \t]*(\(?)`)
)

// macroSet holds the names of the macros that stand for whole declarations, or that open or close a scope. A call of one is never
// removed as host code, since what else it declares cannot be seen.
type macroSet map[string]bool

// findMacros returns the macros that have a semicolon or a brace in them, and those that use such a macro.
func findMacros(files map[string]string) macroSet {
	users := map[string][]string{}
	var pending []string
	for _, text := range files {
		for _, m := range definition.FindAllStringSubmatch(text, -1) {
			name, body := m[1], notCode.ReplaceAllString("."+m[2], "") // the dot keeps a leading # from counting as a directive
			if strings.ContainsAny(body, ";{}") {
				pending = append(pending, name)
			}
			for _, used := range word.FindAllString(body, -1) {
				users[used] = append(users[used], name)
			}
		}
	}
	macros := macroSet{}
	for ; len(pending) > 0; pending = pending[1:] {
		if name := pending[0]; !macros[name] {
			macros[name], pending = true, append(pending, users[name]...)
		}
	}
	return macros
}

// skipCall returns the end of the call that begins at an offset, or that offset if none does.
func (macros macroSet) skipCall(code []byte, at int) int {
	m := macroCall.FindSubmatch(code[at:])
	if m == nil || !macros[string(m[1])] {
		return at
	}
	if at += len(m[0]); len(m[2]) == 0 {
		return at
	}
	return min(skipTo(code, at, ")")+1, len(code))
}
