package form

import (
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/views/page"
)

// Package admin words its messages for the YAML file, so they name settings by their keys. This file rewrites
// them with the labels that the forms show. Every message from package admin passes through withLabels.

// fieldLabels has the label of each field that a message may name, unless the label is just the field's name.
// A test checks that the templates use these same labels.
var fieldLabels = map[string]string{
	"allow_private":       "It may be at a private or loopback address",
	"allow_roots":         "Pass on clients' roots",
	"backups":             "Backup approvers",
	"bind":                "Arguments that hold an id",
	"capture":             "Keep arguments and results for",
	"cwd":                 "Folder to run in",
	"decide_within":       "A request waits for",
	"detect":              "Look for",
	"display":             "What its arguments hold",
	"env":                 "Variables",
	"escalate_after":      "Escalate after",
	"exception":           "This is an exception",
	"listed_clients_only": "Only listed clients may connect",
	"min_risk":            "Only if their risk is at least",
	"notify":              "Notify through",
	"oauth":               "Sign-in by OAuth",
	"oauth_scopes":        "Scopes",
	"pending_as_error":    "Answer “pending” as an error",
	"pin":                 "A tool is withheld when",
	"preview_arguments":   "The preview's arguments",
	"remind_after":        "Remind after",
	"replaces_default":    "Ask these approvers in place of the server's approvers",
	"self_approval":       "The agent's own user counts",
	"shared":              "One process for all agents",
	"stage":               "It checks",
	"step_up":             "Approvers confirm with",
	"tls":                 "Encryption",
	"trust_annotations":   "Trust the server's own annotations",
	"use_within":          "An approval waits for",
	"validity":            "Longest time box",
	"wait_first":          "A first call waits",
	"wait_repeat":         "A repeat waits",
}

// fieldInWords returns a field's label in quotes or, if fieldLabels has none, its name with spaces between the words.
func fieldInWords(field string) string {
	if label, ok := fieldLabels[field]; ok {
		return "“" + label + "”"
	}
	return strings.ReplaceAll(field, "_", " ")
}

// yamlPhrases rewrites the phrases that speak of the YAML file. It matches whole phrases and not bare keys,
// because a message may also name a tool or an argument that is spelled like a key.
var yamlPhrases = newYAMLPhrases()

func newYAMLPhrases() *strings.Replacer {
	pairs := []string{
		"such as escalate_after: ", "such as ",
		"min_risk: forbidden", "choosing “Forbidden”",
		"add exception: true", "tick " + fieldInWords("exception"),
		"a condition (when)", "a condition",
		"bind takes", "each line takes",
		"the stage must be before", fieldInWords("stage") + " must be the arguments",
		"write NAME: value", "write NAME=value",
		"as in [finance, support]", "as in finance, support",
		"the url", "the URL",
		"a url", "a URL",
		"smtps url", "smtps URL",
	}
	for _, confirmation := range config.Confirmations {
		pairs = append(pairs, string(confirmation), "“"+page.ConfirmationLabels[confirmation]+"”")
	}
	return strings.NewReplacer(pairs...)
}

var (
	// unusedSetting matches the start of a message about a setting that does nothing. The group is the setting's key.
	unusedSetting = regexp.MustCompile(`^([a-z_]+) has no effect `)
	// quotedValue matches a value that a message quotes with %q.
	quotedValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// messageForForm turns a message from package admin into a sentence that uses the form's labels.
func messageForForm(message string) string { return Sentence(withLabels(message)) }

// problemForForm is messageForForm for a problem with another item than the form's own. The sentence names that item.
func problemForForm(problem config.Problem) string {
	problem.Message = withLabels(problem.Message)
	return Sentence(problem.String())
}

// withLabels replaces the keys in a message. Values in double quotes are what a person typed, so they stay as they are.
func withLabels(message string) string {
	if match := unusedSetting.FindStringSubmatch(message); match != nil {
		key := match[1]
		message = fieldInWords(key) + strings.TrimPrefix(message, key)
	}
	var rewritten strings.Builder
	done := 0
	for _, span := range quotedValue.FindAllStringIndex(message, -1) {
		start, end := span[0], span[1]
		rewritten.WriteString(yamlPhrases.Replace(message[done:start]))
		rewritten.WriteString(message[start:end])
		done = end
	}
	rewritten.WriteString(yamlPhrases.Replace(message[done:]))
	return rewritten.String()
}

// isAbout reports whether a problem concerns the named item of a list, such as "policies".
func isAbout(problem config.Problem, list, name string) bool {
	return len(problem.At) >= 2 && problem.At[0] == list && problem.At[1] == name
}

// warningsAbout returns the warnings that concern the named item of a list, as sentences for a form.
func warningsAbout(warnings []config.Problem, list, name string) []string {
	var sentences []string
	for _, warning := range warnings {
		if isAbout(warning, list, name) {
			sentences = append(sentences, messageForForm(warning.Message))
		}
	}
	return sentences
}
