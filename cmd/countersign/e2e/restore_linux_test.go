package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests restore a backup into a folder whose key file has another key, and cannot simply be written.

// mountKey runs the program from now on with a file mounted as its key file, as a container's secret is.
func mountKey(in *installation, source, options string) {
	unshare := need(in.t, "unshare", "unshare")
	script := fmt.Sprintf(`#!/bin/sh
exec %s --map-root-user --mount sh -ec 'mount --bind -o %s %s %s; exec "$0" "$@"' %s "$@"
`, unshare, options, source, filepath.Join(in.data, "countersign.key"), in.binary)
	// A file that this process has had open for writing can be busy, if another test forks meanwhile.
	in.binary = filepath.Join(in.home, "mounted")
	script = in.write("mounted.sh", script)
	assert.NoError(in.t, exec.CommandContext(in.t.Context(), "install", script, in.binary).Run())
}

func TestARestoreOverAnotherKeyLosesNeitherKey(t *testing.T) {
	t.Parallel()
	first := install(t)
	first.apply("users: [{email: backed-up@example.com, role: admin}]")
	backup := filepath.Join(first.home, "backup")
	first.run("backup", backup)
	backupKey := first.run("key", "fingerprint")

	for name, c := range map[string]struct {
		mount        string
		hasDatabase  bool
		keepsKeyFile bool
	}{
		"a read-only file":                  {},
		"a read-only mount":                 {mount: "ro", keepsKeyFile: true},
		"a read-only mount with a database": {mount: "ro", keepsKeyFile: true, hasDatabase: true},
		"a writable mount":                  {mount: "rw"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := install(t)
			in.apply("users: [{email: replaced@example.com, role: admin}]")
			otherKey := in.run("key", "fingerprint")
			if !c.hasDatabase {
				for _, path := range assert.Must(filepath.Glob(filepath.Join(in.data, "countersign.db*"))) {
					assert.NoError(t, os.Remove(path))
				}
			}
			keyFile := filepath.Join(in.data, "countersign.key")
			secret := in.write("secret", string(assert.Must(os.ReadFile(keyFile))))
			if c.mount == "" {
				assert.NoError(t, os.Chmod(keyFile, 0o400))
			} else {
				mountKey(in, secret, c.mount)
			}

			said := in.run("restore", backup)
			assert.Contains(t, said, "The key is now the backup's, "+backupKey)
			assert.Contains(t, in.run("export"), "backed-up@example.com")
			replaced := assert.Must(filepath.Glob(filepath.Join(in.data, "replaced-*")))[0]
			assert.Equal(t, in.run("key", "fingerprint", filepath.Join(replaced, "countersign.key")), otherKey)
			if c.hasDatabase {
				assert.Contains(t, in.run("export", "--data", replaced), "replaced@example.com")
			}

			assert.Equal(t, strings.Contains(said, "cannot be replaced"), c.keepsKeyFile, said)
			if c.keepsKeyFile {
				// The operator does as they were told.
				newKey := keyFile + ".new-" + backupKey
				assert.Contains(t, said, newKey)
				assert.NoError(t, os.WriteFile(secret, assert.Must(os.ReadFile(newKey)), 0o600))
				assert.Contains(t, in.run("export"), "backed-up@example.com")
			}
			assert.Equal(t, in.run("key", "fingerprint", keyFile), backupKey)
			assert.Items(t, "new keys that are left", assert.Must(filepath.Glob(keyFile+".new-*")))
		})
	}
}
