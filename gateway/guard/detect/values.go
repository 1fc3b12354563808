package detect

import (
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/guard/pattern"
)

// This file decides whether a value can be a secret, or is a placeholder, a word or a piece of code.

// longestHarmlessValue bounds the work of judging a value. Under a secret's name, any longer one is a secret.
const longestHarmlessValue = 256

var (
	// placeholder matches what stands where a secret could, and is none.
	placeholder = pattern.MustCompile(`^(?:` + strings.Join([]string{
		regexp.QuoteMeta(Masked),
		`\$\{[^}]*\}*|\$\(.*|\$[A-Z_]+|\$[a-z]\w*_\w+|%[A-Z_]+%|%[sdvq]|\{\{.*|\{[\w.]*\}|<[\w -]*>?`, // a variable
		`[*•.]+|x{3,}|X{3,}|\[?(?i:redacted|filtered|hidden)\]?`,                                      // already hidden
		`(?i:your[_-][a-z_-]+)|<\|\w+\|>`,
		`(?i:null|none|nil|undefined|true|false|yes|no|str|string|number|boolean|required|optional|include|omit|same-origin)`,
		`[~^>=<]*\d+\.\d+\.\d+|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?`, // a version or a date
		`[~.]{0,2}(?:/[a-z\d_.-]+){2,}/?`,                       // a path
	}, "|") + `)$`)
	// caption matches text about a password, such as the label of a form's field.
	caption = pattern.MustCompile(
		`^(?:Password|Token)(?::?$| [a-z]+ )|^[A-Z][a-z]*(?: [A-Za-z]+)* (?:password|token|key)\b`)

	decimal = pattern.MustCompile(`^\d+\.\d+$`)

	identifier = pattern.MustCompile(`^[&*]?[A-Za-z_$][A-Za-z_$]*(?:(?:[?!]?\.|->|::)[A-Za-z_$]+)*!?$`)
	// callStart matches the start of a function call, an index or a generic type.
	callStart = pattern.MustCompile(`^[&*]?(?:[A-Za-z_$]+|[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[\w$]+)+)!?[(\[<]`)
)

// isSecretValue reports whether a value under a name of this kind is a secret.
func isSecretValue(kind nameKind, value string) bool {
	switch {
	case kind == ordinaryName || value == "":
		return false
	case len(value) > longestHarmlessValue:
		return true
	case placeholder.MatchString(value) || caption.MatchString(value):
		return false
	case kind == pinName:
		return len(value) >= 3 && digits.count(value) == len(value) || len(value) >= 6 && looksGenerated(value)
	case kind == keyName:
		return len(value) >= 12 && looksGenerated(value) && !strings.Contains(value, " ")
	case kind == secretName:
		return true
	default:
		return len(value) >= 6 && !decimal.MatchString(value)
	}
}

// looksGenerated reports whether a value is unlike a word or a number: it mixes digits with letters,
// or is long and changes its letter case often.
func looksGenerated(value string) bool {
	if digits.count(value) > 0 {
		return letters.count(value) > 0
	}
	const long = 16
	return len(value) >= long && min(uppers.count(value), lowers.count(value)) >= len(value)/4
}

// Distinctive reports whether a value is unlikely to turn up elsewhere by chance, as a word or a small number may.
func Distinctive(value string) bool {
	const shortest, longestWord = 8, 15
	return len(value) > longestWord || len(value) >= shortest && letters.count(value) < len(value)
}
