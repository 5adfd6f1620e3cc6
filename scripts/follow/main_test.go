package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFollowFailsWhereThePageIsWrong(t *testing.T) {
	for _, c := range []struct{ name, page, err string }{
		{"a file", "Save `a.go`:\n~~~go\nx\n~~~\n~~~console\n$ cat a.go\nx\n~~~", ""},
		{"abridged output", "~~~console\n$ seq 10 14\n1...\n...\n14\n~~~", ""},
		{"varying output", "~~~console\n$ echo Write at 0x1f 0.5s\nRead at  0x20 1.25s\n~~~", ""},
		{"a failure", "~~~console fails\n$ true\n$ false\n~~~", ""},
		{"other output", "\n~~~console\n$ echo 1\n2\n~~~", "page.md:2: echo 1: it printed"},
		{"more output", "~~~console\n$ seq 2\n1...\n~~~", "it printed"},
		{"another failure", "~~~console fails\n$ echo 1; false\n2\n~~~", "it printed"},
		{"an unexpected failure", "~~~console\n$ false\n~~~", "exit status 1"},
		{"an early failure", "~~~console fails\n$ false\n$ false\n~~~", "exit status 1"},
		{"a missing failure", "~~~console fails\n$ true\n~~~", "it succeeded"},
		{"a file with no name", "Save this:\n~~~go\nx\n~~~", "its file's name"},
		{"another language", "~~~sh\ntrue\n~~~", "cannot be checked"},
		{"no blocks", "Text.", "has no blocks"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			require.NoError(t, os.WriteFile("page.md", []byte(strings.ReplaceAll(c.page, "~~~", "```")), 0o666))
			if err := follow("page.md"); c.err == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.err)
			}
		})
	}
}
