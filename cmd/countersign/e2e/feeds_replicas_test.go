//go:build postgres

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

func TestReplicasFeedAndAreFollowedUntilARestore(t *testing.T) {
	f := openFleet(t)
	backup := filepath.Join(f.home, "backup")
	f.run("backup", backup)
	s := f.addSIEM()
	follower, printed := f.follow()
	token := f.token("support-bot")
	for _, r := range f.replicas {
		r.connect(client{token: token}).call("refund", `{"amount":25}`).is("pending")
	}
	s.holdsTheLogOf(f.installation)

	f.database.crash()
	follower.await(`(will try again)`)
	f.database.start()
	f.token("support-bot")
	s.holdsTheLogOf(f.installation)
	for _, r := range f.replicas {
		r.process.stop()
	}
	whole := f.run("audit", "export")
	eventually(t, "the followed export is whole", func() bool { return printed.String() == whole+"\n" })

	f.database.sql(`DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
	f.run("restore", backup)
	follower.exits(1)
	assert.Contains(t, follower.output.String(), "the log has been replaced")
}
