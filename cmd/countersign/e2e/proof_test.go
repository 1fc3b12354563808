package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests verify checkpoints, exports and receipts with the commands, as an auditor does.

// rejects checks that a command failed, and why.
func (e exit) rejects(t *testing.T, what string, words ...string) {
	t.Helper()
	assert.Equal(t, e.code, 1, "the exit code for "+what)
	assert.Contains(t, e.stderr, words...)
}

func TestACutOffEndShowsAgainstACheckpoint(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	answers := o.agent("support-bot").begin(100, "balance", small)
	for range 100 {
		(<-answers).is("")
	}
	length := len(o.log())
	assert.Equal(t, len(o.log().where("event", "mcp.tool.executed")), 100, "calls recorded")
	o.process.stop()
	assert.Contains(t,
		o.run("audit", "verify"), fmt.Sprintf("stored checkpoint: record %d,", length), "No checkpoint from elsewhere")
	kept := o.write("checkpoint.txt", o.run("audit", "checkpoint"))
	assert.Contains(t, o.run("audit", "verify", "--checkpoint", kept), "the checkpoint that you kept")

	missing := fmt.Sprintf("record %d is missing", length-2)
	o.tamper(fmt.Sprintf(`DELETE FROM events WHERE seq > %d`, length-3))
	o.try("audit", "verify").rejects(t, "a cut end", missing)
	o.try("audit", "checkpoint").rejects(t, "signing a cut end", missing)
	o.tamper(`DELETE FROM checkpoints`)
	o.try("audit", "verify", "--checkpoint", kept).rejects(t, "a cut end without its checkpoints", missing)
	export := o.write("audit.jsonl", o.run("audit", "export", "--format", "jsonl"))
	o.try("audit", "verify", export, "--checkpoint", kept).rejects(t, "its export", missing)

	unrelated := install(t)
	unrelated.apply("users: [{email: ops@example.com, role: admin}]")
	unrelated.try("audit", "verify", "--checkpoint", kept).rejects(t, "another folder", "another installation")
}

func TestAfterARestartThePagesStillNoticeACutOffEnd(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	auditor := o.enrol(controller)
	kept := o.write("checkpoint.txt", auditor.get("/audit/checkpoint.txt").is(http.StatusOK))
	o.run("audit", "verify", "--checkpoint", kept)
	o.tamper(`DELETE FROM events WHERE seq = (SELECT MAX(seq) FROM events)`)
	o.crash()
	o.process.await(`could not sign a checkpoint.*(cut off)`)
	assert.Contains(t, auditor.get("/audit").text(), "The chain is broken", "the end was cut off")
	assert.Contains(t, auditor.get("/audit/checkpoint.txt").is(http.StatusConflict), "the end was cut off")
}

func TestAFeedResumesAndVerifiesOffline(t *testing.T) {
	t.Parallel()
	o, auditor := openOffice(t), install(t)
	key := o.run("audit", "key")
	first := o.run("audit", "export", "--format", "jsonl")
	last := strconv.Itoa(len(o.log()))
	o.agent("support-bot").call("balance", small).is("")
	next := o.run("audit", "export", "--format", "jsonl", "--after", last)
	assert.Equal(t, o.log("--after", last).column("event"),
		"token.created mcp.client.connected mcp.tool.started mcp.tool.executed", "the CSV after that record")

	assert.Contains(t, auditor.run("audit", "verify", "--public-key", key, o.write("all.jsonl", first+"\n"+next)),
		"Verified", "records 1 to")
	resumed := o.write("next.jsonl", next)
	auditor.run("audit", "verify", "--public-key", key, "--after", last, resumed)
	auditor.try("audit", "verify", resumed).rejects(t, "an export with no start", "record 1 is missing", "--after")
	auditor.try("audit", "verify", o.write("audit.csv", o.run("audit", "export"))).
		rejects(t, "a CSV", "CSV export cannot be verified")
	o.try("audit", "export", "--after", "9999").rejects(t, "a feed that is ahead", "no record 9999")
	absent(t, auditor.data)
}

