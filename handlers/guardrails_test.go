package handlers_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
)

func TestAGuardrailIsMadeChangedAndRemovedInForms(t *testing.T) {
	s := newSite(t)
	v := s.signedIn(admin)
	fresh := func() filledForm { return v.form(v.get("/guardrails/_new")).set("name", " no  cards ") }
	fresh().set("tools", "refnud").set("server", "payments").set("pattern", "(").send().marks("tools", "pattern")
	fresh().set("action", "set").set("fields", "a").set("value", `{"a":`).send().marks("value")
	fresh().set("stage", "after").set("action", "mask").set("detect", "card", "iban").set("value", "left over").send().leadsTo("/guardrails?done=added")
	v.get("/guardrails").shows(200, "no cards", "Masks card numbers and IBANs in the result.", "Every tool on any server")

	stored := func() *config.Guardrail { return s.Snapshot().Guardrails[0] }
	page := "/guardrails/" + stored().ID
	for typed, want := range map[string]string{"EUR": `"EUR"`, "9007199254740993": "9007199254740993", `"10"`: `"10"`, "[ 1 ]": "[1]"} {
		v.form(v.get(page)).set("stage", "before").set("action", "set").set("fields", "currencyCode").set("value", typed).send().leadsTo("/guardrails?done=saved")
		if g := stored(); string(g.Value) != want || g.Fields[0] != "currencyCode" || g.Detect != nil {
			t.Errorf("%s is stored as %+v", typed, g)
		}
	}

	v.form(v.get(page)).set("action", "ask").set("url", "https://check.example.com/").set("headers", "X-Key: hush").send().leadsTo("/guardrails?done=saved")
	v.form(v.get(page)).set("timeout", "2s").send().leadsTo("/guardrails?done=saved")
	if stored().Headers["X-Key"].Value != "hush" || strings.Contains(v.get(page).body, "hush") {
		t.Errorf("stored as %+v", stored())
	}
	v.form(v.get(page)).set("url", "https://other.example.com/").send().marks("headers")

	v.form(v.get(page + "/remove")).send().leadsTo("/guardrails?done=removed")
	v.get(page).shows(404)
}
