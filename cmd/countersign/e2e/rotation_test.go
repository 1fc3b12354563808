package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests rotate the key, and restore backups with and without it.

func TestWhatOutlastsARotation(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	o.apply("channels: [{name: hook, type: webhook, url: 'http://127.0.0.1:1/hook', allow_private: true}]")
	token, approver, app := o.token("support-bot"), o.enrol(controller), o.registeredApp("App")
	user := o.enrol(requester)
	issued := app.connect(user, "desktop")
	bot := o.connect(client{token: token})
	ran, waiting := bot.call("refund", `{"amount":1}`).is("pending"), bot.call("refund", `{"amount":2}`).is("pending")
	approver.approve(ran, "once").accepted()
	bot.passes("balance", `{"note":"same"}`)
	publicKey, old := o.run("audit", "key"), o.run("key", "fingerprint")
	checkpoint := o.write("checkpoint", o.run("audit", "checkpoint")+"\n")
	consent := o.log("--ledger").column("consentId")
	receipt := o.write("receipt", o.run("audit", "receipt", consent))
	assert.Contains(t, o.try("key", "rotate").stderr, "already serving")
	o.process.stop()

	said := o.run("key", "rotate")
	fingerprint := o.run("key", "fingerprint")
	assert.Contains(t, said, "The key "+fingerprint+" replaces "+old, "--without-key", "hook (tenant default): whpk_")
	assert.Contains(t, o.log().where("event", "installation.key_rotated").column("subject"), old, fingerprint)
	o.serve()
	approver.get("/requests/" + waiting).is(http.StatusSeeOther)
	approver.signIn(controller)
	approver.approve(waiting, "once").accepted()
	bot = o.connect(client{token: token})
	assert.Equal(t, bot.call("refund", `{"amount":1}`).is("approved"), ran)
	assert.Equal(t, bot.call("refund", `{"amount":2}`).is("approved"), waiting)
	bot.passes("balance", `{"note":"same"}`)
	hashes := strings.Fields(o.log().where("event", "mcp.tool.started").where("tool", "balance").column("inputHash"))
	assert.Items(t, "inputHash", hashes, hashes[0], hashes[0])

	o.balance(issued.Access).is(http.StatusUnauthorized)
	assert.Equal(t, app.refresh(issued.Refresh).Error, "invalid_grant")
	assert.Equal(t, len(o.log().where("event", "token.deleted")), 1, "authorizations that have ended")
	user.signIn(requester)
	o.balance(app.connect(user, "laptop").Access).is(http.StatusOK) // The client's id still works.

	o.run("audit", "verify", "--public-key", publicKey, "--checkpoint", checkpoint, "--checkpoint", receipt)
	o.run("audit", "verify", "--public-key", publicKey, receipt)
	export := o.write("log.jsonl", o.run("audit", "export", "--format", "jsonl")+"\n")
	o.run("audit", "verify", "--public-key", publicKey, "--checkpoint", checkpoint, export)
}

func TestAPasskeyAndItsReceiptsOutlastARotationAndAnArchiving(t *testing.T) {
	t.Parallel()
	approver, o, auditor := openBrowser(t), openOffice(t), install(t)
	app := approver.signInWithCode(o.installation)
	approver.visit(o.url + "/account")
	approver.follow("[data-passkey=create]")
	token, publicKey := o.token("support-bot"), o.run("audit", "key")

	receipts := map[string]string{} // by their paths
	download := func(path string) string {
		return approver.eval(fmt.Sprintf(`fetch(%q).then(reply => reply.text())`, path))
	}
	useBothFactors := func() {
		bot := o.connect(client{token: token})
		app.signIn(controller)
		o.approvedRefund(bot, app)

		approver.visit(o.url + "/requests/" + bot.call("refund", small).is("pending"))
		approver.follow("[data-passkey=get]")
		bot.call("refund", small).is("approved")
		path := approver.eval(`document.querySelector("#timeline .receipt").pathname`)
		receipts[path] = download(path)
		for path, first := range receipts {
			assert.Equal(t, download(path), first, path)
			report := auditor.run("audit", "verify", "--public-key", publicKey, auditor.write("receipt.json", first))
			assert.Contains(t, report, "Verified", "A passkey signed")
		}
	}
	useBothFactors()

	approver.visit("about:blank") // An open page would report that the gateway has stopped.
	o.process.stop()
	o.run("key", "rotate")
	o.serve()
	approver.visit(o.url + "/login")
	approver.follow("[data-passkey=get]")
	useBothFactors()

	assert.Contains(t, o.archiveAll(filepath.Join(o.home, "archive")), "records 1 to")
	approver.follow(`form[action="/logout"] button`)
	approver.follow("[data-passkey=get]")
	useBothFactors()
	assert.Equal(t, o.log("--ledger").column("approvalMethod"), "totp passkey totp passkey totp passkey")
}

