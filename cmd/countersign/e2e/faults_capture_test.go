//go:build faults && linux

package e2e

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// captureStopsBeforeCallsDo leaves a disk with too little room for capture, and enough for calls.
func captureStopsBeforeCallsDo(t *testing.T) {
	in := installFrom(t, shippedBinary)
	disk := mountSmallDisk(in)
	o := &office{in, newBank(t)}
	o.env = append(o.env, "BANK_SECRET="+bankSecret)
	o.apply(o.yaml("    trust_annotations: true\n", "    trust_annotations: true\n    capture: 2h\n"))
	o.serve()
	bot, user := o.agent("support-bot"), o.enrol(requester)
	bot.call("balance", `{"note":"with room"}`)
	values := "/transcripts/" + o.log().where("event", "mcp.tool.started")[0]["agentId"] + "?values=shown"
	callUntilShown := func(note, shown string) {
		eventually(t, shown, func() bool {
			assert.Contains(t, bot.call("balance", `{"note":"`+note+`"}`).text(), "ran balance")
			return strings.Contains(user.get(values).text(), shown)
		})
	}

	disk.leave(diskSize/4 - 2<<20)
	callUntilShown("without room", "since the disk was nearly full")
	assert.NoError(t, disk.filler.Truncate(0))
	callUntilShown("with room again", "with room again")
}
