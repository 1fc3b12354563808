package e2e

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// Each folder in testdata/formats is a data folder as some version wrote it, with notes on what it holds.
// None is ever changed or removed: every later version must open them all.

var newFormat = flag.String("write-format", "", "write a data folder of this name into testdata/formats")

// storedBank is where the stored configurations look for their server.
const storedBank = "127.0.0.1:18471"

// formatNotes are what a test needs to know about a stored folder: its credentials, its requests and its log.
type formatNotes struct {
	WrittenAt                       time.Time
	Token, NightToken, TOTP         string
	Ran, Approved, Pending, Granted string
	Configuration                   string
	Hashes                          string
	// APIToken is empty in a folder from before API tokens, pauses and capture.
	APIToken string
}

const formatExtras = `
guardrails:
  - {name: hide cards, stage: after, action: mask, detect: [card]}
`

// formatAdditions are applied after the office: an observed policy, and a second server to pause.
const formatAdditions = `
servers:
  - {name: archive, url: BANK_URL, headers: {Authorization: "Bearer ${BANK_SECRET}"}, mode: observe}
policies:
  - {name: balances, server: payments, tools: [balance], confirmation: confirmation_required, mode: observe}
`

func TestStoredDataFoldersOpenWhole(t *testing.T) {
	t.Parallel()
	if *newFormat != "" {
		t.Run("writing", func(t *testing.T) { writeFormat(t, filepath.Join("testdata", "formats", *newFormat)) })
	}
	folders, err := filepath.Glob("testdata/formats/*")
	assert.NoError(t, err)
	assert.Equal(t, len(folders) > 0, true, "there are stored folders")
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { openFormat(t, folder, false) })
		t.Run(filepath.Base(folder)+" with a new key", func(t *testing.T) { openFormat(t, folder, true) })
	}
}

// officeAtStoredBank returns an office, not yet configured, whose bank listens at storedBank.
func officeAtStoredBank(t *testing.T) *office {
	o := &office{install(t), newBank(t)}
	revive := o.bank.fail()
	o.bank.address = storedBank
	revive()
	return o
}

// openFormat serves a copy of a stored folder, and checks that all that it holds still works.
func openFormat(t *testing.T, folder string, rotateKey bool) {
	o := officeAtStoredBank(t)
	assert.NoError(t, os.CopyFS(o.data, os.DirFS(folder)))
	assert.NoError(t, os.Chmod(o.data, 0o700))
	text, err := os.ReadFile(filepath.Join(folder, "notes.json"))
	assert.NoError(t, err)
	var notes formatNotes
	assert.NoError(t, json.Unmarshal(text, &notes))
	o.advance(time.Until(notes.WrittenAt) + 5*time.Minute)

	o.run("audit", "verify")
	assert.Equal(t, o.log().column("hash"), notes.Hashes, "the log")
	if rotateKey {
		o.run("key", "rotate")
	}
	assert.Equal(t, o.run("export"), notes.Configuration, "the configuration")

	o.serve()
	bot, person := o.connect(client{token: notes.Token}), o.visitor()
	person.secret = notes.TOTP
	person.signIn(controller)
	assert.Contains(t, person.get("/requests/"+notes.Ran).is(http.StatusOK), "9007199254740993")
	assert.Contains(t, bot.call("countersign_resume", `{"request_id":"`+notes.Ran+`"}`).text(), "ran refund")
	assert.Equal(t, bot.call("refund", `{"amount":2}`).is("approved"), notes.Approved, "the approval that waited")
	person.approve(notes.Pending, "once").accepted()
	assert.Equal(t, bot.call("refund", `{"amount":3}`).is("approved"), notes.Pending, "the request that waited")
	o.connect(client{token: notes.NightToken}).call("close_account", `{"note":"under the grant"}`).is("approved")
	o.bank.ran(`refund {"amount":2}`, `refund {"amount":3}`, `close_account {"note":"under the grant"}`)
	assert.Equal(t, o.bank.credentials()[0], "Bearer "+bankSecret, "the server's credential")
	if notes.APIToken != "" {
		assert.Contains(t, o.callAPI(notes.APIToken, http.MethodGet, "/pauses", "").is(http.StatusOK), "stocktaking")
		user := o.enrol(requester)
		agentID := o.log().where("observed", "held")[0]["agentId"]
		transcript := transcriptLink.FindStringSubmatch(user.get("/agents/" + agentID).is(http.StatusOK))[1]
		assert.Contains(t, user.get(transcript+"?values=shown").text(), "a captured note")
	}
	o.process.stop()
	o.run("audit", "verify")
}

// writeFormat stores a new folder, with requests in each state, a grant, a pause and a captured call.
// Its log has an archived start and a packed block, and its key has been rotated.
func writeFormat(t *testing.T, folder string) {
	o := officeAtStoredBank(t)
	o.env = append(o.env, "BANK_SECRET="+bankSecret)
	o.apply(o.yaml("trust_annotations: true", capturing) + formatExtras)
	o.apply(strings.ReplaceAll(formatAdditions, "BANK_URL", o.bank.url()))
	o.serve()
	person := o.enrol(controller)
	notes := formatNotes{Token: o.token("support-bot"), NightToken: o.token("night-bot"), TOTP: person.secret}
	bot := o.connect(client{token: notes.Token})
	const exact = `{"amount":1,"note":"order 9007199254740993"}`
	notes.Ran = bot.call("refund", exact).is("pending")
	notes.Approved = bot.call("refund", `{"amount":2}`).is("pending")
	notes.Pending = bot.call("refund", `{"amount":3}`).is("pending")
	notes.Granted = o.connect(client{token: notes.NightToken}).call("close_account", `{}`).is("pending")
	person.approve(notes.Ran, "once").accepted()
	person.approve(notes.Approved, "once").accepted()
	person.approve(notes.Granted, "1h").accepted()
	bot.call("refund", exact).is("approved")
	o.archiveAll(t.TempDir())
	for range store.BlockSize {
		bot.passes("balance", `{}`)
	}
	eventually(t, "a block is packed", func() bool { return o.number(`SELECT COUNT(*) FROM event_blocks`) > 0 })
	bot.passes("balance", `{"note":"a captured note"}`)
	notes.APIToken = o.apiToken("monitor", "--can", "read")
	o.run("pause", "--server", "archive", "--reason", "stocktaking")
	o.process.stop()
	o.run("key", "rotate")
	notes.WrittenAt = o.now().UTC()
	notes.Configuration = o.run("export")
	notes.Hashes = o.log().column("hash")

	text, err := json.MarshalIndent(notes, "", "  ")
	assert.NoError(t, err)
	assert.NoError(t, os.MkdirAll(filepath.Dir(folder), 0o750))
	assert.NoError(t, os.Mkdir(folder, 0o750))
	assert.NoError(t, os.WriteFile(filepath.Join(folder, "notes.json"), append(text, '\n'), 0o600))
	for _, name := range []string{"countersign.db", "countersign.key"} {
		content, err := os.ReadFile(filepath.Join(o.data, name))
		assert.NoError(t, err)
		assert.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
}