func TestARestoreBringsBackNoRotatedKey(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	night, approver := o.token("night-bot"), o.enrol(controller)
	before, keyless := filepath.Join(o.home, "before"), filepath.Join(o.home, "keyless")
	old := o.run("key", "fingerprint")
	o.run("backup", before)
	assert.Contains(t, o.run("backup", keyless, "--without-key"), old, "hashes of their passwords")
	o.process.stop()
	oldKey := regexp.MustCompile(`That is in (\S+)\. `).FindStringSubmatch(o.run("key", "rotate"))[1]
	rotated := o.run("key", "fingerprint")
	o.apply(o.yaml("name: night-bot,", "name: night-bot, disabled: true,"))

	moved := filepath.Join(o.home, "old.key")
	assert.NoError(t, os.Rename(oldKey, moved))
	assert.Contains(t, o.try("restore", keyless).stderr, old, "--key")
	assert.Contains(t, o.try("restore", keyless, "--key", filepath.Join(o.data, "countersign.key")).stderr, old, rotated)
	for _, args := range [][]string{{"restore", keyless, "--key", moved}, {"restore", before}} {
		said := o.run(args...)
		assert.Contains(t, said, "agent night-bot: stays disabled", "now has the later key "+rotated)
		omits(t, "the report", said, "authenticator app")
		assert.Equal(t, o.run("key", "fingerprint"), rotated)
	}
	o.advance(2 * time.Minute) // A restore spends the codes that are in reach.
	o.serve()
	approver.signIn(controller)
	assert.Equal(t, o.statusWith(night), http.StatusUnauthorized, "the disabled agent")
	o.run("audit", "verify")

	// The reverse: a backup from after a rotation, over data from before it.
	after := filepath.Join(o.home, "after")
	o.run("backup", after)
	other := install(t)
	other.run("restore", before)
	other.run("pause", "--reason", "stocktaking")
	assert.Contains(t, other.run("restore", after), "stay paused", "The key is now the backup's, "+rotated)
	other.run("audit", "verify")
}

func TestARotationSaysWhatStandsInItsWay(t *testing.T) {
	t.Parallel()
	in := install(t)
	assert.Contains(t, in.try("key", "rotate").stderr, "nothing is set up")
	in.apply("users: [{email: ops@example.com, role: admin}]")
	keyFile := filepath.Join(in.data, "countersign.key")
	assert.NoError(t, os.Chmod(keyFile, 0o400))
	assert.Contains(t, in.try("key", "rotate").stderr, "read-only", "--new-key")
	assert.Contains(t, in.try("key", "rotate", "--new-key", in.write("short", "abc")).stderr, "64 hex digits")
	given := in.write("new.key", strings.Repeat("ab", 32))
	assert.Contains(t, in.run("key", "rotate", "--new-key", given), keyFile+" is read-only")
	assert.Contains(t, in.run("export"), "ops@example.com")

	assert.NoError(t, os.Chmod(keyFile, 0o600))
	in.sql(`UPDATE config_items SET sealed = x'00' WHERE kind = 'user'`)
	assert.Contains(t, in.try("key", "rotate").stderr, "config_items.sealed where", "--keep-unreadable")
	assert.Equal(t, in.run("key", "fingerprint"), in.run("key", "fingerprint", given))
	assert.Contains(t, in.run("key", "rotate", "--keep-unreadable"), "Left as they were", "kind = 'user'")
}
