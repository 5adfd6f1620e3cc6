package gputest

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// turnVariable is set for the processes that a test starts, which share its turn.
const turnVariable = "BRAID_TEST_HAS_GPU"

// awaitTurn waits until no other package's tests use the GPU, and keeps them waiting until this process ends. go test
// runs packages side by side, but some tests fill the device's memory, and others measure it.
func awaitTurn() error {
	if os.Getenv(turnVariable) != "" {
		return nil
	}
	path := filepath.Join(os.TempDir(), fmt.Sprintf("braid-gpu-tests-%d.lock", os.Getuid()))
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600) // no os.File, which the collector would close
	if err == nil {
		err = unix.Flock(fd, unix.LOCK_EX)
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	return os.Setenv(turnVariable, "1")
}
