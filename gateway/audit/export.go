package audit

import (
	"bufio"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file writes the log and the ledger as CSV that is safe to open in a spreadsheet.

// A Table is the columns of a CSV export.
type Table []column

// A column has a name for the header row, and a function that gives an event's text in it.
type column struct {
	name string
	cell func(*Event) string
}

// LogTable has a row for any event.
var LogTable = Table{
	{"seq", func(e *Event) string { return count(e.Seq) }},
	{"createdAt", func(e *Event) string { return timestamp(e.CreatedAt) }},
	{"event", func(e *Event) string { return e.Event }},
	{"result", func(e *Event) string { return e.Result }},
	{"server", func(e *Event) string { return e.Server }},
	{"tool", func(e *Event) string { return e.Tool }},
	{"riskLevel", func(e *Event) string { return string(e.RiskLevel) }},
	{"confirmationId", func(e *Event) string { return e.ConfirmationID }},
	{"tenantId", func(e *Event) string { return e.TenantID }},
	{"userId", func(e *Event) string { return e.UserID }},
	{"userName", func(e *Event) string { return e.UserName }},
	{"agentId", func(e *Event) string { return e.AgentID }},
	{"agentName", func(e *Event) string { return e.AgentName }},
	{"clientId", func(e *Event) string { return e.ClientID }},
	{"clientName", func(e *Event) string { return e.ClientName }},
	{"tokenId", func(e *Event) string { return e.TokenID }},
	{"callId", func(e *Event) string { return e.CallID }},
	{"inputHash", func(e *Event) string { return e.InputHash }},
	{"inputSummary", func(e *Event) string { return e.InputSummary }},
	{"policy", func(e *Event) string { return e.Policy }},
	{"policyVersion", func(e *Event) string { return count(e.PolicyVersion) }},
	{"authority", func(e *Event) string { return string(e.Authority) }},
	{"grantId", func(e *Event) string { return e.GrantID }},
	{"adminFallback", func(e *Event) string { return strconv.FormatBool(e.AdminFallback) }},
	{"guardrails", func(e *Event) string { return e.Guardrails }},
	{"consentId", ofConsent(func(c *Consent) string { return c.ID })},
	{"approvalMethod", ofConsent(func(c *Consent) string { return string(c.Method) })},
	{"reason", func(e *Event) string { return e.Reason }},
	{"durationMs", func(e *Event) string { return count(e.DurationMS) }},
	{"count", func(e *Event) string { return count(e.Count) }},
	{"subject", func(e *Event) string { return e.Subject }},
	{"before", func(e *Event) string { return string(e.Before) }},
	{"after", func(e *Event) string { return string(e.After) }},
	{"prevHash", func(e *Event) string { return e.PrevHash }},
	{"hash", func(e *Event) string { return e.Hash }},
	{"traceId", func(e *Event) string { return e.TraceID }},
	{"observed", func(e *Event) string { return string(e.Observed) }},
	{"observedPolicies", func(e *Event) string { return nameList(e.ObservedPolicies) }},
	{"observedConfirmation", func(e *Event) string { return string(e.ObservedConfirmation) }},
	{"observedApprovers", func(e *Event) string { return nameList(e.ObservedApprovers) }},
	{"apiToken", func(e *Event) string { return e.APIToken }},
	{"subjectId", func(e *Event) string { return e.SubjectID }},
	localTimeColumn, userEmailColumn,
}

// LedgerTable has a row for an Approved event.
var LedgerTable = Table{
	logged("consentId"), logged("confirmationId"), logged("createdAt").as("approvedAt"),
	{"expiresAt", ofConsent(func(c *Consent) string { return timestamp(c.ExpiresAt) })},
	{"runBy", ofConsent(func(c *Consent) string { return timestamp(c.RunBy) })},
	{"validity", ofConsent(func(c *Consent) string { return c.Validity.String() })},
	{"varyingArguments", ofTimeBox(varying)},
	{"maxUses", ofTimeBox(func(l Limits) string { return count(l.MaxUses) })},
	{"sameSession", ofTimeBox(func(l Limits) string { return strconv.FormatBool(l.SameSession) })},
	logged("approvalMethod"), logged("userId"), logged("userName"),
	logged("server"), logged("tool").as("toolName"), logged("riskLevel"), logged("tenantId"),
	{"requesterUserId", ofConsent(func(c *Consent) string { return c.RequesterUserID })},
	{"requesterUserName", ofConsent(func(c *Consent) string { return c.RequesterUserName })},
	logged("agentId"), logged("agentName"), logged("clientId"), logged("clientName"),
	logged("inputSummary"), logged("inputHash"), logged("policy"), logged("policyVersion"),
	logged("seq"), logged("prevHash"), logged("hash"),
	{"boundsDigest", ofTimeBox(boundsDigest)},
	logged("traceId"),
	ranColumn, outcomeColumn, ranAtColumn, outcomeReasonColumn, localTimeColumn, userEmailColumn, requesterEmailColumn,
}

// TableOf returns the ledger's table, or else the log's.
func TableOf(ledger bool) Table {
	if ledger {
		return LedgerTable
	}
	return LogTable
}

// logged returns the column of LogTable with a name.
func logged(name string) column {
	for _, c := range LogTable {
		if c.name == name {
			return c
		}
	}
	panic("the log has no column " + name)
}

// as returns the same column under another name.
func (c column) as(name string) column { return column{name, c.cell} }

// ofConsent makes a column's function that is empty for an event without a consent.
func ofConsent(cell func(*Consent) string) func(*Event) string {
	return func(e *Event) string {
		if e.Consent == nil {
			return ""
		}
		return cell(e.Consent)
	}
}

// ofTimeBox makes a column's function that is empty unless the event is a consent for a period of time.
func ofTimeBox(cell func(Limits) string) func(*Event) string {
	return func(e *Event) string {
		if e.Consent == nil || e.Consent.Validity == config.Once {
			return ""
		}
		return cell(e.Limits)
	}
}

// varying lists the arguments that may differ, or says "any" or "bounded".
// The list is JSON, since a name may hold any separator.
func varying(l Limits) string {
	if l.AnyArguments() {
		return "any"
	}
	if l.Vary == nil {
		return "bounded"
	}
	names := make([]wire.Raw, len(l.Vary))
	for i, name := range l.Vary {
		names[i] = wire.String(name)
	}
	return string(wire.Array(names...))
}

func timestamp(t time.Time) string { return t.UTC().Format(timeLayout) }

// count formats a number, and leaves zero empty.
func count(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// Columns returns the names in the header row.
func (t Table) Columns() []string {
	names := make([]string, len(t))
	for i, c := range t {
		names[i] = c.name
	}
	return names
}

// WriteCSV streams records as a table with a header row.
func (t Table) WriteCSV(w io.Writer, records iter.Seq2[Record, error]) error {
	out := bufio.NewWriter(w)
	if err := t.WriteHeader(out); err != nil {
		return err
	}
	for record, err := range records {
		if err != nil {
			return err
		}
		if err := t.WriteRow(out, &record.Event); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WriteHeader writes the row with the columns' names.
func (t Table) WriteHeader(w io.StringWriter) error { return writeCells(w, t.Columns()) }

// WriteRow writes the row of one event.
func (t Table) WriteRow(w io.StringWriter, e *Event) error {
	cells := make([]string, len(t))
	for i, c := range t {
		cells[i] = quoted(escapeFormulas(Printable(c.cell(e))))
	}
	return writeCells(w, cells)
}

func writeCells(w io.StringWriter, cells []string) error {
	_, err := w.WriteString(strings.Join(cells, ",") + "\n")
	return err
}

// quoted puts a cell in quotes if it holds a separator. By default LibreOffice splits at semicolons and tabs too,
// and encoding/csv would quote neither.
func quoted(cell string) string {
	if !strings.ContainsAny(cell, ",;\t\n\"") {
		return cell
	}
	return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
}

// escapeFormulas puts an apostrophe before whatever a spreadsheet could take for a formula: at the start
// of the cell, and after each character that a spreadsheet in another locale splits cells at.
func escapeFormulas(cell string) string {
	const formulaStarts = "=+-@＝＋－＠"
	if !strings.ContainsAny(cell, formulaStarts) {
		return cell
	}
	var safe strings.Builder
	atStart := true
	for _, r := range cell {
		if atStart && strings.ContainsRune(formulaStarts, r) {
			safe.WriteByte('\'')
		}
		safe.WriteRune(r)
		ignored := r == '"' || unicode.IsSpace(r) || !unicode.IsGraphic(r) // A spreadsheet may skip these at a start.
		atStart = strings.ContainsRune(";\t\n", r) || atStart && ignored
	}
	return safe.String()
}
