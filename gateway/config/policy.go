package config

import (
	"reflect"
	"strings"
)

// A Policy says what some calls need before they run.
//
// The tag "key" is a field's name in the YAML file and in the log. It is all that reading, exporting and logging need.
type Policy struct {
	Meta
	Name string `json:"name" key:"name"`
	// Mode is Observe for a policy that stops no call and overrides nothing. It is empty for Enforce.
	Mode Mode `json:"mode,omitempty" key:"mode"`

	// Server is a server's name; empty selects any.
	Server string `json:"server,omitempty" key:"server"`
	// A tool is selected if it passes each of Tools, Destructive and MinRisk that is set.
	Tools       []string `json:"tools,omitempty" key:"tools"`
	Destructive bool     `json:"destructive,omitzero" key:"destructive"`
	MinRisk     Risk     `json:"minRisk,omitempty" key:"min_risk"`

	// When is a CEL condition over args and requester.
	When string `json:"when,omitempty" key:"when"`
	// Exception lets a conditional policy override those without conditions.
	Exception bool `json:"exception,omitzero" key:"exception"`
	// ReplacesDefault lets a conditional policy take the place of the default for the tool's risk.
	ReplacesDefault bool `json:"replacesDefault,omitzero" key:"replaces_default"`

	Confirmation Confirmation `json:"confirmation" key:"confirmation"`
	Approvers    []Approver   `json:"approvers,omitempty" key:"approvers"`
	// SelfApproval says whether the requester's user may approve. Unset, the confirmation decides.
	SelfApproval *bool `json:"selfApproval,omitzero" key:"self_approval"`
	// StepUp lists the methods that count. A passkey always does; unset, so does a TOTP code.
	StepUp []Method `json:"stepUp,omitempty" key:"step_up"`
	// Validity is the longest time box that an approver may give.
	Validity *Validity `json:"validity,omitzero" key:"validity"`
	// DecideWithin is how long a request waits for its decision.
	DecideWithin Duration `json:"decideWithin,omitzero" key:"decide_within"`
	// UseWithin is how long an approval waits for its agent.
	UseWithin Duration `json:"useWithin,omitzero" key:"use_within"`

	// Notify names the channels that are told of its requests, in place of the server's.
	Notify []string `json:"notify,omitempty" key:"notify"`
	// RemindAfter is when they are told again of an undecided one. Unset, it is half of EscalateAfter.
	RemindAfter Duration `json:"remindAfter,omitzero" key:"remind_after"`
	// Backups join the approvers once a request has waited for EscalateAfter.
	Backups       []Approver `json:"backups,omitempty" key:"backups"`
	EscalateAfter Duration   `json:"escalateAfter,omitzero" key:"escalate_after"`
}

// Key implements Item.
func (p *Policy) Key() string { return p.Name }

// A KeyedField is a field of a struct that has the tag "key".
type KeyedField struct {
	Key string
	// Value can be read and set.
	Value reflect.Value
}

// KeyedFields returns the policy's settings, in the order in which they are declared.
func (p *Policy) KeyedFields() []KeyedField {
	var fields []KeyedField
	for field, value := range reflect.ValueOf(p).Elem().Fields() {
		if key := field.Tag.Get("key"); key != "" {
			fields = append(fields, KeyedField{Key: key, Value: value})
		}
	}
	return fields
}

// An Approver names people: a user's address, "group:<name>", or Requester.
type Approver string

// Requester stands for the calling agent's own user.
const Requester Approver = "requester"

// Group returns the group that the approver names, if it names one.
func (a Approver) Group() (string, bool) { return strings.CutPrefix(string(a), "group:") }

// Includes reports whether the approver names the user, on a request by the agent of requesterID.
func (a Approver) Includes(user *User, requesterID string) bool {
	if group, ok := a.Group(); ok {
		return user.In(group)
	}
	if a == Requester {
		return user.ID == requesterID
	}
	return user.Email == string(a)
}
