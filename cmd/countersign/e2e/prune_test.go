package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test checks pruning on the first release's data folder, which has no origins.

func TestALeaverIsPrunedFromTheFirstReleasesData(t *testing.T) {
	t.Parallel()
	in := install(t)
	in.env = append(in.env, "BANK_SECRET="+bankSecret)
	assert.NoError(t, os.CopyFS(in.data, os.DirFS("testdata/formats/1")))
	assert.NoError(t, os.Chmod(in.data, 0o700))
	exported := in.run("export")
	assert.Contains(t, exported, treasurer)
	file := in.write("file.yaml", strings.Replace(exported, treasurer, "successor@example.com", 1))
	assert.Contains(t, in.run("apply", file, "--prune"), "deleted  user "+treasurer, "Made 2 changes.")
}
