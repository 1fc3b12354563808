package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover servers whose listings are faulty, or differ from one reading to the next.

// serveTools makes a server list these tools with a cursor that never ends, and answer every call.
func serveTools(site *peers.Site, tools ...string) {
	results := map[string]string{
		wire.MethodListTools: `{"tools":[` + strings.Join(tools, ",") + `],"nextCursor":"again"}`,
		wire.MethodCallTool:  `{"content":[{"type":"text","text":"ran"}]}`,
	}
	site.Script(func(w http.ResponseWriter, r peers.Request) bool {
		if r.Message == nil || results[r.Method] == "" {
			return false
		}
		peers.Reply(w, http.StatusOK, r.Result(results[r.Method]))
		return true
	})
}

// crmYAML configures one server with these further settings, and an agent that may use it.
func crmYAML(site *peers.Site, settings string) string {
	return fmt.Sprintf(`
users:
  - {email: ops@example.com, name: Operations, role: admin, scopes: ["*"]}
agents: [{name: bot, user: ops@example.com, scopes: ["acme.crm:*"], wait: {repeat: 0s}}]
servers: [{name: acme.crm, url: %q, approvers: [requester], %s}]
`, site.Config.URL.Value, settings)
}

// oddTools returns tools that have each kind of value in each place that clients read.
func oddTools() (tools []string) {
	add := func(members string) {
		tools = append(tools, fmt.Sprintf(`{"name":"odd%d",%s}`, len(tools), members))
	}
	addOutput := func(keywords string) {
		add(`"outputSchema":{"type":"object",` + keywords + `}`)
		add(`"outputSchema":{"type":"object","properties":{"a":{` + keywords + `}}}`)
	}
	for value := range strings.FieldsSeq(`null true false 1 "a" "#" [] ["a"] [1] [{}] {} {"a":true} {"a":null} {"(":{}}`) {
		for place := range strings.FieldsSeq(`"title":X "description":X "icons":X "icons":[{"src":X}]
			"icons":[{"src":"a","sizes":X}] "icons":[{"src":"a","theme":X,"mimeType":X}] "_meta":X "annotations":X
			"annotations":{"title":X,"readOnlyHint":X,"destructiveHint":X,"idempotentHint":X,"openWorldHint":X}
			"execution":X "execution":{"taskSupport":X} "outputSchema":X "inputSchema":X "inputSchema":{"type":X}
			"inputSchema":{"properties":X} "inputSchema":{"required":X}`) {
			add(strings.ReplaceAll(place, "X", value))
		}
		for keyword := range strings.FieldsSeq(`$id id $ref $schema $anchor $dynamicAnchor $async $comment $defs definitions
			$vocabulary nullable enum const default required properties patternProperties additionalProperties propertyNames
			dependencies items additionalItems contains uniqueItems allOf anyOf oneOf not if then else pattern format
			formatMinimum minimum exclusiveMaximum multipleOf minLength maxItems minProperties discriminator`) {
			addOutput(`"` + keyword + `":` + value)
		}
		addOutput(`"not":{"type":` + value + `}`)
	}
	addOutput(`"not":{"type":["null"],"nullable":false}`)
	addOutput(`"not":{"$ref":"#/$defs/a"},"$defs":{"a":{"$ref":"#/$defs/b"},"b":{"$ref":"#/$defs/a"}}`)
	addOutput(`"not":{"$ref":"#/x/a"},"x":{"a":{"type":"int"}}`)

	random := rand.New(rand.NewPCG(1, 2))
	parts := strings.Fields(`a z 0 é - - . ^ $ | [ [ [^ ] ] ( ( ) ) (?: (?= (?<! (?i) (?P<a> * + ? {2} {3,1} {,2} { }
		\w \d \b \B \- \_ \. \/ \\ \1 \A \z \p{L} \p{Lx} \p{Greek} \pL \x41 \u00e9 \u{e9} [:alpha:]`)
	for range 3000 {
		var pattern strings.Builder
		for range 1 + random.IntN(6) {
			pattern.WriteString(parts[random.IntN(len(parts))])
		}
		add(`"outputSchema":{"type":"object","propertyNames":{"pattern":` + string(wire.String(pattern.String())) + `}}`)
	}
	return tools
}

