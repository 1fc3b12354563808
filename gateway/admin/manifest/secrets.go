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
		if v.file.offline {
			secret.Template = text
			return found
		}
		if v.part.source.Getenv == nil {
			v.refuse("%s has ${%s}, and the API does not expand variables: write the value itself. "+
				"A stored value is kept only if both its text and the URL that it goes to stay as they are", v.key, name)
			return found
		}
		filled := v.part.source.Getenv(name)
		if filled == "" {
			v.refuse("the environment variable %s is not set, or is empty", name)
		}
		secret.Template = text
		return filled
	})
	if v.file.offline && secret.Template != "" {
		return standIn(v.key, text)
	}
	return secret
}

// secret reads a setting that may be given as an export shows it, which keeps the stored one.
func (v value) secret(text, shown string, stored config.Secret) config.Secret {
	switch {
	case v.repeatsTemplate(text, stored):
		return stored
	case !strings.Contains(text, admin.Placeholder):
		return v.expand(text)
	case text == shown && stored != config.Secret{}:
		return stored
	case v.file.offline:
		return standIn(v.key, text)
	default:
		v.refuse(
			"%s has %s in it, but no stored value fits: write the whole value, with ${NAME} for a secret",
			v.key,
			admin.Placeholder,
		)
		return config.Secret{Value: text}
	}
}

// repeatsTemplate reports whether a file that has no environment gives a stored secret by the text it came from.
func (v value) repeatsTemplate(text string, stored config.Secret) bool {
	return v.part.source.Getenv == nil && stored.Template != "" && text == stored.Template
}

// mayKeepSecrets reports whether the stored secrets of a service may stay without being given again. They never follow
// it to another host. For an API token they follow it to no other URL, since one host may serve many owners.
func (e editor) mayKeepSecrets(s, old config.Service) bool {
	if e.Actor.IsToken() {
		return s.URL.Value == old.URL.Value
	}
	return s.SameOrigin(old)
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
		old, isStored := stored[item.key]
		if isStored && (item.verbatim() == admin.Placeholder || item.repeatsTemplate(item.verbatim(), old)) {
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
		if i < len(stored) && v.repeatsTemplate(word, stored[i]) {
			command[i] = stored[i]
		}
		command[i] = items[i].secret(word, word, command[i])
	}
	return command
}
