package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestMalformedMessagesAreRefusedByCause(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token, good := o.token("support-bot"), callBody("balance", `{}`)
	for _, bad := range []struct{ body, code, cause string }{
		{good[:len(good)-9], "-32700", "JSON"},
		{"", "-32700", "empty"},
		{"[" + good + "]", "-32600", "batch"},
		{strings.Replace(good, `"2.0"`, `"1.0"`, 1), "-32600", "jsonrpc"},
		{strings.Replace(good, `"id":1,`, "", 1), "-32600", "id"},
		{callBody("balance", `{"note":"a","note":"b"}`), "-32600", "note"},
		{callBody("balance", `{"note":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`), "-32600", "128"},
		{callBody("annotate", `{}`), "-32020", "Mcp-Name"},
	} {
		contains(t, fmt.Sprintf("the answer to %.120s", bad.body), o.postCall(token, "balance", bad.body).is(http.StatusBadRequest), bad.code, bad.cause)
	}
	o.bank.ran()
	o.postCall(token, "balance", good).is(http.StatusOK)
	o.bank.ran(`balance {}`)
}

func TestAWrongTokenIsRefusedAndOpensNothing(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token := o.token("support-bot")
	for _, wrong := range []string{"", "cs_wrong", token[:len(token)-1], token + "a"} {
		for _, tool := range []string{"balance", "refund"} {
			contains(t, "the refusal", o.postCall(wrong, tool, callBody(tool, small)).is(http.StatusUnauthorized), "token")
		}
	}
	o.bank.ran()
	equal(t, "requests opened", len(o.log().where("event", "mcp.tool.held")), 0)
}

func TestAMistypedFileIsReportedByLineAndChangesNothing(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	configuration, events := o.run("export"), len(o.log())
	lineOf := func(text string) string {
		return fmt.Sprintf(":%d", 1+slices.IndexFunc(strings.Split(officeYAML, "\n"), func(line string) bool { return strings.Contains(line, text) }))
	}
	for _, typos := range [][]string{
		{"role: employee", "role: employe", "four_eyes_required", "four_eyes"},
		{"trust_annotations", "trust_anotations"},
		{"args.amount > 1000", "args.amount >"},
		{"${BANK_SECRET}", "${BANK_SECRT}"},
		{"    approvers", "\tapprovers"},
	} {
		// Each file also has a change that is sound, which must not be kept either.
		ended := o.try("apply", o.write("typo.yaml", o.yaml(append(typos, "name: Operations", "name: Renamed")...)))
		equal(t, "exit code", ended.code, 1)
		for pair := range slices.Chunk(typos, 2) {
			contains(t, "the report of "+pair[1], ended.stderr, "typo.yaml"+lineOf(pair[0]))
		}
	}
	equal(t, "the configuration", o.run("export"), configuration)
	equal(t, "events", len(o.log()), events)
}

func TestADeadServerIsNamedAndSpendsNoApproval(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot := o.agent("support-bot")
	request := bot.call("refund", small).is("pending")
	o.enrol(controller).approve(request, "once").accepted()

	revive := o.bank.fail()
	for _, tool := range []string{"balance", "refund"} {
		contains(t, "the refusal", bot.call(tool, small).refusal(), "NOT RUN", "payments")
	}
	configuration := o.run("export")
	added := o.try("apply", o.write("added.yaml", fmt.Sprintf("servers:\n  - {name: ledger, url: %q}\n", o.bank.url())))
	equal(t, "exit code", added.code, 1)
	contains(t, "the report", added.stderr, "ledger", "refused")
	equal(t, "the configuration", o.run("export"), configuration)

	revive()
	equal(t, "the request that ran", bot.call("refund", small).is("approved"), request)
	o.bank.ran(smallRefund)
}

func TestAPortInUseIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	in, taken := install(t), newBank(t).address
	ended := in.try("serve", "--listen", taken)
	equal(t, "exit code", ended.code, 1)
	contains(t, "the report", ended.stderr, taken, "in use")
	absent(t, in.data)
}
