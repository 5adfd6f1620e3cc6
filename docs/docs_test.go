// Package docs_test checks the manual against the code.
package docs_test

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	symbol  = regexp.MustCompile(`[^\w -]`)
	test    = regexp.MustCompile(`\b(?:Test|Fuzz|Benchmark|Example)[A-Z_]\w+`)
)

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// anchors returns those that GitHub makes of a page's headings.
func anchors(t *testing.T, page string) (all []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, m := range heading.FindAllStringSubmatch(string(text), -1) {
		all = append(all, strings.ReplaceAll(strings.ToLower(symbol.ReplaceAllString(m[1], "")), " ", "-"))
	}
	return all
}

func TestThePagesQuoteCodeThatCompilesAndNameWhatExists(t *testing.T) {
	var source strings.Builder
	require.NoError(t, filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && d.Name() != ".." && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		source.WriteString(squeeze(string(text)))
		return err
	}))
	// The tutorial's code counts as source, since scripts/install-check builds and runs it from the page.
	tutorial, err := os.ReadFile("tutorial.md")
	require.NoError(t, err)
	for _, m := range goBlock.FindAllStringSubmatch(string(tutorial), -1) {
		source.WriteString(squeeze(m[1]))
	}
	pages, err := filepath.Glob("*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, m := range goBlock.FindAllStringSubmatch(string(text), -1) {
			assert.True(t, strings.Contains(source.String(), squeeze(m[1])), "%s has code that is in no Go file:\n%s", page, m[1])
		}
		for _, m := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(string(text), ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(m[1], filepath.Base(page)))
			if _, err := os.Stat(target); assert.NoError(t, err, page) && m[2] != "" {
				assert.Contains(t, anchors(t, target), m[2], "%s links to %s", page, target)
			}
		}
		for _, name := range test.FindAllString(string(text), -1) {
			assert.True(t, strings.Contains(source.String(), "func "+name+"("), "%s names %s", page, name)
		}
	}
}
