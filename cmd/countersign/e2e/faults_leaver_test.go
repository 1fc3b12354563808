//go:build faults && linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test checks that the commands which take access away work on a full disk.

func TestFaultAFullDiskLetsCommandsRevokeAndDisable(t *testing.T) {
	in := installFrom(t, shippedBinary)
	disk := mountSmallDisk(in)
	o := &office{in, newBank(t)}
	o.env = append(o.env, "BANK_SECRET="+bankSecret)
	o.apply(o.yaml())
	o.serve()
	leaked, leavers := o.token("support-bot"), o.token("night-bot")
	eventually(t, "the reserve to be laid down", func() bool {
		reserve, err := os.Stat(filepath.Join(in.data, "reserve"))
		return err == nil && reserve.Size() == diskSize/32
	})

	disk.fillToTheLastByte()
	o.run("token", "list", "support-bot")
	o.run("token", "revoke", leaked)
	o.process.stop()
	disk.fillToTheLastByte()
	o.run("user", "disable", requester)

	assert.NoError(t, disk.filler.Truncate(0))
	o.serve()
	o.balance(leaked).is(http.StatusUnauthorized)
	o.balance(leavers).is(http.StatusUnauthorized)
	assert.Equal(t, len(o.log().where("event", "token.deleted")), 2)
}
