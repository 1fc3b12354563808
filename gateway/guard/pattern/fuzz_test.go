package pattern

import (
	"regexp"
	"testing"
)

// FuzzPattern checks that a Pattern finds what package regexp does.
func FuzzPattern(f *testing.F) {
	f.Add(`(?i)\bemp-(\d+)$`, "an EMP-1 and emp-22")
	f.Fuzz(func(t *testing.T, expression, text string) {
		if _, err := regexp.Compile(expression); err == nil {
			expectSame(t, MustCompile(expression), text)
		}
	})
}
