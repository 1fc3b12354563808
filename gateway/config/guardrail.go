package config

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Guardrail checks or changes a call's arguments, or its result, without asking a person.
type Guardrail struct {
	Meta
	Name string `json:"name"`
	// Server is a server's name, and Tools are names or globs. Left empty, either selects all.
	Server string   `json:"server,omitempty"`
	Tools  []string `json:"tools,omitempty"`
	Stage  Stage    `json:"stage"`
	Action Action   `json:"action"`

	// Fields are where it acts, as names with dots between them. With none, it looks everywhere.
	Fields []string `json:"fields,omitempty"`
	// Detect and Pattern say what text it acts on. With neither, it acts on the whole of each field.
	Detect  []Detector `json:"detect,omitempty"`
	Pattern string     `json:"pattern,omitempty"`
	// Value is what Set gives its fields.
	Value jsontext.Value `json:"value,omitzero"`

	// The rest is the service that Ask consults.
	Service
	Timeout Duration `json:"timeout,omitzero"`
}

// Key implements Item.
func (g *Guardrail) Key() string { return g.Name }

// Selects reports whether the guardrail applies to a tool.
func (g *Guardrail) Selects(server, tool string) bool {
	return (g.Server == "" || g.Server == server) &&
		(len(g.Tools) == 0 || slices.ContainsFunc(g.Tools, func(pattern string) bool { return Match(pattern, tool) }))
}

// A Stage is when a guardrail acts.
type Stage string

// The stages.
const (
	Before Stage = "before" // on the arguments
	After  Stage = "after"  // on the result
)

// Stages lists the stages.
var Stages = []Stage{Before, After}

// An Action is what a guardrail does.
type Action string

// The actions.
const (
	Block Action = "block"
	Set   Action = "set"
	Keep  Action = "keep"
	Mask  Action = "mask"
	Ask   Action = "ask"
)

// Actions lists the actions in the order that they run: a block sees the original, and a service only what is left.
var Actions = []Action{Block, Set, Keep, Mask, Ask}

// A Detector is a kind of sensitive text.
type Detector string

// The detectors. PersonalData stands for all those after it.
const (
	Secrets      Detector = "secrets"
	PersonalData Detector = "personal_data"
	Email        Detector = "email"
	Card         Detector = "card"
	IBAN         Detector = "iban"
	SSN          Detector = "us_ssn"
	Phone        Detector = "phone"
)

// Detectors lists the detectors.
var Detectors = []Detector{Secrets, PersonalData, Email, Card, IBAN, SSN, Phone}
