package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"runtime"
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the log and the exports: no formula, no argument or secret, and no change that goes unseen.

func TestAClientNamedAsAFormulaIsInertInExports(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	approver := o.enrol(controller)
	request := o.connect(client{token: o.token("support-bot"), name: "=1+1"}).call("refund", small).is("pending")
	approver.approve(request, "once").accepted()

	for what, export := range map[string]records{
		"audit export": o.log(),
		"/audit.csv":   approver.download("/audit.csv"),
		"/ledger.csv":  approver.download("/ledger.csv"),
	} {
		assert.Equal(t, export.where("confirmationId", request)[0]["clientName"], "'=1+1", "clientName in "+what)
	}
}

func TestArgumentsAndSecretsAreKeptFromFilesLogsAndExports(t *testing.T) {
	t.Parallel()
	const value = "card-4929-1735-0086"
	arguments := fmt.Sprintf(`{"amount":25,"note":%q}`, value)
	o := openOffice(t)
	token, approver := o.token("support-bot"), o.enrol(controller)
	bot := o.connect(client{token: token})

	bot.call("balance", arguments).is("")
	bot.call("refund", fmt.Sprintf(`{"amount":%q}`, value)).is("pending") // It disagrees with the schema.
	bot.call("refund", fmt.Sprintf(`{"Amount":%q}`, value)).refusal()
	o.postCall(token, "refund", callBody("refund", `{"note":`+value+`}`)).is(http.StatusBadRequest)
	request := bot.call("refund", arguments).is("pending")
	assert.Contains(t, approver.get("/requests/"+request).text(), value)
	approver.approve(request, "once").accepted()
	assert.Contains(t, bot.call("refund", arguments).text(), value)
	assert.Equal(t, fmt.Sprint(o.bank.credentials()), fmt.Sprintf("[Bearer %s Bearer %[1]s]", bankSecret),
		"the credentials that the server saw")

	places := map[string]string{
		"export":       o.run("export"),
		"audit export": o.run("audit", "export", "--format", "jsonl"),
		"/audit.csv":   approver.get("/audit.csv").is(http.StatusOK),
		"/ledger.csv":  approver.get("/ledger.csv").is(http.StatusOK),
	}
	o.process.kill() // which leaves the write-ahead log as it is
	places["the program's output"] = o.process.output.String()
	folder := os.DirFS(o.data)
	assert.NoError(t, fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		assert.NoError(t, err)
		info, err := entry.Info()
		assert.NoError(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if !entry.IsDir() {
			content, err := fs.ReadFile(folder, path)
			assert.NoError(t, err)
			places[entry.Name()] = string(content)
		}
		return nil
	}))
	assert.Contains(t, places["countersign.db"]+places["countersign.db-wal"], request)
	for place, content := range places {
		omits(t, place, content, value, token, bankSecret, password, approver.secret)
	}
}

func TestVerifyNamesTheFirstRecordThatWasTamperedWith(t *testing.T) {
	t.Parallel()
	for name, tampering := range map[string]string{
		"altered": `UPDATE events SET record = replace(record, 'close_account', 'balance') WHERE seq >= %s`,
		"moved": `UPDATE events SET seq = -seq WHERE seq - %s IN (0, 1);
			UPDATE events SET seq = 2 * %[1]s + 1 + seq WHERE seq < 0`,
		"cut off": `DELETE FROM events WHERE seq >= %s`,
		"removed": `DELETE FROM events WHERE seq = %s`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := openOffice(t)
			bot := o.agent("support-bot")
			request := bot.call("close_account", small).is("pending")
			bot.call("close_account", other).is("pending")
			o.process.stop()
			o.run("audit", "verify")

			seq := o.log().where("confirmationId", request).column("seq")
			o.tamper(fmt.Sprintf(tampering, seq))
			verified := o.try("audit", "verify")
			assert.Equal(t, verified.code, 1, "exit code")
			assert.Contains(t, verified.stdout+verified.stderr, "record "+seq+" ")
		})
	}
}
