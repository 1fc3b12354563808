package page

import (
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has the words that the log's pages show in place of stored values. A filter takes any of them, so a page
// that words a value in another way must get that word from here.

// ShortMethods names each way of approving in one word, for a narrow column.
var ShortMethods = map[config.Method]string{
	config.Passkey: "passkey", config.TOTP: "code", config.Password: "password", config.Manual: "click",
}

// AuthorityWords say what let a call run.
var AuthorityWords = map[audit.Authority]string{
	audit.NoneNeeded: "None was needed",
	audit.Once:       "An approval of this one request",
	audit.ByGrant:    "A grant",
}

// ObservationWords say what enforcing would have done to a call that passed.
var ObservationWords = map[config.Observation]string{
	config.WouldHold:   "Would be held",
	config.WouldRefuse: "Would be refused",
}

// RanWords say whether an approved call has run.
var RanWords = map[audit.Ran]string{
	audit.HasRun:     "Ran",
	audit.NotYetRun:  "Not run yet",
	audit.NeverRun:   "Never ran",
	audit.MayHaveRun: "May have run",
}

// RepeatMark follows the label of a held call that joined a request.
const RepeatMark = " again"

// FilterWords returns the words for a value of a filter or a column. The first is its label in a picker.
func FilterWords(filter, value string) []string {
	switch {
	case filter == "event" && value == audit.ToolHeld:
		return []string{EventLabel(value), EventLabel(value) + RepeatMark}
	case filter == "event":
		return []string{EventLabel(value)}
	case filter == "approvalMethod":
		method := config.Method(value)
		return []string{IdentifierLabel(ShortMethods[method]), MethodPhrase(method)}
	case filter == "authority":
		return []string{AuthorityWords[audit.Authority(value)]}
	case filter == "observed":
		return []string{ObservationWords[config.Observation(value)]}
	case filter == "ran":
		return []string{RanWords[audit.Ran(value)]}
	case value == "true":
		return []string{"Yes"}
	case value == "false":
		return []string{"No"}
	default:
		return []string{IdentifierLabel(value)}
	}
}
