package signature

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotFound is the error of a name that no kernel has.
var ErrNotFound = errors.New("its code has no kernel of that name")

// maxListed is how many kernels an error names.
const maxListed = 12

// Find returns the symbol that a name stands for. The name may be the symbol, or its C++ name. One without template
// arguments may leave out namespaces, if only one kernel is then left. One with them may not: it could also stand for an instance
// that is yet to be made.
func Find(symbols []string, name string) (string, error) {
	if slices.Contains(symbols, name) {
		return name, nil
	}
	want := squeeze(name)
	var exact, loose []string
	for _, symbol := range symbols {
		full, _ := Demangle(symbol)
		full = squeeze(full)
		bare, _, _ := strings.Cut(full, "<")
		switch {
		case full == want:
			exact = append(exact, symbol)
		case strings.HasSuffix("::"+bare, "::"+want):
			loose = append(loose, symbol)
		}
	}
	if len(exact) == 0 {
		exact = loose
	}
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(exact) > 1:
		return "", fmt.Errorf("several kernels have that name, so give the full name or the symbol of one: %s", list(exact))
	case len(symbols) == 0:
		return "", fmt.Errorf("%w, or of any other", ErrNotFound)
	}
	return "", fmt.Errorf("%w. It has %s", ErrNotFound, list(symbols))
}

func squeeze(name string) string { return strings.Join(strings.Fields(name), "") }

func list(symbols []string) string {
	var names []string
	for _, symbol := range slices.Sorted(slices.Values(symbols))[:min(len(symbols), maxListed)] {
		if name, _ := Demangle(symbol); name != symbol {
			symbol = fmt.Sprintf("%.200s (%.200s)", name, symbol)
		}
		names = append(names, symbol)
	}
	if more := len(symbols) - maxListed; more > 0 {
		names = append(names, fmt.Sprint("and ", more, " more"))
	}
	return strings.Join(names, ", ")
}

// VariableSymbols returns the symbols that a variable with a C++ name, such as "ns::table", may have.
func VariableSymbols(name string) []string {
	parts := strings.Split(name, "::")
	var scope string
	for _, part := range parts[:len(parts)-1] {
		scope += fmt.Sprint(len(part), part)
	}
	last := fmt.Sprint(len(parts[len(parts)-1]), parts[len(parts)-1])
	if scope == "" {
		return []string{name, "_ZL" + last}
	}
	return []string{"_ZN" + scope + last + "E", "_ZN" + scope + "L" + last + "E"}
}