func TestTheTypeScriptClientListsPastFaultyTools(t *testing.T) {
	t.Parallel()
	node, script := npmPeer(t, "client.js")
	const look, empty = `{"name":"look","inputSchema":{"type":"object"}}`, `{"name":"empty","inputSchema":{}}`
	site := peers.ServeRaw(t, wire.LatestHandshake)
	serveTools(site, append(oddTools(), look, look, empty, `{"name":"twin"}`, `{"name":"twin","title":"Other"}`)...)
	in := install(t)
	applied := in.try("apply", in.write("crm.yaml", crmYAML(site, `tools: {"*": {risk: low}}`)))
	assert.Contains(t, fmt.Sprint(applied), "its pages of tools repeat",
		`of acme.crm is repaired: its inputSchema is given the type`, `"twin" of acme.crm is left out`)
	in.serve()
	token := in.token("bot")

	all := in.connectProgram(token, "/mcp", node, script)
	for _, name := range []string{"acme_crm__look_784dee8e", "acme.crm__look", "acme.crm__empty"} {
		assert.Equal(t, all.call(name, map[string]int{}).text(), "ran", name)
	}
}

func TestRewordingAndReorderingKeepAToolAndItsApprovals(t *testing.T) {
	t.Parallel()
	const arguments = `{"a":1,"b":2}`
	tool := func(day, required string) string {
		return `{"name":"close","description":"Today is ` + day + `.","inputSchema":{"type":"object",` +
			`"properties":{"a":{},"b":{}},"required":[` + required + `]}}`
	}
	site := peers.ServeRaw(t, wire.LatestHandshake)
	serveTools(site, tool("Monday", `"b","a"`))
	in := install(t)
	file := in.write("crm.yaml", crmYAML(site, "pin: Schema"))
	in.run("apply", file)
	in.serve()
	token, approver := in.token("bot"), in.enrol("ops@example.com")
	bot := in.connect(client{token: token, server: "acme.crm"})
	request := bot.call("close", arguments).is("pending")
	const warning = "Its wording has changed"
	assert.Equal(t, strings.Contains(approver.get("/requests/"+request).text(), warning), false, "an early warning")

	serveTools(site, tool("Tuesday", `"a","b"`))
	assert.Contains(t, in.run("apply", "--refresh", file), "reworded")
	page := approver.get("/requests/" + request).text()
	assert.Contains(t, page, warning, "Today is Monday.")
	assert.Equal(t, strings.Contains(page, "Tuesday"), false, "whether the new text is shown")
	approver.approve(request, "once").accepted()
	bot.call("close", arguments).is("approved")

	node, script := npmPeer(t, "client.js")
	in.connectProgram(token, "/mcp", node, script).call("acme.crm__close", map[string]int{"a": 1, "b": 3}).is("pending")
	listed := assert.Must(bot.session.ListTools(t.Context(), nil))
	assert.Equal(t, listed.Tools[0].Description, "Today is Monday.")
}

func TestAnAdminKeepsThePinnedTextFromTheDiffPage(t *testing.T) {
	t.Parallel()
	i := openInspector(t)
	site := peers.ServeRaw(t, wire.LatestHandshake)
	serveDay := func(day string) {
		serveTools(site, `{"name":"close","description":"Today is `+day+`.","inputSchema":{}}`)
	}
	serveDay("Monday")
	in := install(t)
	file := in.write("crm.yaml", crmYAML(site, "pin: definition"))
	in.run("apply", file)
	in.serve()
	serveDay("Tuesday")
	assert.Contains(t, in.run("apply", "--refresh", file), "With pin: schema")
	bot := in.connect(client{token: in.token("bot"), server: "acme.crm"})
	assert.Contains(t, bot.call("close", `{}`).refusal(), "admin")

	i.enrol(in.url + in.invite("ops@example.com"))
	i.visit(in.url + "/servers/acme.crm/changes")
	i.inspect("a reworded tool")
	i.follow(`a[href$="/pin"]`)
	i.inspect("keeping the pinned text")
	i.save()
	i.sees("It has reworded 1 tool")
	i.inspect("a reworded and repaired server")
	i.visit(in.url + "/requests/" + bot.call("close", `{}`).is("pending"))
	i.sees("Its wording has changed")
	i.inspect("a request for a reworded tool")
}
