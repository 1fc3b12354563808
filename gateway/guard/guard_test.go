package guard_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file tests each action on arguments and on results, and has the helpers that the package's tests share.

type guardrail = config.Guardrail

var (
	secrets       = []config.Detector{config.Secrets}
	personal      = []config.Detector{config.PersonalData}
	maskPersonal  = guardrail{Action: config.Mask, Detect: personal}
	blockPersonal = guardrail{Action: config.Block, Detect: personal}

	call = guard.Call{
		Principal: access.Principal{
			TenantName: "default",
			User:       &config.User{Email: "ops@example.com"},
			Agent:      &config.Agent{Name: "bot"},
		},
		Server:    "crm",
		Tool:      "lookup",
		Arguments: wire.Raw(`{"id":1}`),
	}
)

// chain returns the guardrails as the chain of one stage. Each is named "g".
func chain(stage config.Stage, guardrails ...guardrail) guard.Chain {
	var all []*config.Guardrail
	for _, g := range guardrails {
		g.Name = "g"
		g.Stage = stage
		all = append(all, &g)
	}
	return guard.NewSet(all).For(stage, call.Server, call.Tool)
}

// guardArguments returns the arguments as they would run, or the reason that they would not.
func guardArguments(t *testing.T, arguments string, guardrails ...guardrail) string {
	t.Helper()
	sent := call
	sent.Arguments = wire.Raw(arguments)
	got, report := chain(config.Before, guardrails...).Arguments(t.Context(), sent)
	if report.Stop != nil {
		return report.Stop.Explain()
	}
	if changed := string(got) != arguments; changed != (report.Acted() != "") {
		t.Errorf("%s became %s, and the report says %q", arguments, got, report.Acted())
	}
	return string(got)
}

// guardResponse takes the "result" or "error" member of a response. It returns the member as the agent would get it, or
// the reason that the agent would not.
func guardResponse(t *testing.T, member string, guardrails ...guardrail) string {
	t.Helper()
	response, err := wire.Parse([]byte(`{"jsonrpc":"2.0","id":1,` + member + `}`))
	if err != nil {
		t.Fatal(err)
	}
	got, report := chain(config.After, guardrails...).Response(t.Context(), call, response)
	if report.Stop != nil {
		return report.Stop.Explain()
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(got.Encode()), `{"jsonrpc":"2.0","id":1,`), "}")
}

func TestArguments(t *testing.T) {
	mask := func(fields ...string) guardrail { return guardrail{Action: config.Mask, Fields: fields} }
	block := guardrail{Action: config.Block, Fields: []string{"bcc"}}
	blockDrop := guardrail{Action: config.Block, Fields: []string{"sql"}, Pattern: `(?i)drop\s+table`}
	set := func(field, value string) guardrail {
		return guardrail{Action: config.Set, Fields: []string{field}, Value: wire.Raw(value)}
	}
	for _, c := range []struct {
		guardrail  guardrail
		sent, want string
	}{
		{block, `{"to":"a","bcc":null}`, `{"to":"a","bcc":null}`},
		{block, `{"mails":[{"BCC":["x"]}]}`, `the guardrail "g" found the field bcc`},
		{blockSecrets, `{"body":"use AKIAIOSFODNN7EXAMPL\u0045"}`, `the guardrail "g" found a secret`},
		{blockSecrets, `{"body":"{\"password\":\"a b\"}"}`, `the guardrail "g" found a secret`},
		{blockSecrets, `{"max_tokens":100,"pageToken":"abcdefgh"}`, `{"max_tokens":100,"pageToken":"abcdefgh"}`},
		{blockDrop, `{"sql":"select 1","note":"drop table"}`, `{"sql":"select 1","note":"drop table"}`},
		{blockDrop, `{"sql":["DROP\nTABLE x"]}`, `the guardrail "g" found text that fits its pattern`},
		{
			mask("customer.ssn"),
			`{"n":9007199254740993,"customer":[{"ssn":{"a":1}}],"ssn":"x"}`,
			`{"n":9007199254740993,"customer":[{"ssn":"[masked]"}],"ssn":"x"}`,
		},
		{
			maskPersonal,
			`{"a@example.com":4242424242424242,"b@example.com":"é +44 20 7946 0958."}`,
			`{"[masked] 1":"[masked]","[masked] 2":"é [masked]."}`,
		},
		{set("dry_run", "true"), `{"dry_run":true}`, `{"dry_run":true}`},
		{set("dry_run", "true"), `{"Dry_Run":false}`, `{"dry_run":true}`},
		{set("options.limit", "1.50"), `{"options":"all"}`, `{"options":{"limit":1.50}}`},
		{set("lines.tax", `{"rate":0}`), `{"lines":[{"tax":1},{}]}`, `{"lines":[{"tax":{"rate":0}},{"tax":{"rate":0}}]}`},
		{
			guardrail{Action: config.Keep, Fields: []string{"to", "a.b"}},
			`{"to":"x","To":"y","a":[{"b":1,"c":2},3]}`,
			`{"to":"x","a":[{"b":1}]}`,
		},
	} {
		if got := guardArguments(t, c.sent, c.guardrail); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.sent, got, c.want)
		}
	}
}

