package check_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/check"
	"github.com/countersign-mcp/countersign/gateway/admin/lock"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestMain(m *testing.M) {
	upstreamtest.RunChild()
	m.Run()
}

// The program of this server is known only through a variable, so check could not run it.
func TestTwoCheckoutsOfAStdioServerAreAlike(t *testing.T) {
	argv := upstreamtest.Child(upstreamtest.SDK, "2025-11-25").Argv()
	yaml := `servers: [{name: child, command: ["${PROGRAM}", ` + strings.Join(argv[1:], ", ") + `]}]`
	pool := upstream.NewPool(upstream.Options{})
	defer pool.Close()

	checkOut := func(subfolder string) *check.Subject {
		folder := t.TempDir()
		assert.NoError(t, os.MkdirAll(filepath.Join(folder, subfolder), 0o700))
		assert.NoError(t, os.WriteFile(filepath.Join(folder, subfolder, "c.yaml"), []byte(yaml), 0o600))
		file := assert.Must(manifest.Read(folder, func(string) string { return argv[0] }))
		locked := assert.Must(lock.Read(folder))
		changes := assert.Must(locked.Update(t.Context(), file, admin.NewServerReader(pool), nil))
		if changes[0].Verb != lock.Added || changes[0].Tools == 0 {
			t.Fatalf("lock did %+v", changes)
		}
		assert.NoError(t, locked.Write())
		subject := assert.Must(check.Open(folder))
		assert.Must(subject.Check(t.Context(), time.Time{}))
		return subject
	}
	old := checkOut("servers")
	assert.Equal(t, len(assert.Must(checkOut("servers").Loosenings(old))), 0)
	assert.Contains(t, strings.Join(assert.Must(checkOut("moved").Loosenings(old)), "\n"), "reached in another way")
}
