package manifest

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file reads the settings that may hold a secret. One is written out, taken from the environment as ${NAME},
// or left as the placeholder that an export shows, which keeps the stored value.

// reference finds ${NAME}, the escape $${, and any other ${.
var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

// expand fills in variables from the environment.
func (v value) expand(text string) config.Secret {
	var secret config.Secret
	secret.Value = reference.ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case "$${":
			return "${"
		case "${":
			v.refuse("%s has a ${ that is not of the form ${NAME}: write $${ to pass it on as it is", v.key)
			return found
		}
		name := found[2 : len(found)-1]
		filled := v.part.source.Getenv(name)
		if filled == "" {
			v.refuse("the environment variable %s is not set, or is empty", name)
		}
		secret.Template = text
		return filled
	})
	return secret
}

// secret reads a setting that may be given as an export shows it, which keeps the stored one.
func (v value) secret(text, shown string, stored config.Secret) config.Secret {
	switch {
	case !strings.Contains(text, admin.Placeholder):
		return v.expand(text)
	case text == shown && stored != config.Secret{}:
		return stored
	default:
		v.refuse(
			"%s has %s in it, but no stored value fits: write the whole value, with ${NAME} for a secret",
			v.key,
			admin.Placeholder,
		)
		return config.Secret{Value: text}
	}
}

// trimmed drops the line end that a value read from a file into a variable often has.
func trimmed(secret config.Secret) config.Secret {
	secret.Value = strings.TrimSpace(secret.Value)
	return secret
}

// secrets reads a mapping of headers or variables. Each new value is passed through tidy.
func (v value) secrets(
	stored map[string]config.Secret,
	tidy func(config.Secret) config.Secret,
) map[string]config.Secret {
	secrets := map[string]config.Secret{}
	for _, item := range v.pairs() {
		item = item.under(item.key)
		if old, ok := stored[item.key]; ok && item.verbatim() == admin.Placeholder {
			secrets[item.key] = old
		} else {
			secrets[item.key] = tidy(item.secret(item.verbatim(), "", config.Secret{}))
		}
	}
	return secrets
}

// command reads a list of words, any of which may be a secret.
func (v value) command(stored []config.Secret) []config.Secret {
	if v.node.Kind == yaml.ScalarNode && strings.Contains(v.node.Value, " ") {
		v.refuse("command must be a list of words, as in [npx, -y, server]: no shell splits it")
	}
	items := v.oneOrMany()
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = item.verbatim()
	}
	command := admin.KeptWords(stored, words)
	for i, word := range words {
		command[i] = items[i].secret(word, word, command[i])
	}
	return command
}
