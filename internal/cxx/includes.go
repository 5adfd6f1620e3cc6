package cxx

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// The most that a source may include of the user's headers.
const (
	maxHeaders     = 10_000
	maxHeaderBytes = 256 << 20
)

var includeLine = regexp.MustCompile(`(?m)^([ \t]*#[ \t]*include[ \t]*)("[^"\n]+"|<[^>\n]+>)`)

// Gather reads the headers that source includes from a file system, directly or not. headers may be nil.
//
// A name in quotes is looked for beside the file that includes it, and then any name at the root. NVRTC takes headers by the
// exact text of their names, so the texts that Gather returns name each header by its whole path, which begins with "./".
// Other names get angle brackets, so that NVRTC does not look for them in the working directory.
func Gather(source string, headers fs.FS) (_ string, files map[string]string, err error) {
	if source = trimMark(source); headers == nil {
		return source, nil, nil
	}
	g := &gatherer{from: headers, files: map[string]string{}, room: maxHeaderBytes}
	source = g.rewrite(source, ".")
	for ; len(g.unread) > 0 && g.err == nil; g.unread = g.unread[1:] {
		name := g.unread[0]
		g.files[name] = g.rewrite(g.files[name], path.Dir(name))
	}
	return source, g.files, g.err
}

// trimMark drops a byte-order mark, which nvcc accepts and NVRTC does not.
func trimMark(text string) string { return strings.TrimPrefix(text, "\ufeff") }

type gatherer struct {
	from   fs.FS
	files  map[string]string
	unread []string // files whose own includes have not been followed
	room   int64
	err    error
}

func (g *gatherer) rewrite(text, dir string) string {
	return renameIncludes(text, func(name string, quoted bool) string {
		name = strings.ReplaceAll(name, `\`, "/")
		candidates := []string{path.Clean(name)}
		if quoted && !path.IsAbs(name) {
			candidates = []string{path.Join(dir, name), candidates[0]}
		}
		for _, candidate := range candidates {
			if g.load(candidate) {
				return `"./` + candidate + `"`
			}
		}
		return "<" + name + ">" // it may be the toolkit's, or under a false #if
	})
}

// renameIncludes gives each #include line the name that rename returns, with its quotes or brackets, unless that is "".
func renameIncludes(text string, rename func(name string, quoted bool) string) string {
	return includeLine.ReplaceAllStringFunc(text, func(line string) string {
		m := includeLine.FindStringSubmatch(line)
		return m[1] + cmp.Or(rename(m[2][1:len(m[2])-1], m[2][0] == '"'), m[2])
	})
}

// load reports whether the file system has a header.
func (g *gatherer) load(name string) bool {
	if _, loaded := g.files["./"+name]; loaded || g.err != nil {
		return loaded
	}
	if info, err := fs.Stat(g.from, name); err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && info.IsDir() {
		return false
	}
	text, err := g.read(name)
	switch g.room -= int64(len(text)); {
	case err != nil:
		g.err = fmt.Errorf("reading its Headers: %w", err)
	case g.room < 0 || len(g.files) == maxHeaders:
		g.err = fmt.Errorf("it includes more than %d files or %d MiB of its Headers", maxHeaders, maxHeaderBytes>>20)
	case strings.ContainsRune(text, 0):
		g.err = fmt.Errorf("the header %q has a NUL byte in it: save it as UTF-8", name)
	default:
		g.files["./"+name], g.unread = trimMark(text), append(g.unread, "./"+name)
	}
	return g.err == nil
}

func (g *gatherer) read(name string) (string, error) {
	file, err := g.from.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, g.room+1))
	return string(text), err
}
