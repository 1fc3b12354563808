package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests archive the log of a serving gateway, and then use what is left as an auditor and an admin do.

// archiveAll archives every record so far into a folder, and returns what the command said.
func (in *installation) archiveAll(folder string) string {
	in.t.Helper()
	in.advance(time.Minute)
	return in.run("audit", "archive", "--before", in.now().Format(time.RFC3339), "--to", folder)
}

// approvedRefund has a refund approved and run.
func (o *office) approvedRefund(bot *agent, approver *person) {
	o.t.Helper()
	request := bot.call("refund", small).is("pending")
	approver.approve(request, "once").accepted()
	bot.call("refund", small).is("approved")
}

func TestAnArchiveVerifiesOfflineAndJoinsOnToTheLog(t *testing.T) {
	t.Parallel()
	o, auditor := openOffice(t), install(t)
	bot, folder := o.agent("support-bot"), filepath.Join(o.home, "archive")
	key := o.write("key.txt", o.run("audit", "key"))
	early := o.write("early.txt", o.run("audit", "checkpoint"))
	o.approvedRefund(bot, o.enrol(controller))
	ledger := o.run("audit", "export", "--ledger")
	consent := o.log("--ledger").column("consentId")
	receipt := o.run("audit", "receipt", consent)
	length := len(o.log())

	assert.Contains(t, o.archiveAll(folder), fmt.Sprintf("The log now starts at record %d.", length+1))
	assert.Equal(t, o.log().column("event"), "audit.archived", "what remains")
	for range 2 {
		bot.call("balance", small).is("")
		o.archiveAll(folder)
	}
	files := assert.Must(filepath.Glob(filepath.Join(folder, "*")))
	assert.Equal(t, len(files), 3, "files")
	assert.Equal(t, o.run("audit", "export", "--ledger"), ledger, "the ledger")
	assert.Equal(t, o.run("audit", "receipt", consent), receipt, "the receipt")
	o.try("audit", "export", "--after", "2").rejects(t, "resuming in the archive", "have been archived")

	rest := o.write("rest.jsonl", o.run("audit", "export", "--format", "jsonl"))
	verify := func(args ...string) exit {
		return auditor.try(append([]string{"audit", "verify", "--public-key", key}, args...)...)
	}
	assert.Contains(t, verify(folder, rest, "--checkpoint", early).stdout, "Verified", "records 1 to", "in 4 files")
	assert.Contains(t, verify(rest).stdout, "Verified", "the earlier records are archived")
	assert.Contains(t, verify(files[1]).stdout, "Verified", fmt.Sprintf("records %d to", length+1))
	verify(files[0], files[2]).rejects(t, "a gap", "missing: "+filepath.Base(files[1]))
	verify(rest, "--checkpoint", early).rejects(t, "a checkpoint before the export", "name the earlier files too")
	assert.Contains(t, o.run("audit", "verify", "--checkpoint", early), "It joins on", "the checkpoint that you kept")

	moved := filepath.Join(o.home, "moved")
	assert.NoError(t, os.Rename(folder, moved))
	assert.Contains(t, o.run("audit", "verify"), "It starts at record", "were not checked")
	o.try("audit", "verify", "--checkpoint", early).rejects(t, "a checkpoint without its file", "--archive")
	assert.Contains(t, o.run("audit", "verify", "--checkpoint", early, "--archive", moved), "It joins on")
	for _, i := range []int{2, 0} {
		name := filepath.Base(files[i])
		assert.NoError(t, os.Remove(filepath.Join(moved, name)))
		o.try("audit", "verify", "--archive", moved).rejects(t, "a lost file", "missing: "+name)
	}
	verify(moved).rejects(t, "a folder without its first file", fmt.Sprintf("--after %d", length))
}

func TestAnArchiveIsNotWrittenToAFolderThatNobodyMeant(t *testing.T) {
	t.Parallel()
	in := install(t)
	in.apply("users: [{email: ops@example.com, role: admin}]")
	for to, says := range map[string]string{"": "--to is empty", "-": "standard output", "s3://bucket/log": "not a URL"} {
		assert.Contains(t, in.try("audit", "archive", "--before", "2999-01-01", "--to", to).stderr, says)
	}
	assert.Contains(t, in.archiveAll(filepath.Join(in.data, "archive")), "records 1 to")
}

