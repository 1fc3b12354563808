package guard_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file tests that a guardrail's fields are found in every layout of JSON and of text.

func TestAFieldWithSpacesIsMaskedInEveryLayout(t *testing.T) {
	layouts := []string{
		`{"name":"Ann","Date of birth":"VALUE"}`,
		`{"name":"Ann","date  of` + "\u00a0" + `BIRTH ":"VALUE"}`,
		`[{"name":"Date of birth","value":"VALUE"},{"name":"Town","value":"Leeds"}]`,
		"{\"Date of birth\":\"VALUE\",\"id\":1}\n{\"Date of birth\":\"VALUE\",\"id\":2}",
		`{"columns":["name","Date of birth"],"rows":[["Ann","VALUE"],["Bo","VALUE"]]}`,
		"Name: Ann\n**Date of birth:** VALUE\nTown: Leeds",
		"name,Date of birth,town\r\n\"Lee, Ann\",VALUE,Leeds\r\n\"Bo\nNg\",VALUE,York\r\n\r\nSo, that is, all.",
		"| Name | Date of birth |\n|---|---|\n| Ann | VALUE |\n",
	}
	// The second is how an earlier form stored the first.
	for _, fields := range [][]string{{"Date of birth"}, {"Date", "of", "birth"}} {
		for _, layout := range layouts {
			text := strings.ReplaceAll(layout, "VALUE", "1990-02-03")
			got := maskedText(t, text, guardrail{Action: config.Mask, Fields: fields})
			if want := strings.ReplaceAll(layout, "VALUE", "[masked]"); got != want {
				t.Errorf("%q:\n got %q\nwant %q", fields, got, want)
			}
		}
	}
	const other = `{"Place of birth":"Leeds"}`
	if got := maskedText(t, other, guardrail{Action: config.Mask, Fields: []string{"Date", "of", "birth"}}); got != other {
		t.Errorf("got %s", got)
	}
}

func TestAFieldIsFoundWithinOtherText(t *testing.T) {
	address := guardrail{Action: config.Mask, Fields: []string{"address"}}
	for text, want := range map[string]string{
		"Found:\n```json\n{\n \"address\": {\n  \"street\": \"Elm\"\n },\n \"id\": 1\n}\n```": "Found:\n```json\n" +
			`{"address":"[masked]","id":1}` + "\n```",
		"<p><address>1 Elm\nLeeds</address><id>1</id></p>": "<p><address>[masked]</address><id>1</id></p>",
		"Give a name, address, and town.\nThen, wait.":     "Give a name, address, and town.\nThen, wait.",
		"usage: send <address> now":                        "usage: send <address> now",
		base64Of(`{"address":["Elm"]}`):                    base64Of(`{"address":"[masked]"}`),
	} {
		if got := maskedText(t, text, address); got != want {
			t.Errorf("%q\n got %q\nwant %q", text, got, want)
		}
	}
	latin1 := func(value string) string {
		return base64Of("Name: J\xfcrgen Meier\nGr\xf6\xdfe: " + value + "\nOrt: Bonn\n")
	}
	height := guardrail{Action: config.Mask, Fields: []string{"Größe"}}
	if got := maskedText(t, latin1("182"), height); got != latin1("[masked]") {
		t.Errorf("got %s", got)
	}
}

func TestCopiesOfAMaskedFieldAreMasked(t *testing.T) {
	account := guardrail{Action: config.Mask, Fields: []string{"account", "kind"}}
	const sent = `"result":{"content":[],"account":"31926819","structuredContent":{"n":31926819,"31926819":true}}`
	got := guardResponse(t, sent, account)
	want := `"result":{"content":[],"account":"[masked]","structuredContent":{"n":"[masked]","[masked] 2":true}}`
	if got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
	// A common word in another argument is no copy.
	got = guardArguments(t, `{"account":"31926819","kind":"refund","note":"refund to 31926819"}`, account)
	if want := `{"account":"[masked]","kind":"[masked]","note":"refund to [masked]"}`; got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

// The tree of the latest JSON in a text is used again for an equal text, in the same pass and in the second.
func TestEqualTextsOfJSONAreEachMasked(t *testing.T) {
	part := func(mail, note string) string {
		return `{"type":"text","text":"{\"mail\":\"` + mail + `\",\"note\":\"to ` + note + `\"}"}`
	}
	plain, hidden := part("ann-4711", "ann-4711"), part("[masked]", "[masked]")
	mask := guardrail{Action: config.Mask, Fields: []string{"mail"}}
	for given, want := range map[string]string{
		plain:                hidden,
		plain + "," + plain:  hidden + "," + hidden,
		plain + "," + hidden: hidden + "," + hidden,
		hidden + "," + plain: hidden + "," + hidden,
	} {
		got := guardResponse(t, `"result":{"content":[`+given+`]}`, mask)
		if got != `"result":{"content":[`+want+`]}` {
			t.Errorf("%s became %s", given, got)
		}
	}
}
