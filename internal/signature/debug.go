package signature

import (
	"cmp"
	"debug/dwarf"
	"encoding/binary"
	"regexp"
	"strconv"
	"strings"
)

// attrLinkageName is DW_AT_MIPS_linkage_name, which NVIDIA's compilers use for a symbol.
const attrLinkageName dwarf.Attr = 0x2007

// FromDebugPTX returns the parameters of the functions in PTX that was compiled with -G, by symbol. It leaves out those that it
// cannot read.
func FromDebugPTX(ptx string) map[string][]*Type {
	sections := assemble(ptx)
	data, err := dwarf.New(sections[".debug_abbrev"], nil, nil, sections[".debug_info"], nil, nil, nil, sections[".debug_str"])
	if err != nil {
		return nil
	}
	functions, types := map[string][]*Type{}, debugTypes{}
	var symbol string // of the function whose entries these are
	for r, depth, within := data.Reader(), 0, 0; ; {
		e, err := r.Next()
		if err != nil || e == nil {
			return functions
		}
		switch {
		case e.Tag == 0:
			if depth--; depth < within {
				symbol = ""
			}
		case e.Tag == dwarf.TagSubprogram:
			if symbol, _ = e.Val(attrLinkageName).(string); symbol == "" {
				symbol, _ = e.Val(dwarf.AttrName).(string)
			}
			functions[symbol], within = []*Type{}, depth+1
		case e.Tag == dwarf.TagFormalParameter && symbol != "" && depth == within:
			offset, _ := e.Val(dwarf.AttrType).(dwarf.Offset)
			t, _ := data.Type(offset) // nil stands for an unknown type
			functions[symbol] = append(functions[symbol], types.convert(t))
		}
		if e.Children {
			depth++
		}
	}
}

var debugSection = regexp.MustCompile(`\.section\s+(\.debug_\w+)\s*\{([^}]*)\}`)

// assemble returns the bytes of the debug sections, which PTX has as lists of numbers and labels. An address in the code counts
// as zero.
func assemble(ptx string) map[string][]byte {
	found := debugSection.FindAllStringSubmatch(ptxNoise.ReplaceAllString(ptx, ""), -1)
	labels := map[string]uint64{}
	var sections map[string][]byte
	for range 2 { // the first time finds the labels
		sections = map[string][]byte{}
		for _, section := range found {
			data, size := sections[section[1]], 0
			for word := range strings.FieldsSeq(strings.ReplaceAll(section[2], ",", " ")) {
				if bits, isDirective := strings.CutPrefix(word, ".b"); isDirective {
					size, _ = strconv.Atoi(bits)
				} else if label, isLabel := strings.CutSuffix(word, ":"); isLabel {
					labels[label] = uint64(len(data))
				} else {
					value, _ := strconv.ParseInt(word, 0, 64)
					data = binary.LittleEndian.AppendUint64(data, uint64(value)+labels[word])[:len(data)+min(size/8, 8)]
				}
			}
			sections[section[1]] = data
		}
	}
	return sections
}

// debugTypes holds the types that have been converted, or are being: a struct may point to itself.
type debugTypes map[dwarf.Type]*Type

func (types debugTypes) convert(from dwarf.Type) *Type {
	if t := types[from]; t != nil {
		return t
	}
	if from == nil {
		return &Type{Name: "unknown"}
	}
	t := &Type{Name: cmp.Or(from.Common().Name, from.String()), Size: int(max(from.Size(), 0))}
	switch from := from.(type) {
	case *dwarf.QualType:
		return types.convert(from.Type)
	case *dwarf.TypedefType:
		return types.convert(from.Type)
	case *dwarf.PtrType:
		t = pointerTo(types.convert(from.Type))
	case *dwarf.ArrayType:
		t = arrayOf(types.convert(from.Type), int(max(from.Count, 0)))
	case *dwarf.FloatType:
		t.Kind = Float
	case *dwarf.IntType, *dwarf.UintType, *dwarf.CharType, *dwarf.UcharType, *dwarf.BoolType, *dwarf.EnumType:
		t.Kind = Integer
	case *dwarf.StructType:
		if t.Name, types[from] = from.StructName, t; from.Kind == "union" || from.Incomplete {
			break
		}
		t.Kind = Struct
		for _, f := range from.Field {
			if f.BitSize == 0 {
				t.Fields = append(t.Fields, Field{memberName(f.Name), int(f.ByteOffset), types.convert(f.Type)})
			}
		}
	}
	types[from] = t
	return t
}

// memberName drops the names that the compiler makes up for base classes.
func memberName(name string) string {
	if strings.HasPrefix(name, "__b_") {
		return ""
	}
	return name
}
