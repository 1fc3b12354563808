//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// readerHasLeft reports whether a file is a pipe that nobody reads any more. It writes nothing.
func readerHasLeft(file *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}} //nolint:gosec // a descriptor is small
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