func TestPagesSayWhereAnArchivedLogStarts(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot, auditor := o.agent("support-bot"), o.enrol(controller)
	request := bot.call("refund", small).is("pending")
	auditor.approve(request, "15m").accepted()
	bot.call("refund", small).is("approved")
	o.agent("night-bot").call("balance", small).is("")
	held := o.log().where("event", "mcp.tool.held")
	consent := o.log("--ledger").column("seq")
	first := len(o.log()) + 1
	starts := fmt.Sprintf("The log starts at record %d", first)
	o.archiveAll(filepath.Join(o.home, "archive"))
	bot.call("balance", small).is("")

	transcript := "/transcripts/" + held.column("agentId")
	pages := []struct {
		name, path string
		status     int
		says       string
	}{
		{"log", "/audit", http.StatusOK, fmt.Sprintf("Chain intact Records %d to", first)},
		{"ledger", "/ledger", http.StatusOK, "Controller"},
		{"consent", "/ledger/" + consent, http.StatusOK, "Receipt"},
		{"history", "/audit?history=policy+refunds", http.StatusOK, "Policy created"},
		{"files", "/audit?event=audit.archived", http.StatusOK, "none is missing here"},
		{"request-records", "/audit?request=" + request, http.StatusOK, "only its approvals and their outcome"},
		{"request", "/requests/" + request, http.StatusOK, "Approved by Controller"},
		{"transcript", transcript, http.StatusOK, "balance"},
		{"record", "/audit/" + held.column("seq"), http.StatusNotFound, "is in the archive"},
		{"call", transcript + "/calls/" + request, http.StatusNotFound, "has been archived"},
	}
	for _, p := range pages {
		answer := auditor.get(p.path)
		answer.is(p.status)
		assert.Contains(t, answer.text(), starts, p.says)
	}
	assert.Contains(t, auditor.get("/audit?history=policy+refunds").text(), "none is missing here")
	assert.Contains(t, auditor.get("/ledger?tool=balance").text(), "Every record was searched")
	omits(t, "an archived consent's page", auditor.get("/ledger/"+consent).text(), "Its grant")
	ops := o.enrol(admin)
	requestPage := ops.get("/requests/" + request).is(http.StatusOK)
	assert.Contains(t, requestPage, transcript)
	omits(t, "the request's page", requestPage, transcript+"/calls/")
	assert.Contains(t, ops.get("/agents").text(), "unused since at least")
	assert.Contains(t, o.run("token", "list", "night-bot"), "not since")
	auditor.get("/receipts/" + consent + "/receipt.json").is(http.StatusOK)
	assert.Contains(t, o.run("replay", o.write("next.yaml", o.yaml("amount > 1000", "amount > 5"))), "are archived")

	if os.Getenv("SCREENSHOTS") == "" {
		return
	}
	b := openBrowser(t)
	b.enrol(o.url + o.invite(admin))
	for _, width := range []int64{1280, 390} {
		b.resize(width, 1500)
		for _, p := range pages[:len(pages)-2] { // The browser counts the status of the last two as an error.
			b.visit(o.url + p.path)
			b.screenshot(fmt.Sprintf("archived-%s-%d", p.name, width))
		}
	}
}

func TestARestoreOverAnArchivedLogKeepsStoppedWhatWasStopped(t *testing.T) {
	t.Parallel()
	in := install(t)
	const users = "users: [{email: ops@example.com, role: admin}, {email: left@example.com, role: manager%s}]"
	folder, early, late := filepath.Join(in.home, "archive"), filepath.Join(in.home, "1"), filepath.Join(in.home, "2")
	in.apply(fmt.Sprintf(users, ""))
	in.run("backup", early)
	in.apply(fmt.Sprintf(users, ", disabled: true"))
	in.archiveAll(folder)
	in.run("backup", late)

	// The replaced data has archived the end of the backup's log.
	said := in.run("restore", early)
	assert.Contains(t, said, "left@example.com: stays disabled")
	omits(t, "what the restore said", said, "Could not check")
	in.run("audit", "verify")
	in.try("audit", "verify", "--archive", folder).rejects(t, "the files of the lost records", "does not join on")
	in.try("audit", "archive", "--before", "2100-01-01", "--to", folder).rejects(t, "the old folder", "after a restore")
	in.archiveAll(filepath.Join(in.home, "second"))

	// Both have archived past the place where they parted.
	assert.Contains(t, in.run("restore", late), "does not continue the backup")
	assert.Contains(t, in.run("audit", "verify", "--archive", folder), "It joins on")
	// Both have the same archive.
	omits(t, "what the restore said", in.run("restore", late), "Could not check")
}
