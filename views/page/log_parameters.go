package page

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file names the parameters in the URLs of the log, the ledger and their exports. The templates write them, and
// package handlers reads them.

// The parameters that are not filters.
const (
	// BOMParameter asks for CSV with a byte order mark. Excel needs one to read UTF-8, but a script may take it for
	// part of the first column's name.
	BOMParameter = "bom"
	// ResumeParameter is the number of the record down to which a search has found nothing.
	ResumeParameter = "resume"
	// InterruptedParameter marks the return from an export that first needed a sign-in or a step-up.
	InterruptedParameter = "interrupted"
	// ZoneParameter is the time zone in which days are picked and times are shown.
	ZoneParameter = "tz"
	// PeriodParameter stands for "from" and "to". A page's own links have those in its place.
	PeriodParameter = "period"
)

// LogFilters are the filters that have a field of their own on the page. Any column of an export is a filter too.
var LogFilters = []string{
	"from", "to", "event", "person", "agent", "server", "tool", "risk", "result", "request", "after",
	"history", PeriodParameter, ZoneParameter,
}

// LogFilterOfColumn gives the name in LogFilters for each column of an export that is called something else there.
var LogFilterOfColumn = map[string]string{
	"userId":         "person",
	"userEmail":      "person",
	"agentId":        "agent",
	"toolName":       "tool",
	"riskLevel":      "risk",
	"confirmationId": "request",
}

// OtherLogColumns returns the columns of the log or the ledger that can be filtered by, and have no field of their own.
func OtherLogColumns(ledger bool) []string {
	return slices.DeleteFunc(audit.TableOf(ledger).Columns(), func(name string) bool {
		return slices.Contains(LogFilters, name) || LogFilterOfColumn[name] != "" || name == "before"
	})
}
