package signature

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// The errors of these checks go on from "argument N".

// CheckValue fails if a value of type t cannot be what a parameter expects. Signs do not count, and an integer of eight bytes
// may be an address.
func CheckValue(t reflect.Type, param *Type) error {
	given, want := goLayout(t), cLayout(param)
	var detail error
	switch {
	case given.isScalar() && want.isScalar():
		if given.scalars[0].kind == want.scalars[0].kind && given.size == want.size {
			return nil
		}
	default:
		if detail = compare(given, want, min(given.size, want.size)); detail == nil && want.size != 0 && given.size != want.size {
			detail = fmt.Errorf("it has %d bytes, and the parameter has %d", given.size, want.size)
		}
		if detail == nil {
			return nil
		}
	}
	return mismatch("of type "+t.String(), param, detail)
}

// CheckPointer fails unless a parameter can take an address. what describes the argument.
func CheckPointer(what string, param *Type) error {
	want := cLayout(param)
	if want.size != 0 && want.size != 8 || slices.ContainsFunc(want.scalars, func(s scalar) bool { return s.kind != Opaque && (s.kind != Integer || s.size != 8) }) {
		return mismatch(what, param, nil)
	}
	return nil
}

// CheckBuffer fails if a buffer with elements of type elem cannot be what a parameter points to.
func CheckBuffer(elem reflect.Type, param *Type) error {
	what := "a buffer of " + elem.String()
	if param.Kind != Pointer {
		return CheckPointer(what, param)
	}
	given, want := goLayout(elem), cLayout(param.Elem)
	if given.isBytes() || want.isBytes() || want.movesBitsOf(elem) {
		return nil
	}
	var detail error
	switch {
	case given.isScalar():
		if want.hasLike(given.scalars[0]) {
			return nil
		}
	case want.isScalar():
		if given.hasLike(want.scalars[0]) {
			return nil
		}
	case endsInArray(param.Elem) && given.size > want.size:
		if detail = compare(given, want, want.size); detail == nil {
			return nil
		}
	case given.size%want.size == 0 || want.size%given.size == 0:
		if detail = compare(given, want, max(given.size, want.size)); detail == nil {
			return nil
		}
	default:
		if detail = compare(given, want, min(given.size, want.size)); detail == nil {
			detail = fmt.Errorf("an element has %d bytes, and %s has %d", given.size, want.name, want.size)
		}
	}
	return fmt.Errorf("%w. If the kernel is meant to read it so, make the parameter a void*", mismatch(what, param, detail))
}

// isBytes reports whether an array of the type may hold anything.
func (l *layout) isBytes() bool { return l.size <= 1 && l.name != "bool" }

// movesBitsOf reports whether kernels commonly use the type to load several elements at once.
func (l *layout) movesBitsOf(elem reflect.Type) bool {
	isHalf := elem.Size() == 2 && strings.Contains(elem.Name(), "Float16")
	return l.name == "int4" || l.name == "uint4" || isHalf && slices.Contains([]string{"unsigned int", "uint2", "float4"}, l.name)
}

// endsInArray reports whether a type is a struct whose last field stands for an array of any length.
func endsInArray(t *Type) bool {
	if len(t.Fields) == 0 {
		return false
	}
	last := t.Fields[len(t.Fields)-1].Type
	return last.Kind == Array && last.Size <= last.Elem.Size
}

func mismatch(what string, param *Type, detail error) error {
	text := fmt.Sprintf("is %s, and the parameter in its code is %s", what, param.Name)
	if detail != nil {
		return fmt.Errorf("%s: %w", text, detail)
	}
	return errors.New(text)
}

func (l *layout) isScalar() bool {
	return len(l.scalars) == 1 && l.scalars[0].path == "" && l.scalars[0].kind != Opaque
}

// hasLike reports whether an array of the type can pass for an array of numbers like s. A kernel may view structs as plain
// numbers, or the other way round, so one field of that kind is enough.
func (l *layout) hasLike(s scalar) bool {
	return len(l.scalars) == 0 || slices.ContainsFunc(l.scalars, func(own scalar) bool {
		return own.kind == Opaque || own.kind == s.kind && (own.size == s.size || s.kind == Integer && own.inVector && own.size < s.size)
	})
}

// compare checks that given has the right thing for each of want's scalars, in the first bytes of arrays of both.
func compare(given, want *layout, bytes int) error {
	for at := range min(bytes, maxCompared) {
		w, used := want.at(at)
		if !used || w.kind == Opaque {
			continue
		}
		g, filled := given.at(at)
		switch {
		case !filled:
			return fmt.Errorf("%s has %v at byte %d, where %s has padding%s", want.name, w, w.offset, given.name, misplaced(given, want, at))
		case g.kind == Opaque:
		case g.kind != w.kind || (g.offset != w.offset || g.size != w.size) && !packs(g, w) && !packs(w, g):
			return fmt.Errorf("%s has %v at byte %d, and %s has %v at byte %d%s", want.name, w, w.offset, given.name, g, g.offset, misplaced(given, want, at))
		}
	}
	return nil
}

// packs reports whether a wide integer may hold narrow ones.
func packs(wide, narrow scalar) bool {
	return wide.kind == Integer && narrow.inVector && narrow.size <= 2 && narrow.size < wide.size
}

// misplaced names the usual cause of a difference at a byte: an earlier field of Go's that C++ would have aligned further on.
func misplaced(given, want *layout, before int) string {
	for _, g := range given.scalars {
		if _, used := want.at(g.offset); !used && g.offset < before && g.kind != Opaque {
			return fmt.Sprintf(". In Go, %v is at byte %d, which is padding in C++: put a blank field before it", g, g.offset)
		}
	}
	return ""
}
