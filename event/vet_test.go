package event_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVetReportsCopies(t *testing.T) {
	const pkg = "./testdata/copies"
	if _, err := os.Stat(pkg); err != nil {
		t.Skip("the test was built for a machine without the source")
	}
	out, err := exec.CommandContext(t.Context(), "go", "vet", pkg).CombinedOutput()
	require.Error(t, err)
	for _, name := range []string{"copiedEvent", "copiedHost", "copiedStamp"} {
		assert.Contains(t, string(out), "assignment copies lock value to "+name)
	}
}