func TestATOTPReceiptSaysWhatItDoesNotProve(t *testing.T) {
	t.Parallel()
	o, auditor := openOffice(t), install(t)
	approver := o.enrol(controller)
	approver.approve(o.agent("support-bot").call("refund", small).is("pending"), "15m").accepted()
	entry := o.log("--ledger")[0]
	receipt := o.run("audit", "receipt", entry["consentId"])
	assert.Equal(t, strings.TrimSpace(approver.get("/receipts/"+entry["seq"]+"/receipt.json").is(http.StatusOK)),
		receipt, "the download")

	file := o.write("receipt.json", receipt)
	report := auditor.run("audit", "verify", file)
	for _, text := range []string{receipt, report} {
		assert.Contains(t, text, "They signed nothing", "TOTP code", "could have made this record")
	}
	assert.Contains(t, report, "WHO SIGNED IT IS NOT CHECKED", "--public-key")
	omits(t, "the report", report, "Verified")
	auditor.try("audit", "verify", "--public-key", "", file).rejects(t, "an empty key", "not a public key")
	o.run("audit", "verify", "--checkpoint", file)
}

func TestAReceiptFromARealPasskeyVerifiesUntilAnyFieldChanges(t *testing.T) {
	t.Parallel()
	approver, o, auditor := openBrowser(t), openOffice(t), installFrom(t, shippedBinary)
	approver.enrol(o.url + o.invite(controller))
	request := o.agent("support-bot").call("refund", small).is("pending")
	approver.approve(request)
	receipt := approver.eval(`fetch(document.querySelector("#timeline .receipt").href).then(reply => reply.text())`)
	key := auditor.write("key.txt", approver.eval(`fetch("/public-key.txt").then(reply => reply.text())`))
	verify := func(text string, flags ...string) exit {
		return auditor.try(append([]string{"audit", "verify", auditor.write("receipt.json", text)}, flags...)...)
	}

	var members map[string]any
	assert.NoError(t, json.Unmarshal([]byte(receipt), &members))
	sorted, err := json.MarshalIndent(members, "", "\t")
	assert.NoError(t, err)
	for _, text := range []string{receipt, "\uFEFF" + strings.ReplaceAll(string(sorted), "\n", "\r\n")} {
		verified := verify(text, "--public-key", key)
		assert.Equal(t, verified.code, 0, "exit code: "+verified.stderr)
		assert.Contains(t, verified.stdout, "Verified", request, "Controller", "A passkey signed", o.url)
	}
	absent(t, auditor.data)

	// No key is pinned, which is the weaker check.
	changes := 0
	eachChange(members, "receipt", func(field string, changed any) {
		verify(compact(changed)).rejects(t, "a change of "+field, "does not verify")
		changes++
	})
	t.Logf("%d changes were refused", changes)
	assert.Equal(t, changes > 80, true, "whether the walk went into the record")

	unrelated := install(t)
	unrelated.apply("users: [{email: ops@example.com, role: admin}]")
	verify(receipt, "--public-key", unrelated.run("audit", "key")).rejects(t, "another key", "another installation")
}

// compact returns a value as JSON.
func compact(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

// eachChange calls try with a JSON value after each change of one field. It goes into strings that hold JSON or lines.
func eachChange(value any, field string, try func(field string, changed any)) {
	switch v := value.(type) {
	case map[string]any:
		with := func(name string, member any) map[string]any {
			changed := maps.Clone(v)
			changed[name] = member
			if member == nil {
				delete(changed, name)
			}
			return changed
		}
		try(field+" by a new member", with("note", "paid"))
		for name, member := range v {
			try(field+"."+name+" by removal", with(name, nil))
			eachChange(member, field+"."+name, func(field string, changed any) { try(field, with(name, changed)) })
		}
	case []any:
		for i, item := range v {
			eachChange(item, fmt.Sprintf("%s[%d]", field, i), func(field string, changed any) {
				items := append([]any{}, v...)
				items[i] = changed
				try(field, items)
			})
		}
	case string:
		// Each part is changed where it stands, so the rest keeps its exact bytes.
		separator := "\n"
		if json.Valid([]byte(v)) {
			separator = ","
		}
		end := 0
		for part := range strings.SplitAfterSeq(v, separator) {
			end += len(part)
			if body := strings.TrimRight(part, "\\\"}],\n="); body != "" {
				changed := []byte(v)
				changed[end-len(part)+len(body)-1] ^= 1
				try(field+" at "+part, string(changed))
			}
		}
	default:
		try(field, fmt.Sprint(v, "0"))
	}
}