func TestPersonalDataIsKnownByItsCheckDigits(t *testing.T) {
	const nothingPersonal = "DE89370400440532013001 at 1735689600000 on 2026-12-31, v1.2.3"
	for text, want := range map[string]string{
		"4242 4242 4242 4242, 4242-4242-4242-4241, 3782 822463 10005": "[masked], 4242-4242-4242-4241, [masked]",
		"BE68 5390 0754 7034 from DE89370400440532013000":             "[masked] from [masked]",
		nothingPersonal: nothingPersonal,
		"123-45-6789, 000-45-6789, (415) 555-0132, 1+23456789":    "[masked], 000-45-6789, [masked], 1+23456789",
		"<o'neil+x@mail.example.org>, müller@bücher.example, a@b": "<[masked]>, [masked], a@b",
	} {
		if got := guardArguments(t, `{"t":"`+text+`"}`, maskPersonal); got != `{"t":"`+want+`"}` {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestABlockSeesWhatAMaskWouldHide(t *testing.T) {
	got := guardArguments(t, `{"to":"a@example.com"}`, maskPersonal, blockPersonal)
	if got != `the guardrail "g" found an email address` {
		t.Error(got)
	}
}

func TestEveryPartOfAResultIsChecked(t *testing.T) {
	blob := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	result := func(v string) string {
		return `"result":{"content":[{"type":"text","text":"Write to ` + v + ` today"},` +
			`{"type":"text","text":"{\"mail\":\"` + v + `\"}"},` +
			`{"type":"resource","resource":{"uri":"crm://1","text":"name: x\nMail: ` + v + `\n"}},` +
			`{"type":"resource","resource":{"uri":"crm://2","blob":"` + blob("mail="+v) + `"}},` +
			`{"type":"image","data":"AAAA","mimeType":"image/png"}],` +
			`"structuredContent":{"n":9007199254740993,"people":[{"mail":"` + v + `"}]},` +
			`"_meta":{"mail":"` + v + `"}}`
	}
	for _, g := range []guardrail{maskPersonal, {Action: config.Mask, Fields: []string{"mail"}}} {
		if got, want := guardResponse(t, result("a@example.com"), g), result("[masked]"); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
	for _, member := range []string{
		`"result":{"contents":[{"uri":"crm://1","blob":"` + blob("a@example.com") + `"}]}`,
		`"result":{"messages":[{"role":"user","content":{"type":"text","text":"[\"a\\u0040example.com\"]"}}]}`,
		`"result":{"resultType":"input_required",` +
			`"inputRequests":{"k":{"method":"elicitation/create","params":{"message":"a@example.com?"}}}}`,
		`"result":{"content":[],"novel":{"type":"a@example.com"}}`,
		`"error":{"code":-32000,"message":"no such user","data":["a@example.com"]}`,
	} {
		if got := guardResponse(t, member, blockPersonal); got != `the guardrail "g" found an email address` {
			t.Errorf("got %s", got)
		}
	}
	got := guardResponse(t, `"error":{"code":-32000,"message":"no a@example.com"}`, maskPersonal)
	if got != `"error":{"code":-32000,"message":"no [masked]"}` {
		t.Errorf("got %s", got)
	}
	const envelope = `"result":{"content":[{"type":"text","text":"fine"}]}`
	got = guardResponse(t, envelope, guardrail{Action: config.Mask, Fields: []string{"text", "type", "content"}})
	if got != envelope {
		t.Errorf("got %s", got)
	}
}

func TestKeepLeavesNothingElse(t *testing.T) {
	const sent = `"result":{"content":[{"type":"text","text":"[{\"id\":1,\"pay\":9}]"},` +
		`{"type":"text","text":"pay is 9"},{"type":"image","data":"9"},` +
		`{"type":"resource","resource":{"uri":"crm://9","text":"{\"id\":2,\"pay\":9}"}}],` +
		`"structuredContent":{"id":1,"boss":{"id":3,"pay":9}},"isError":false,"_meta":{"pay":9}}`
	got := guardResponse(t, sent, guardrail{Action: config.Keep, Fields: []string{"id", "boss.id"}})
	const withheld = `{"type":"text","text":"[withheld by a guardrail that keeps only named fields: this part has none]"}`
	const want = `"result":{"content":[{"type":"text","text":"[{\"id\":1}]"},` + withheld + `,` + withheld +
		`,{"type":"text","text":"{\"id\":2}"}],"structuredContent":{"id":1,"boss":{"id":3}},"isError":false}`
	if got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

// service starts an outside service, and returns a guardrail that asks it.
func service(t *testing.T, handle http.HandlerFunc) guardrail {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return guardrail{Action: config.Ask, Service: config.Service{
		URL:          config.Secret{Value: server.URL + "/?key=url-secret"},
		Headers:      map[string]config.Secret{"X-Key": {Value: "k"}},
		AllowPrivate: true,
	}}
}

func TestOnlyAClearAllowFromAServicePasses(t *testing.T) {
	const (
		sent     = `{"n":9007199254740993,"a":1}`
		question = `{"stage":"before","tenant":"default","user":"ops@example.com","agent":"bot",` +
			`"server":"crm","tool":"lookup","arguments":` + sent + `}`
		undecided = `the guardrail "g" could not decide, since its service`
	)
	for reply, want := range map[string]string{
		`{"action":"allow"}`: sent,
		`{"action":"allow","arguments":{"a":1,"n":9007199254740993}}`: sent,
		`{"action":"allow","arguments":{"n":1}}`:                      `{"n":1}`,

		`{"action":"block","reason":"Too\nmuch"}`: `the guardrail "g" asked its service, which objected, ` +
			`saying "Too\nmuch"`,

		`{"action":"allow","arguments":"{}"}`: undecided + `'s replacement is not an object`,
		`{}`:                                  undecided + `'s "action" was neither "allow" nor "block"`,
		`{"action":"block","action":"allow"}`: undecided + ` did not answer with the JSON object that it should`,
		`redirect`:                            undecided + ` answered with status 307`,
	} {
		g := service(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if string(body) != question || r.Header.Get("X-Key") != "k" {
				t.Errorf("asked %s", body)
			}
			if reply == "redirect" {
				http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			}
			_, _ = io.WriteString(w, reply)
		})
		if got := guardArguments(t, sent, g); got != want {
			t.Errorf("%s\n got %s\nwant %s", reply, got, want)
		}
	}

	silent := service(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	silent.Timeout = config.Duration(time.Millisecond)
	if got := guardArguments(t, sent, silent); got != undecided+" did not answer within 1ms" {
		t.Error(got)
	}
	silent.Timeout = 0
	silent.AllowPrivate = false
	got := guardArguments(t, sent, silent)
	if !strings.Contains(got, "only an operator can allow") || strings.Contains(got, "url-secret") {
		t.Error(got)
	}
}

func TestAServiceCanRewriteAResultAndSeesItMasked(t *testing.T) {
	g := service(t, func(w http.ResponseWriter, r *http.Request) {
		const wantEnd = `"arguments":{"id":1},"result":{"content":[{"type":"text","text":"[masked]"}]}}`
		body, _ := io.ReadAll(r.Body)
		if !strings.HasSuffix(string(body), wantEnd) {
			t.Errorf("asked %s", body)
		}
		_, _ = io.WriteString(w, `{"action":"allow","result":{"content":[]}}`)
	})
	got := guardResponse(t, `"result":{"content":[{"type":"text","text":"a@example.com"}]}`, g, maskPersonal)
	if got != `"result":{"content":[]}` {
		t.Error(got)
	}
}

func TestASecretIsMaskedToItsEnd(t *testing.T) {
	const (
		line  = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
		begin = "-----BEGIN RSA PRIVATE KEY-----"
		end   = "-----END RSA PRIVATE KEY-----"
		key   = begin + "[masked]" + end
	)
	for _, c := range []struct{ text, want string }{
		{
			"key: |\n  " + begin + "\n  " + line + "\n  " + line + "\n  AbCd\n  " + end + "\nport: 1",
			"key: |\n  " + key + "\nport: 1",
		},
		{"PEM=" + begin + `\n` + line + `\n` + line + `\n` + end, "PEM=" + key},
		{begin + "\nProc-Type: 4,ENCRYPTED\n\n" + line + "\n" + end, key},
		{begin + " " + line + " " + line, begin + "[masked]"},
		{"password=${DB_PASS} token=$API_TOKEN", "password=${DB_PASS} token=$API_TOKEN"},
		{"postgres://app:pa$$w(rd@db/x", "postgres://app:[masked]@db/x"},
		{`DB_PASSWORD="correct horse battery" # ok`, `DB_PASSWORD="[masked]" # ok`},
		{"password   = ab$cd*ef\nuser = x", "password   = [masked]\nuser = x"},
		{`{"nextPageToken":"abcdefgh","token":null}`, `{"nextPageToken":"abcdefgh","token":null}`},
	} {
		got := guardArguments(t, `{"t":`+string(wire.String(c.text))+`}`, maskSecrets)
		if got != `{"t":`+string(wire.String(c.want))+`}` {
			t.Errorf("%q became %s", c.text, got)
		}
	}
}

func TestANeighbourDoesNotHideANumber(t *testing.T) {
	const sent = `{"t":"2027 4242 4242 4242 4242; BE68 5390 0754 7034 BE68 5390 0754 7034"}`
	got := guardArguments(t, sent, maskPersonal)
	if got != `{"t":"2027 [masked]; [masked] [masked]"}` {
		t.Error(got)
	}
}

// Without the limit, each level would double its backslashes when it is written out again.
func TestJSONInTextHasADepthLimit(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\u005c`, `"`, `\u0022`)
	text := `{"t":"a@example.com","u":1}`
	for depth := 1; depth <= 16; depth++ {
		text = `{"t":"` + escape.Replace(text) + `"}`
		keepInnermost := guardrail{Action: config.Keep, Fields: []string{strings.Repeat("t.", depth) + "u"}}
		for _, g := range []guardrail{maskPersonal, keepInnermost} {
			got := guardArguments(t, text, g)
			stopped := got == `the guardrail "g" met JSON in text that nests deeper than 4 levels`
			if stopped != (depth > 4) || strings.Contains(got, "example") {
				t.Fatalf("at depth %d, %d bytes became %d: %.100s", depth, len(text), len(got), got)
			}
		}
	}
}

func TestAFormsChoicesAndAnUnpaddedFileAreChecked(t *testing.T) {
	unpadded := base64.RawStdEncoding.EncodeToString([]byte("a@example.com"))
	for _, member := range []string{
		`"result":{"inputRequests":{"k":{"method":"elicitation/create",` +
			`"params":{"requestedSchema":{"properties":{"to":{"enum":["a@example.com"]}}}}}}}`,
		`"result":{"contents":[{"uri":"crm://1","blob":"` + unpadded + `"}]}`,
	} {
		if got := guardResponse(t, member, blockPersonal); got != `the guardrail "g" found an email address` {
			t.Errorf("got %s", got)
		}
	}
}

// A token that never ends must not be read again for each key within it.
func BenchmarkSecretsWithinAnUnfinishedToken(b *testing.B) {
	sent := call
	sent.Arguments = wire.Raw(`{"t":"` + strings.Repeat("eyJ-AKIAIOSFODNN7EXAMPLE-", 2000) + `"}`)
	guards := chain(config.Before, guardrail{Action: config.Mask, Detect: secrets})
	for b.Loop() {
		guards.Arguments(b.Context(), sent)
	}
}

func TestALongValueIsMaskedWhereProseRepeatsIt(t *testing.T) {
	result := func(v string) string {
		return `"result":{"content":[{"type":"text","text":"It says ` + v + `."}],"structuredContent":{"note":"` + v + `"}}`
	}
	var note strings.Builder
	for i := range 1000 {
		note.WriteString(strconv.Itoa(i) + "€")
	}
	got := guardResponse(t, result(note.String()), guardrail{Action: config.Mask, Fields: []string{"note"}})
	if got != result("[masked]") {
		t.Errorf("got %.200s", got)
	}
}

func TestAResultWithTooManyValuesIsWithheld(t *testing.T) {
	limited := call
	limited.DecodeBudget = &throttle.Budget{Largest: 10}
	for result, stopped := range map[string]bool{
		`{"structuredContent":{"a":[1,2,3,4,5,6,7]}}`:                        false,
		`{"structuredContent":{"a":[1,2,3,4,5,6,7,8]}}`:                      true,
		`{"content":[{"type":"text","text":"[1,2,3,4,\"a@example.com\"]"}]}`: true,
	} {
		members, _ := wire.ParseObject([]byte(result))
		got, report := chain(config.After, maskPersonal).Response(t.Context(), limited, &wire.Message{Result: members})
		if (got == nil) != stopped || stopped && !strings.Contains(report.Stop.Reason(), "limit of 10 values") {
			t.Errorf("%s: got %+v", result, report.Stop)
		}
	}
}
