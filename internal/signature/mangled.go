package signature

import (
	"strconv"
	"strings"
)

// This is the part of the Itanium C++ ABI's mangling that kernels' names need. Expressions are not in it.

// maxMangled bounds a symbol that is read, and the name of any type in it. A name can double with each few bytes.
const maxMangled = 1 << 14

var builtins = map[byte]*Type{
	'v': {Name: "void"}, 'b': {"bool", Integer, 1, nil, nil}, 'c': {"char", Integer, 1, nil, nil},
	'a': {"signed char", Integer, 1, nil, nil}, 'h': {"unsigned char", Integer, 1, nil, nil},
	's': {"short", Integer, 2, nil, nil}, 't': {"unsigned short", Integer, 2, nil, nil},
	'i': {"int", Integer, 4, nil, nil}, 'j': {"unsigned int", Integer, 4, nil, nil},
	'l': {"long", Integer, 8, nil, nil}, 'm': {"unsigned long", Integer, 8, nil, nil},
	'x': {"long long", Integer, 8, nil, nil}, 'y': {"unsigned long long", Integer, 8, nil, nil},
	'n': {"__int128", Integer, 16, nil, nil}, 'o': {"unsigned __int128", Integer, 16, nil, nil},
	'f': {"float", Float, 4, nil, nil}, 'd': {"double", Float, 8, nil, nil},
}

// Demangle returns the C++ name of a kernel's symbol, such as "ns::k<float, 3>", and its parameters. The parameters are nil
// if they cannot be read, and the name is then as much as can. A symbol that is not mangled is its own name.
func Demangle(symbol string) (name string, params []*Type) {
	rest, mangled := strings.CutPrefix(symbol, "_Z")
	if !mangled || len(symbol) > maxMangled {
		return symbol, nil
	}
	d := &demangler{rest: rest}
	name, args := d.name(false)
	if name == "" {
		return symbol, nil
	}
	if d.templateArgs = args; args != nil {
		d.parseType() // a template's symbol has its result, which is void
	}
	for params = []*Type{}; d.rest != "" && d.rest != "v" && !d.failed; {
		params = append(params, d.parseTypes()...)
	}
	if d.failed {
		return name, nil
	}
	return name, params
}

// demangler reads a symbol from left to right. Once it has failed, it has nothing left to read.
type demangler struct {
	rest   string
	failed bool
	// earlier holds what a substitution can refer to: names and types in the order in which they ended.
	earlier      []*Type
	templateArgs [][]*Type // of the kernel; a pack has any number of types
}

func (d *demangler) fail() *Type {
	d.rest, d.failed = "", true
	return &Type{}
}

func (d *demangler) skip(prefix string) (found bool) {
	d.rest, found = strings.CutPrefix(d.rest, prefix)
	return found
}

func (d *demangler) remember(t *Type) *Type {
	if d.earlier = append(d.earlier, t); len(t.Name) > maxMangled {
		return d.fail()
	}
	return t
}

// number returns -1 if there is none.
func (d *demangler) number() int {
	end := len(d.rest) - len(strings.TrimLeft(d.rest, "0123456789"))
	n, err := strconv.ParseUint(d.rest[:end], 10, 24)
	if d.rest = d.rest[end:]; err != nil {
		return -1
	}
	return int(n)
}

// index reads the number of a substitution or a template parameter, in which "_" is the first and "0_" the second.
func (d *demangler) index(base, limit int) (i int, ok bool) {
	digits, rest, found := strings.Cut(d.rest, "_")
	d.rest = rest
	if digits == "" {
		return 0, found && limit > 0
	}
	n, err := strconv.ParseUint(digits, base, 24)
	return int(n) + 1, found && err == nil && int(n)+1 < limit
}

