//go:build !linux

package gputest

// awaitTurn has nothing to wait for where there is no CUDA.
func awaitTurn() error { return nil }
