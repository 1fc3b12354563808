package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

func TestOnlySlowStepsShowProgress(t *testing.T) {
	var out strings.Builder
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	p := newProgressLog(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: withoutTime})))
	var timePasses func()
	p.after = func(_ time.Duration, do func()) *time.Timer {
		timePasses = do
		return time.NewTimer(time.Hour)
	}

	p.report("quick", 0, 2)
	p.report("quick", 2, 2)
	timePasses()
	p.report("empty", 0, 0)
	timePasses()
	p.report("slow", 0, 8)
	p.report("slow", 2, 8)
	timePasses()
	p.report("slow", 8, 8)
	p.report("failed", 1, 8)
	p.stop()
	timePasses()
	assert.Equal(t, out.String(), "level=INFO msg=slow done=25%\nlevel=INFO msg=slow done=100%\n")
}
