package manifest_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestALineReadsBackAsTheSameTest(t *testing.T) {
	for _, arguments := range []string{
		`{}`,
		`{"amount":9007199254740993,"rate":1.10,"small":1e-7,"large":1E5,"huge":123456789012345678901234567890,"n":-0}`,
		`{"zip":"007","yes":"no","on":"true","none":"null","empty":"","date":"2026-01-02","n":"1e3","t":"~"}`,
		`{"text":"a\nb\r\n\t\"c\" 'd' #e: {f}, [g] \u0000\u2028\u0085😀","<<":{"a":1},"*":"&a","!":"${HOME}"}`,
		`{"list":[1,"a",null,true,[],{},[{"a":[" b "]}]]," padded ":1,"padded":2,"":3}`,
	} {
		test := manifest.Test{
			Agent: "Ada's: bot, #1", Server: "007", Tool: "a/b: c", Arguments: []byte(arguments), Expect: "refused",
		}
		line := assert.Must(test.Line())
		assert.Equal(t, strings.Count(line, "\n"), 0, line)

		file := assert.Must(manifest.Parse([]byte("tests:\n  "+line), manifest.Source{Name: "c.yaml"}))
		file.Edit(false)(&admin.Draft{Tenant: &config.Tenant{}})
		tests := file.Tests()
		if len(tests) != 1 {
			t.Fatalf("%s: %s", line, file.Explain(nil))
		}
		read := tests[0]
		assert.Equal(t, read.Agent+read.Server+read.Tool, test.Agent+test.Server+test.Tool)
		want := assert.Must(wire.Canonical(test.Arguments))
		assert.Equal(t, string(assert.Must(wire.Canonical(read.Arguments))), string(want), line)
	}
}
