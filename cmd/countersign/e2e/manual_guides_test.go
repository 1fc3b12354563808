package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This file follows the manual's guides for TestTheManualsCommandsRun. A guide's commands assume that things happen
// between them, so each guide has a function that makes them happen and checks what the guide says of the outcome.

// guides has those functions, by page.
var guides = map[string]func(*testing.T, *guide){
	"docs/rolling-out.md": followRollingOut,
	"docs/incident.md":    followIncident,
}

// A guide is a page that a reader is part of the way through.
type guide struct {
	*reader
	// steps are what is left of the page: its YAML files, and each line of its shell blocks.
	steps []string
}

// followGuide runs a guide's function, and fails if that leaves out any of the page's steps.
func followGuide(t *testing.T, page string) {
	g := &guide{reader: newReader(t)}
	for _, block := range codeBlocks(t, page, "yaml", "sh", "console") {
		if namedFile.MatchString(block) {
			g.steps = append(g.steps, block)
		} else {
			g.steps = append(g.steps, strings.Split(strings.TrimSpace(block), "\n")...)
		}
	}
	guides[page](t, g)
	assert.Items(t, "the steps that were not followed", g.steps)
}

// tryNext saves the files that come before the page's next command, and runs that. It must hold the given words.
func (g *guide) tryNext(words string) exit {
	g.t.Helper()
	for len(g.steps) > 0 {
		step := g.localize(g.steps[0])
		g.steps = g.steps[1:]
		name := namedFile.FindStringSubmatch(step)
		if name == nil {
			assert.Contains(g.t, step, words)
			return g.shell(step)
		}
		assert.NoError(g.t, os.MkdirAll(filepath.Join(g.home, filepath.Dir(name[1])), 0o700))
		g.write(name[1], step)
	}
	g.t.Fatalf("the page ends before %q", words)
	return exit{}
}

// next is tryNext for a command that must succeed, and returns its standard output.
func (g *guide) next(words string) string {
	g.t.Helper()
	ended := g.tryNext(words)
	if ended.code != 0 {
		g.t.Fatalf("%s: exit %d\n%s%s", words, ended.code, ended.stdout, ended.stderr)
	}
	return strings.TrimSpace(ended.stdout)
}

func followRollingOut(t *testing.T, g *guide) {
	assert.NoError(t, os.RemoveAll(g.data)) // The guide starts with nothing configured.
	assert.Contains(t, g.next("lock"), "added    payments")
	assert.Contains(t, g.next("apply"), "payments is observed")
	g.serve()
	bot := g.connect(client{token: g.next("token create")})
	for _, arguments := range []string{`{"amount":25}`, `{"amount":700}`, `{"amount":5000}`} {
		bot.call("refund", arguments).is("")
	}
	assert.NoError(t, os.CopyFS(filepath.Join(g.home, "old", "config"), os.DirFS(filepath.Join(g.home, "config"))))

	assert.Contains(t, g.next("replay"), "With everything enforced", "1 fewer hold", "1 hold for a different approval")
	assert.Contains(t, g.next("check"), "3 tests passed")
	looser := g.tryNext("--against")
	assert.Equal(t, looser.code, 1, "the exit code for a looser change")
	assert.Contains(t, looser.stdout, "no approval instead of one approver")
	assert.Contains(t, g.next("apply"), "created  policy small refunds")

	assert.Contains(t, g.next("replay"), "2 more holds")
	g.next("apply")
	bot.call("refund", `{"amount":25}`).is("")
	bot.call("refund", `{"amount":700}`).is("pending")

	drift := g.steps[0]
	assert.Contains(t, g.next("--fail-on-drift"), "Nothing to change")
	g.bank.offer("transfer", mcp.ToolAnnotations{})
	assert.Equal(t, g.shell(drift).code, 3, "the exit code once a server has another tool")
}

func followIncident(t *testing.T, g *guide) {
	g.serve()
	leaked := g.token("support-bot")
	g.write("leaked.txt", "Authorization: Bearer "+leaked+"\n")
	thief, night := g.connect(client{token: leaked}), g.agent("night-bot")
	thief.call("balance", `{}`).is("")
	request := thief.call("close_account", `{"amount":1}`).is("pending")
	g.enrol(controller).approve(request, "once").accepted()
	granted := night.call("close_account", `{}`).is("pending")
	g.enrol(treasurer).approve(granted, "30m").accepted()
	night.resume(granted).is("approved")

	g.next("pause")
	assert.Contains(t, thief.resume(request).refusal(), "Security incident")
	g.next("pause --server")
	assert.Contains(t, g.next("unpause"), "paused: the server payments")
	assert.Contains(t, night.call("balance", `{}`).refusal(), "unexpected refunds")

	records := g.next("audit export")
	assert.Contains(t, records, request)
	omits(t, "the agent's records", records, granted)

	tokenID := g.log().where("confirmationId", request)[0]["clientId"]
	assert.Contains(t, g.next("token list"), tokenID)
	assert.Contains(t, g.next("token revoke"), tokenID)
	assert.Contains(t, g.postCall(leaked, "balance", callBody("balance", `{}`)).is(401), "revoked")
	bot := g.connect(client{token: g.next("token create")})
	assert.Contains(t, bot.resume(request).refusal(), "approval is kept") // It outlasts the token.

	assert.Contains(t, g.next("user disable"), "ended 1 grant", "nobody could approve")

	const newKey = "sk-bank-0b1d44e6c7a9"
	g.env = append(g.env, "BANK_SECRET="+newKey)
	assert.Contains(t, g.next("apply"), "updated  server payments", "paused", "This revokes 1 ")

	g.next("audit verify")
	g.next("audit key")
	g.next("audit checkpoint")
	g.next("audit export")
	assert.Contains(t, g.next("audit verify"), "signed by the public key that you gave", "the checkpoint that you kept")
	assert.Contains(t, g.next("backup"), "incident.backup")
	g.bank.ran(`balance {}`, `close_account {}`)

	assert.Equal(t, g.next("unpause"), "Ended the pause of the server payments.")
	bot.resume(request).is("revoked")
	night.call("close_account", `{"amount":2}`).is("pending")
	bot.call("balance", `{}`).is("")
	assert.Equal(t, g.bank.credentials()[2], "Bearer "+newKey, "the server's credential")
}