// name reads the name of a type or of the kernel, and returns the template arguments of its last part, if that has any.
func (d *demangler) name(ofType bool) (name string, args [][]*Type) {
	nested := d.skip("N")
	for !d.failed {
		isNew := true
		switch args = nil; {
		case d.skip("St"):
			name = "std"
			continue
		case name == "" && (strings.HasPrefix(d.rest, "S") || strings.HasPrefix(d.rest, "T")):
			name, isNew = d.reference().Name, false
		case name != "" && d.skip("I"):
			var text string
			if args, text = d.arguments(); !d.failed {
				name += "<" + text + ">"
			}
		default:
			name = d.qualify(name)
		}
		ended := nested && d.skip("E") || !nested && (args != nil || !strings.HasPrefix(d.rest, "I"))
		if isNew && (ofType || !ended) {
			d.remember(named(name))
		}
		if ended {
			break
		}
	}
	return name, args
}

// qualify reads an identifier, and returns it within scope.
func (d *demangler) qualify(scope string) string {
	d.skip("L") // internal linkage
	n := d.number()
	if n <= 0 || n > len(d.rest) {
		d.fail()
		return scope
	}
	identifier := d.rest[:n]
	if d.rest = d.rest[n:]; scope == "" {
		return identifier
	}
	return scope + "::" + identifier
}

// reference reads a substitution or a template parameter.
func (d *demangler) reference() *Type {
	if d.skip("S") {
		if i, ok := d.index(36, len(d.earlier)); ok {
			return d.earlier[i]
		}
	} else if d.skip("T") {
		if i, ok := d.index(10, len(d.templateArgs)); ok && len(d.templateArgs[i]) == 1 {
			return d.remember(d.templateArgs[i][0])
		}
	}
	return d.fail()
}

// arguments reads template arguments up to their end. The result is not nil.
func (d *demangler) arguments() (args [][]*Type, text string) {
	var names []string
	for args = [][]*Type{}; !d.skip("E") && !d.failed; {
		var arg []*Type
		switch {
		case d.skip("J"):
			pack, _ := d.arguments()
			for _, member := range pack {
				arg = append(arg, member...)
			}
		case d.skip("L"):
			arg = []*Type{d.literal()}
		default:
			arg = []*Type{d.parseType()}
		}
		for _, t := range arg {
			names = append(names, t.Name)
		}
		args = append(args, arg)
	}
	return args, strings.Join(names, ", ")
}

// literal reads a number or a truth value, and returns it as a type's name.
func (d *demangler) literal() *Type {
	t := d.parseType()
	value, rest, found := strings.Cut(d.rest, "E")
	if d.rest = rest; !found || strings.Trim(value, "n0123456789") != "" {
		return d.fail()
	}
	if t == builtins['b'] {
		return &Type{Name: strconv.FormatBool(value != "0")}
	}
	return &Type{Name: strings.Replace(value, "n", "-", 1)}
}

// parseTypes reads a parameter, or the expansion of a pack that is used as it is.
func (d *demangler) parseTypes() []*Type {
	if !d.skip("DpT") {
		return []*Type{d.parseType()}
	}
	i, ok := d.index(10, len(d.templateArgs))
	if !ok || d.rest != "" {
		return []*Type{d.fail()}
	}
	return d.templateArgs[i]
}

func (d *demangler) parseType() *Type {
	if d.rest == "" {
		return d.fail()
	}
	switch first := d.rest[0]; {
	case builtins[first] != nil:
		d.rest = d.rest[1:]
		return builtins[first]
	case strings.IndexByte("rVK", first) >= 0:
		d.rest = strings.TrimLeft(d.rest, "rVK")
		return d.remember(d.parseType())
	case d.skip("P") || d.skip("R"):
		return d.remember(pointerTo(d.parseType()))
	case d.skip("A"):
		if n := d.number(); n >= 0 && d.skip("_") {
			return d.remember(arrayOf(d.parseType(), n))
		}
		return d.fail()
	case first == 'T' || first == 'S' && !strings.HasPrefix(d.rest, "St"):
		t := d.reference()
		if d.skip("I") {
			_, text := d.arguments()
			return d.remember(named(t.Name + "<" + text + ">"))
		}
		return t
	}
	name, _ := d.name(true)
	return named(name)
}
