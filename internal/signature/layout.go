package signature

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// maxCompared is how many bytes of a type are compared. It is twice the most that can be passed by value.
const maxCompared = 8192

// paddingName matches the names that people give to fields which only fill a gap.
var paddingName = regexp.MustCompile(`(?i)^_*(pad|padding|unused|reserved)_?\d*_*$|^_$`)

// scalar is a number within a type, or with the kind Opaque a range of bytes that may hold anything.
type scalar struct {
	path, typeName string
	offset, size   int
	kind           Kind // Opaque, Integer or Float
	// inVector is set within CUDA's vector types and arrays of 16-bit numbers. A wider integer may hold several such, as for __half2.
	inVector bool
}

// layout is the scalars of a type in Go or in C++, in order.
type layout struct {
	name    string
	size    int
	scalars []scalar
}

func (l *layout) add(path, typeName string, offset, size int, kind Kind) {
	l.scalars = append(l.scalars, scalar{path: strings.Trim(path, "."), typeName: typeName, offset: offset, size: size, kind: kind})
}

// markInVector sets inVector for the scalars from an index on.
func (l *layout) markInVector(first int) {
	for i := first; i < len(l.scalars); i++ {
		l.scalars[i].inVector = true
	}
}

// repeat adds the elements of an array by calling add. An array of bytes is opaque.
func (l *layout) repeat(path string, offset, size, elemSize int, add func(path string, offset int)) {
	if elemSize <= 1 {
		l.add(path, "bytes", offset, size, Opaque)
		return
	}
	first := len(l.scalars)
	for at := 0; at < size && offset+at < maxCompared; at += elemSize {
		add(fmt.Sprintf("%s[%d]", path, at/elemSize), offset+at)
	}
	if elemSize == 2 {
		l.markInVector(first)
	}
}

func cLayout(t *Type) *layout {
	l := &layout{name: t.Name, size: t.Size}
	l.addC(t, "", 0)
	return l
}

func (l *layout) addC(t *Type, path string, offset int) {
	switch t.Kind {
	case Array:
		l.repeat(path, offset, t.Size, t.Elem.Size, func(path string, offset int) { l.addC(t.Elem, path, offset) })
	case Struct:
		first := len(l.scalars)
		for _, f := range t.Fields {
			if offset+f.Offset < maxCompared && !paddingName.MatchString(f.Name) {
				l.addC(f.Type, strings.TrimSuffix(path+"."+f.Name, "."), offset+f.Offset)
			}
		}
		if named(t.Name).Kind == Struct {
			l.markInVector(first)
		}
	case Pointer:
		l.add(path, t.Name, offset, t.Size, Integer)
	default:
		l.add(path, t.Name, offset, t.Size, t.Kind)
	}
}

func goLayout(t reflect.Type) *layout {
	l := &layout{name: t.String(), size: int(t.Size())}
	l.addGo(t, "", 0)
	return l
}

func (l *layout) addGo(t reflect.Type, path string, offset int) {
	switch size := int(t.Size()); t.Kind() {
	case reflect.Array:
		l.repeat(path, offset, size, int(t.Elem().Size()), func(path string, offset int) { l.addGo(t.Elem(), path, offset) })
	case reflect.Struct:
		for f := range t.Fields() {
			if at := offset + int(f.Offset); f.Name == "_" {
				l.add(path+"._", f.Type.String(), at, int(f.Type.Size()), Opaque)
			} else if at < maxCompared {
				l.addGo(f.Type, path+"."+f.Name, at)
			}
		}
	case reflect.Complex64, reflect.Complex128:
		l.add(path, t.String(), offset, size/2, Float)
		l.add(path, t.String(), offset+size/2, size/2, Float)
	case reflect.Float32, reflect.Float64:
		l.add(path, t.String(), offset, size, Float)
	default:
		l.add(path, t.String(), offset, size, Integer)
	}
}

// at returns the scalar that has a byte of an array of the type, with its offset in that array. It reports false for padding.
func (l *layout) at(offset int) (scalar, bool) {
	within := offset % l.size
	i, _ := slices.BinarySearchFunc(l.scalars, within+1, func(s scalar, end int) int { return s.offset - end })
	if i == 0 || l.scalars[i-1].offset+l.scalars[i-1].size <= within {
		return scalar{}, false
	}
	s := l.scalars[i-1]
	s.offset += offset - within
	return s, true
}

func (s scalar) String() string {
	if s.path == "" {
		return "a " + s.typeName
	}
	return fmt.Sprintf("the field %s (%s)", s.path, s.typeName)
}
