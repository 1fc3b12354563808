package e2e

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests use the API of the binary. Package handlers walks every route with every kind of token.

// apiToken creates an API token, and checks that the command prints nothing else.
func (in *installation) apiToken(name string, flags ...string) string {
	in.t.Helper()
	printed := in.run(append([]string{"api-token", "create", name}, flags...)...)
	if !regexp.MustCompile(`^csk_[a-z0-9]{52}$`).MatchString(printed) {
		in.t.Fatalf("api-token create printed %q", printed)
	}
	return printed
}

// callAPI sends one request to the API.
func (in *installation) callAPI(token, method, path, body string) reply {
	in.t.Helper()
	r := assert.Must(http.NewRequestWithContext(in.t.Context(), method, in.url+"/api/v1"+path, strings.NewReader(body)))
	r.Header.Set("Authorization", "Bearer "+token)
	return send(in.t, &http.Client{}, r)
}

// runGeneratedClient makes types from the served OpenAPI document, compiles testdata/peers/api-client.ts against them,
// and returns what that prints.
func (in *installation) runGeneratedClient(token string) string {
	in.t.Helper()
	node, modules := npmPeer(in.t, "node_modules")
	assert.NoError(in.t, os.Symlink(modules, filepath.Join(in.home, "node_modules")))
	in.write("package.json", `{"type":"module"}`)
	in.write("openapi.json", in.callAPI("", http.MethodGet, "/openapi.json", "").is(http.StatusOK))
	in.write("client.ts", string(assert.Must(os.ReadFile("testdata/peers/api-client.ts"))))
	run := func(arguments ...string) string {
		in.t.Helper()
		command := exec.CommandContext(in.t.Context(), node, arguments...)
		command.Dir = in.home
		output, err := command.CombinedOutput()
		if err != nil {
			in.t.Fatalf("%s: %v\n%s", arguments[0], err, output)
		}
		return string(output)
	}
	run("node_modules/openapi-typescript/bin/cli.js", "openapi.json", "--output", "schema.d.ts")
	run("node_modules/typescript/bin/tsc", "--strict", "--module", "nodenext", "--target", "es2022", "client.ts")
	return run("client.js", in.url+"/api/v1", token)
}

func TestAClientGeneratedFromTheOpenAPIDocumentWorks(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot := o.agent("support-bot")
	o.enrol(controller).approve(bot.call("refund", `{"amount":25}`).is("pending"), "1h").accepted()
	bot.call("refund", `{"amount":25}`).is("approved")
	bot.call("refund", `{"amount":5000}`).is("pending")

	printed := o.runGeneratedClient(o.apiToken("ci", "--can", "read,stop,configure"))
	page := regexp.MustCompile(`/referrals/ref_\w+`).FindString(printed)
	assert.Equal(t, printed, strings.Join([]string{
		"request refund pending support-bot",
		"request refund succeeded support-bot",
		"consent Controller 1h",
		"held 2",
		"revoke 204",
		"again 409 This grant has already ended.",
		"same unchanged",
		"looser pending large refunds " + o.url + page,
		"paused payments Operations",
	}, "\n")+"\n")
	assert.Contains(t, bot.call("refund", `{"amount":1}`).text(), "a drill")
	o.bank.ran(`refund {"amount":25}`)

	assert.Contains(t, o.run("export"), "args.amount > 1000")
	owner := o.enrol(admin)
	seen := regexp.MustCompile(`name="(impact\w*)" value="(\w*)"`).FindStringSubmatch(owner.get(page).is(http.StatusOK))
	owner.post(page, url.Values{seen[1]: {seen[2]}}).accepted()
	assert.Contains(t, o.run("export"), "args.amount > 9000")
	byToken := o.log().where("apiToken", "ci").column("event")
	assert.Contains(t, byToken, "grant.revoked", "referral.created", "pause.started")
	o.run("audit", "verify")
}

func TestAPITokensByCommand(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token := o.apiToken("siem", "--can", "read", "--expires", "2h")
	o.callAPI(token, http.MethodGet, "/audit", "").is(http.StatusOK)
	o.callAPI(token, http.MethodPost, "/pause", `{"reason":"x"}`).is(http.StatusForbidden)
	o.callAPI(o.token("support-bot"), http.MethodGet, "/audit", "").is(http.StatusUnauthorized)
	o.postCall(token, "refund", callBody("refund", `{"amount":1}`)).is(http.StatusUnauthorized)
	omits(t, "the export and the list", o.run("export")+o.run("api-token", "list"), token)

	o.advance(2 * time.Hour)
	assert.Contains(t, o.callAPI(token, http.MethodGet, "/audit", "").is(http.StatusUnauthorized), "expired")
	assert.Contains(t, o.run("api-token", "list"), "siem", admin, "read", "expired")

	o.apply("users: [{email: security@example.com, role: admin}]")
	for cause, flags := range map[string][]string{
		"--can":               {"--user", admin},
		"name with --user":    {"--can", "read"},
		"is not a scope":      {"--can", "approve", "--user", admin},
		"is no enabled admin": {"--can", "read", "--user", controller},
		"1m to 366d":          {"--can", "read", "--user", admin, "--expires", "0s"},
	} {
		ended := o.try(append([]string{"api-token", "create", "x"}, flags...)...)
		assert.Contains(t, ended.stderr, cause)
		assert.Equal(t, ended.stdout, "")
	}

	token = o.apiToken("ci", "--can", "Stop, read", "--user", "Security@example.com")
	o.callAPI(token, http.MethodGet, "/pauses", "").is(http.StatusOK)
	o.run("api-token", "revoke", "ci")
	o.callAPI(token, http.MethodGet, "/pauses", "").is(http.StatusUnauthorized)
	assert.Contains(t, o.try("api-token", "revoke", "ci").stderr, "no such API token")
}

func TestThePagesOfAPITokensAreAccessible(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token := o.apiToken("deploy-pipeline", "--can", "read,stop,configure")
	o.callAPI(token, http.MethodPost, "/apply", "servers: [{name: crm, url: 'https://crm.invalid/mcp'}]").is(202)
	i := openInspector(t)
	i.enrol(o.url + o.invite(admin))
	i.visit(o.url + "/referrals")
	i.inspect("referrals of a token")
	i.follow("a[data-row]")
	i.inspect("referral of a token")
	i.visit(o.url + "/settings/api-tokens/_new")
	i.inspect("new API token")
	i.fill("name", "siem")
	i.follow(".admin-form .btn-primary")
	i.sees("Copy it now")
	i.inspect("created API token")
	i.visit(o.url + "/settings/api-tokens")
	i.inspect("API tokens")
	i.follow(".btn-refuse")
	i.inspect("revoke an API token")
}
