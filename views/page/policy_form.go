package page

import (
	"fmt"
	"net/url"

	"github.com/countersign-mcp/countersign/gateway/policy/rows"
)

// This file has the values that the form for a policy draws, and the names of the fields of its condition.

// A PolicyForm has what the form for a policy shows beside its fields.
type PolicyForm struct {
	// ID and Name are those of the stored policy. They are empty for a new one.
	ID, Name string
	// Servers are the names of all servers.
	Servers []string
	// Tools has a checkbox for each tool of the chosen server, or of all servers if none is chosen.
	Tools []Box
	// Matches are the tools that the form's present values select.
	Matches  []ToolName
	Subjects Subjects
	Approval ApprovalChoices
}

// MaxConditionRows is how many rows a condition can have in the form. A longer condition is edited as CEL.
const MaxConditionRows = 30

// RowFields returns the names of the three fields of a condition's row. The first row has the index 0.
func RowFields(index int) (subject, operator, value string) {
	number := index + 1
	return fmt.Sprint("subject_", number), fmt.Sprint("operator_", number), fmt.Sprint("value_", number)
}

// WrittenInCEL reports whether a form has its condition in the field "when", and not in rows.
func WrittenInCEL(values url.Values) bool { return values.Get("written_in") == "cel" }

// Subjects are the arguments, and the facts about the requester, that a condition's rows can test.
type Subjects []rows.Choice

// Kind returns the kind of value that a subject has, or rows.Unknown if the subject is not in the list.
func (subjects Subjects) Kind(subject rows.Subject) rows.Kind {
	for _, choice := range subjects {
		if choice.Subject == subject {
			return choice.Kind
		}
	}
	return rows.Unknown
}
