package query

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file turns a typed value into the one that the log stores. A value that no record could have is a mistake,
// because a search for it would wrongly say that nothing of the kind has happened.

// Words returns the words that pages show for a stored value of a filter or a column.
type Words func(filter, value string) []string

// closedSets has every value of the columns that have only a few.
var closedSets = map[string][]string{
	"approvalMethod":       texts(config.Passkey, config.TOTP, config.Password, config.Manual),
	"authority":            texts(audit.NoneNeeded, audit.Once, audit.ByGrant),
	"adminFallback":        {"true", "false"},
	"sameSession":          {"true", "false"},
	"observed":             texts(config.Observations...),
	"observedConfirmation": texts(config.Confirmations...),
	"outcome":              texts(approval.States...),
	"ran":                  texts(audit.RanValues...),
}

// ClosedSet returns all the values of a column, or nil if it can have any.
func ClosedSet(column string) []string { return slices.Clone(closedSets[column]) }

// knownResults are those that the gateway records, whether or not a log has any yet.
var knownResults = append(texts(approval.States...), "refused", approval.NotSent)

func texts[T ~string](values ...T) []string {
	converted := make([]string, len(values))
	for i, value := range values {
		converted[i] = string(value)
	}
	return converted
}

// listOf writes alternatives.
func listOf[T ~string](values []T) string {
	return english.WordSeries(texts(values...), "or")
}

// plainly takes away the differences that do not matter between a typed word and a shown or a stored one.
func plainly(text string) string {
	text = strings.NewReplacer("_", " ", "’", "'").Replace(strings.ToLower(text))
	return strings.Join(strings.Fields(text), " ")
}

// match returns the value that was typed, either as it is stored or in one of the words for it.
func (words Words) match(filter, typed string, values []string) (string, bool) {
	isTyped := func(text string) bool { return plainly(text) == plainly(typed) }
	i := slices.IndexFunc(values, isTyped)
	if i < 0 && words != nil {
		i = slices.IndexFunc(values, func(value string) bool { return slices.ContainsFunc(words(filter, value), isTyped) })
	}
	if i < 0 {
		return typed, false
	}
	return values[i], true
}

// oneOf is match for a filter that can have no other values. What completes the words "is not".
func (words Words) oneOf(filter, what, typed string, values []string) (string, error) {
	value, found := words.match(filter, typed, values)
	if !found && typed != "" {
		return typed, fault.New(fault.Invalid, "%q is not %s. Use %s.", typed, what, listOf(values)).On(filter)
	}
	return value, nil
}

var eventName = regexp.MustCompile(`^[a-z_]+(\.[a-z_]+)+$`)

// event returns the name of the event that was typed. A name that the log does not have is no mistake, since a script
// may ask for an event that has not happened yet.
func (words Words) event(typed string, logged []string) (string, error) {
	name, found := words.match("event", typed, logged)
	name = strings.ToLower(name)
	if !found && typed != "" && !eventName.MatchString(name) {
		const message = "The log has no event called %q. Pick one, or give a name such as approval.denied."
		return typed, fault.New(fault.Invalid, message, typed).On("event")
	}
	return name, nil
}

var (
	numberColumns = []string{"seq", "policyVersion", "durationMs", "count", "maxUses"}
	unitWords     = strings.NewReplacer(
		"minutes", "m", "minute", "m", "min", "m", "hours", "h", "hour", "h", "days", "d", "day", "d", "for", "",
	)
)

// column returns a column's value as exports have it. Times are read by parseTimePrefix instead.
func (words Words) column(cell audit.Cell, typed string) (string, error) {
	name := cell.Column()
	switch {
	case closedSets[name] != nil:
		return words.oneOf(name, "a value of "+name, typed, closedSets[name])
	case name == "validity":
		validity, err := config.ParseValidity(unitWords.Replace(strings.ToLower(typed)))
		if err != nil {
			return typed, fault.New(fault.Invalid, "%q is not a validity. Write once, or a time such as 30m.", typed).On(name)
		}
		return validity.String(), nil
	case slices.Contains(numberColumns, name):
		number, err := strconv.ParseUint(withoutCommas(strings.TrimSuffix(typed, "ms")), 10, 63)
		if err != nil {
			return typed, fault.New(fault.Invalid, "%q is not a number, as %s must be.", typed, name).On(name)
		}
		return strconv.FormatUint(number, 10), nil
	case name == "traceId":
		id := strings.ToLower(typed)
		id = cmp.Or(wire.TraceID(id), id) // A whole traceparent may be pasted.
		if !wire.IsTraceID(id) {
			return typed, fault.New(fault.Invalid, "%q is not a trace id, which has 32 hexadecimal digits.", typed).On(name)
		}
		return id, nil
	case name == "userName":
		return strings.TrimSuffix(typed, CommandLineMark), nil
	default:
		return typed, nil
	}
}

// CommandLineMark follows the name of an operating system account that used a command.
const CommandLineMark = " (command line)"

// withoutCommas takes the separators out of a number that was copied from a page.
func withoutCommas(number string) string {
	return strings.ReplaceAll(strings.TrimSpace(number), ",", "")
}
