// Package signature finds out what parameters a CUDA kernel has, and checks Go arguments against them.
//
// There are three sources, from the best to the worst. Debug information has every type with its layout. A mangled C++
// name has every type, but only the names of structs. PTX has sizes, and tells floats from integers.
package signature

import (
	"fmt"
	"regexp"
	"strconv"
)

// Kind is a kind of C++ type, as far as its bytes are concerned.
type Kind uint8

// The kinds.
const (
	Opaque  Kind = iota // anything may be in it: void, a union, a bit field, or a type of which only the name is known
	Integer             // also a bool, a character or an enum
	Float
	Pointer
	Array
	Struct
)

// Type is a C++ type, without its qualifiers.
type Type struct {
	Name string
	Kind Kind
	Size int // zero if it is unknown
	// Elem is what a Pointer points to, or what an Array holds.
	Elem   *Type
	Fields []Field
}

// Field is a member of a Struct. A base class is one with no name.
type Field struct {
	Name   string
	Offset int
	Type   *Type
}

// Kernel is what is known about one kernel.
type Kernel struct {
	// Params is nil if not even their number is known.
	Params []*Type
	// SyncsGrid is set if it is known to synchronise its whole grid.
	SyncsGrid bool
}

func pointerTo(t *Type) *Type { return &Type{Name: t.Name + "*", Kind: Pointer, Size: 8, Elem: t} }

func arrayOf(t *Type, n int) *Type {
	return &Type{Name: fmt.Sprintf("%s[%d]", t.Name, n), Kind: Array, Size: n * t.Size, Elem: t}
}

var (
	vectorName = regexp.MustCompile(`^(?:u?(char|short|int|long|longlong)|(float|double))([1-4])$`)
	elemSizes  = map[string]int{"char": 1, "short": 2, "int": 4, "long": 8, "longlong": 8, "float": 4, "double": 8}
)

// named returns the type of a struct or an enum of which only the name is known. It knows the layouts of CUDA's own.
func named(name string) *Type {
	vector := func(elem *Type, n int) *Type {
		t := &Type{Name: name, Kind: Struct, Size: n * elem.Size}
		for i := range n {
			t.Fields = append(t.Fields, Field{"xyzw"[i : i+1], i * elem.Size, elem})
		}
		return t
	}
	bits := &Type{Name: "unsigned short", Kind: Integer, Size: 2}
	switch m := vectorName.FindStringSubmatch(name); {
	case name == "__half" || name == "__nv_bfloat16":
		return vector(bits, 1)
	case name == "__half2" || name == "__nv_bfloat162":
		return vector(bits, 2)
	case m != nil:
		elem := &Type{Name: m[1] + m[2], Kind: Integer, Size: elemSizes[m[1]+m[2]]}
		if m[2] != "" {
			elem.Kind = Float
		}
		n, _ := strconv.Atoi(m[3])
		return vector(elem, n)
	}
	return &Type{Name: name}
}
