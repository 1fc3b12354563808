package page

import "github.com/countersign-mcp/countersign/gateway/config"

// This file has the choices that several admin forms offer.

// A Box is one checkbox in a field that has several. Its note is drawn in a lighter type after the label.
type Box struct {
	Value, Label, Note string
	// Keywords are not shown. A picker finds the box by them, as well as by its label and note.
	Keywords []string
}

// ApprovalChoices are what a server or a policy can choose from to say who approves calls and how they are told.
type ApprovalChoices struct {
	Approvers []Box
	Channels  []ChannelChoice
}

// A ChannelChoice is a channel through which approvers can be notified.
type ChannelChoice struct {
	Name string
	Type config.ChannelType
}

// A ToolName identifies a tool across servers.
type ToolName struct{ Server, Name string }
