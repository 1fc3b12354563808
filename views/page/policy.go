package page

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/replay"
)

// This file has the values that describe a policy, and what saving or removing one would change.

// ConfirmationLabels has the label of each choice of a policy's field "confirmation".
var ConfirmationLabels = map[config.Confirmation]string{
	config.NoConfirmation: "Nobody needs to approve",
	config.Confirm:        "One person must approve",
	config.StepUp:         "One person must approve, and confirm who they are",
	config.AdminApproval:  "An admin must approve, and confirm who they are",
	config.FourEyes:       "Two people must approve, and each confirm who they are",
	config.NotAllowed:     "No agent may do this",
}

// A Policy is a policy's settings, with what they mean for the tenant's tools and people.
type Policy struct {
	config.Policy
	// BackupNames are the backup approvers, worded for a sentence.
	BackupNames []string
	// ToolCount is the number of tools that the policy selects.
	ToolCount int
	// Requirements say who must approve the calls that the policy applies to.
	Requirements []ToolRequirement
	// ObservedServers are the observed servers on which those calls pass without that approval.
	ObservedServers []string
	// Warnings are sentences about settings that are valid but probably not meant. Only the list of policies has them.
	Warnings []string
}

// A ToolRequirement says who must approve the calls of some tools that all need the same.
type ToolRequirement struct {
	Tools    []string
	Sentence string
	// Undeclared are the arguments that the policy's condition reads and that these tools do not have.
	Undeclared []string
}

// ReviewedField is the hidden field that holds the Fingerprint of the preview that the page has shown.
const ReviewedField = "reviewed"

// FullReplayParameter is in the URL of a post that asks for a replay of all calls, and saves nothing.
const FullReplayParameter = "replay"

// A PolicyPreview says what sending the form for a policy would do.
type PolicyPreview struct {
	// Faults say why the form could not be saved. If there are any, the rest of the preview is empty.
	Faults []*fault.Error
	// Policy is the policy as it would be saved, or nil if it would be removed.
	Policy *Policy
	// ToolsWithArguments are the selected tools that have every argument that the condition reads.
	// It is set only if some selected tools lack one.
	ToolsWithArguments []string
	GateChanges        []GateChange
	Warnings           []string
	// Revoked says which open requests and grants would end. It is empty if none would.
	Revoked string
	// Unjudged is how many waiting requests were too many to judge for a preview. Revoked leaves them out.
	Unjudged int
	// NeedsSecondAdmin is true if the change would wait until a second admin agrees.
	NeedsSecondAdmin bool
	// Replay is what the change would have done to recorded calls. It is nil if the change affects no tool.
	// It differs as calls come in, so it is no part of the Fingerprint.
	Replay *replay.Report
	// Fingerprint identifies what the admin must see before saving. It is empty if there is nothing to see.
	Fingerprint string
	// ImpactFingerprint is the value of ImpactField that confirms the impact which this preview includes.
	ImpactFingerprint string
	// Unseen is true if the form was sent to be saved from a page that did not show this preview.
	Unseen bool
}

// A GateChange lists the tools that become stricter or looser for the same reasons.
type GateChange struct {
	Sets []ToolSet
	// Stricter and Looser give the reasons, as clauses.
	Stricter, Looser []string
}

// A ToolSet is each of some tools on each of some servers.
type ToolSet struct{ Tools, Servers []string }
