// Follow does what a tutorial in Markdown tells its reader to do, in the current folder, and fails where the result
// differs from the page. scripts/install-check runs it on docs/tutorial.md.
//
// Usage:
//
//	follow PAGE
//
// The language of a fenced block says what it is:
//
//   - "go" is a whole file. The text before the block must end with the file's name, as in "Save it as `main.go`:".
//   - "console" has commands, each after "$ " and followed by all that it prints. Each runs in a new shell, and must succeed.
//   - "console fails" is the same, but its last command must fail.
//
// Any other block is an error, so nothing on the page goes unchecked. In output, "..." stands for any text within a line,
// or for any number of lines if it is alone on its line. The amount of space within a line does not count, nor do durations
// and the details of a race report that change from run to run.
//
// Commands run without cgo, unless they have the flag -race, which needs it.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

var (
	fileName = regexp.MustCompile("`(\\w+\\.go)`[^`.]*:$")
	// varying matches a duration, an address, a goroutine's number, and which access of a race came first.
	varying = regexp.MustCompile(`\b(\d+\.\d+s|0x[0-9a-f]+|goroutine \d+|([Rr]ead|[Ww]rite) at)\b`)
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: follow PAGE")
		os.Exit(2)
	}
	if err := follow(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func follow(page string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	parts := strings.Split(string(text), "```") // prose and blocks alternate
	if len(parts) == 1 || len(parts)%2 == 0 {
		return fmt.Errorf("%s has no blocks, or one that is not closed", page)
	}
	line := 1
	for i, part := range parts {
		if i%2 == 1 {
			if err := doBlock(parts[i-1], part); err != nil {
				return fmt.Errorf("%s:%d: %w", page, line, err)
			}
		}
		line += strings.Count(part, "\n")
	}
	return nil
}

// doBlock saves a block's file, or runs its commands. prose is the text since the previous block.
func doBlock(prose, block string) error {
	switch language, body, _ := strings.Cut(block, "\n"); language {
	case "go":
		name := fileName.FindStringSubmatch(strings.TrimSpace(prose))
		if name == nil {
			return errors.New("the text before this code must end with its file's name, as in \"Save it as `main.go`:\"")
		}
		return os.WriteFile(name[1], []byte(body), 0o666)
	case "console", "console fails":
		body, ok := strings.CutPrefix(body, "$ ")
		if !ok {
			return errors.New(`this block must start with a command, after "$ "`)
		}
		steps := strings.Split(body, "\n$ ")
		for i, step := range steps {
			command, want, _ := strings.Cut(step, "\n")
			if err := run(command, want, language == "console fails" && i == len(steps)-1); err != nil {
				return fmt.Errorf("%s: %w", command, err)
			}
		}
		return nil
	default:
		return fmt.Errorf("a block of %q cannot be checked: use go, console or console fails", language)
	}
}

func run(command, want string, mustFail bool) error {
	fmt.Println("$", command)
	cgo := "CGO_ENABLED=0"
	if strings.Contains(command, " -race") {
		cgo = "CGO_ENABLED=1"
	}
	cmd := exec.Command("sh", "-c", command)
	cmd.Env = append(os.Environ(), cgo)
	got, err := cmd.CombinedOutput()
	switch {
	case err != nil && !mustFail:
		return fmt.Errorf("%w:\n%s", err, got)
	case err == nil && mustFail:
		return fmt.Errorf("it succeeded, but the page says that it fails:\n%s", got)
	case !matches(string(got), want):
		return fmt.Errorf("it printed\n%s\nbut the page shows\n%s", got, want)
	}
	return nil
}

// matches reports whether got is the output that want shows.
func matches(got, want string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(normalize(want)) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `.*`))
		}
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(normalize(got))
}

// normalize masks what varies, and leaves one space between the words of each line and a newline after the last.
func normalize(text string) string {
	var out strings.Builder
	for line := range strings.Lines(varying.ReplaceAllString(text, "#")) {
		out.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return out.String()
}
