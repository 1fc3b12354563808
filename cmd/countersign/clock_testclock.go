//go:build testclock

package main

import (
	"os"
	"strings"
	"time"
)

// clock runs ahead by the duration, such as 1h30m, in the file that COUNTERSIGN_TEST_CLOCK names.
// It reads the file each time, so that a test can move the clock of a running program.
func clock() time.Time {
	text, _ := os.ReadFile(os.Getenv("COUNTERSIGN_TEST_CLOCK")) //nolint:gosec // only in a build for tests
	ahead, _ := time.ParseDuration(strings.TrimSpace(string(text)))
	return time.Now().Add(ahead)
}
