package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid/braid/gpu/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachDeviceIsDescribed(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(sim.New(sim.Devices(2), sim.Memory(1<<20, 2<<20)), &out))
	assert.Regexp(t, `(?s)^device 0 .*0000:1a:00.0.* 1 MiB.*\ndevice 1 .*0000:1b:00.0.* 2 MiB`, out.String())
}
