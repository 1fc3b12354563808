package form

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/views/page"
)

// These tests check that forms speak of their own labels, and never of the keys of the YAML file.

// senderSources are the files in which each type of channel labels and validates its own fields.
const senderSources = "../../gateway/notify/sender/*.go"

func TestMessagesUseTheLabelsOfTheForm(t *testing.T) {
	for _, test := range []struct{ message, want string }{
		{"say how long, such as escalate_after: 2h", "Say how long, such as 2h."},
		{
			"validity has no effect with four_eyes_required",
			"“Longest time box” has no effect with “Two people must approve, and each confirm who they are”.",
		},
		{
			"it has no effect with no_confirmation_required: add exception: true",
			"It has no effect with “Nobody needs to approve”: tick “This is an exception”.",
		},
		{"headers has no effect here", "Headers has no effect here."},
		// What a person typed is left alone, and so is a tool that is named like a key.
		{`"the url \" four_eyes_required" is not a url`, `"the url \" four_eyes_required" is not a URL.`},
		{"the choices are step_up, bind", "The choices are step_up, bind."},
	} {
		assert.Equal(t, messageForForm(test.message), test.want)
	}
}

// A new validation message that names a key fails this test until yamlPhrases rewrites it.
func TestNoValidationMessageShowsAYAMLKey(t *testing.T) {
	key := regexp.MustCompile(`\b[a-z]+(_[a-z]+)+\b|: (true|false)\b`)
	messages := validationMessages(t)
	if len(messages) < 50 {
		t.Fatalf("found only %d validation messages: has Refuse been renamed?", len(messages))
	}
	for _, message := range messages {
		shown := strings.ReplaceAll(messageForForm(message), "project_id", "") // an example of an argument's name
		if found := key.FindString(shown); found != "" {
			t.Errorf("a form would show %q in: %s", found, message)
		}
	}
}

// validationMessages returns the texts in all calls of Refuse or refuse in the packages that validate settings.
func validationMessages(t *testing.T) []string {
	t.Helper()
	var messages []string
	collect := func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // the parser has checked it
			if strings.Contains(text, " ") {
				messages = append(messages, text)
			}
		}
		return true
	}
	for _, source := range readSources(t, "../../gateway/admin/*.go", senderSources) {
		file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok && isRefusal(call) {
				ast.Inspect(call, collect)
			}
		}
	}
	return messages
}

func isRefusal(call *ast.CallExpr) bool {
	function := types.ExprString(call.Fun)
	return function == "refuse" || strings.HasSuffix(function, ".Refuse")
}

func TestLabelsAreThoseOfTheTemplates(t *testing.T) {
	templates := strings.Join(readSources(t, "../../views/*.go", "../../views/page/*.go", senderSources), "\n")
	for field, label := range fieldLabels {
		if !strings.Contains(templates, strconv.Quote(label)) {
			t.Errorf("no template has the label %q of the field %s", label, field)
		}
	}
	for _, confirmation := range config.Confirmations {
		if page.ConfirmationLabels[confirmation] == "" {
			t.Errorf("the confirmation %s has no label", confirmation)
		}
	}
	assert.Equal(t, page.StoredSecret, admin.Placeholder)
}

// readSources returns the contents of the files that fit the patterns, except for tests.
func readSources(t *testing.T, patterns ...string) []string {
	t.Helper()
	var sources []string
	for _, pattern := range patterns {
		names, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			source, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, string(source))
		}
	}
	return sources
}
