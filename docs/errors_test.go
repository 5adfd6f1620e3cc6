package docs_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	messageTable = regexp.MustCompile(`(?m)^\| Braid says \|.*\n\|---.*\n((?:\|.*\n)+)`)
	quoted       = regexp.MustCompile("^\\| `([^`]+)`")
)

// libraryStrings returns the string literals of the library and of braidc, one on each line.
func libraryStrings(t *testing.T) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := d.Name()
		if d.IsDir() && name != ".." && (name[0] == '.' || slices.Contains([]string{"testdata", "examples", "bench"}, name)) {
			return fs.SkipDir
		}
		if filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || name == "braid_kernels.go" {
			return nil
		}
		text, err := os.ReadFile(path)
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(text)), text, nil, 0)
		for _, tok, literal := s.Scan(); tok != token.EOF; _, tok, literal = s.Scan() {
			if value, err := strconv.Unquote(literal); tok == token.STRING && err == nil {
				all.WriteString(value + "\n")
			}
		}
		return err
	}))
	return all.String()
}

func TestTheCommonErrorsQuoteRealMessages(t *testing.T) {
	page, err := os.ReadFile("errors.md")
	require.NoError(t, err)
	tables, messages := messageTable.FindAllStringSubmatch(string(page), -1), libraryStrings(t)
	require.NotEmpty(t, tables)
	for _, table := range tables {
		for row := range strings.Lines(table[1]) {
			m := quoted.FindStringSubmatch(row)
			require.NotNil(t, m, "this row quotes no message: %s", row)
			pattern := strings.ReplaceAll(regexp.QuoteMeta(m[1]), `\.\.\.`, ".*")
			assert.True(t, regexp.MustCompile(pattern).MatchString(messages), "no message has %q", m[1])
		}
	}
}
