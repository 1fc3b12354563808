package api

import (
	"context"
	"strconv"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/query"
)

// This file reads the audit log and the consent ledger. Their records are sent whole, since none holds an argument's
// value or a secret.

// A Record is an event of the log with its hash.
type Record struct {
	audit.Event
	RecordHash string `json:"hash" doc:"To verify records, use an export: it has the exact bytes that were hashed."`
}

func recordOf(record audit.Record) Record {
	return Record{Event: record.Event, RecordHash: record.Hash}
}

// A RecordPage is a part of the log or the ledger.
type RecordPage struct {
	Page[Record]
	Broken string `json:"broken,omitzero" doc:"Set if the log is known to have been altered, or a record is unreadable."`
	//nolint:lll // a struct tag cannot be wrapped
	ArchivedThrough int64 `json:"archivedThrough,omitzero" doc:"The last seq that is archived. The log starts after it. The ledger stays whole."`
}

// ConsentFilters are the filters that the ledger shares with the log.
type ConsentFilters struct {
	Paging
	From    string `query:"from" doc:"A date or a time, in UTC unless it has an offset. It is included."`
	To      string `query:"to" doc:"A date, which is included, or a time, which is not."`
	After   int64  `query:"after" minimum:"0" doc:"Only records with a higher seq."`
	Person  string `query:"person" doc:"A name, an address or an id."`
	Agent   string `query:"agent" doc:"A name or an id."`
	Server  string `query:"server"`
	Tool    string `query:"tool"`
	Risk    string `query:"risk"`
	Request string `query:"request" doc:"The id of a request."`
	TraceID string `query:"traceId"`
}

func (f ConsentFilters) query() query.LogQuery {
	search := query.LogQuery{
		From: f.From, To: f.To, After: strconv.FormatInt(f.After, 10), Person: f.Person, Agent: f.Agent,
		Server: f.Server, Tool: f.Tool, Risk: f.Risk, Request: f.Request, Columns: map[string]string{},
	}
	if f.TraceID != "" {
		search.Columns["traceId"] = f.TraceID
	}
	return search
}

type recordFilters struct {
	ConsentFilters
	Event    string `query:"event" doc:"Such as mcp.tool.executed."`
	Result   string `query:"result"`
	Observed string `query:"observed" enum:"held,refused" doc:"What enforcing would have done to a call that passed."`
	APIToken string `query:"apiToken" doc:"The name of the API token that acted."`
}

func (a *API) listRecords(ctx context.Context, actor access.Actor, in *recordFilters) (*answer[RecordPage], error) {
	search := in.query()
	search.Event = in.Event
	search.Result = in.Result
	for column, value := range map[string]string{"observed": in.Observed, "apiToken": in.APIToken} {
		if value != "" {
			search.Columns[column] = value
		}
	}
	return a.searchLog(ctx, actor, search, in.Paging)
}

func (a *API) listConsents(ctx context.Context, actor access.Actor, in *ConsentFilters) (*answer[RecordPage], error) {
	search := in.query()
	search.Ledger = true
	return a.searchLog(ctx, actor, search, in.Paging)
}

func (a *API) searchLog(
	ctx context.Context, actor access.Actor, search query.LogQuery, paging Paging,
) (*answer[RecordPage], error) {
	before, err := paging.sequenceNumber()
	if err != nil {
		return nil, err
	}
	found, err := a.Query.LogOfSize(ctx, actor, search, before, paging.Limit)
	if err != nil {
		return nil, err
	}
	var page RecordPage
	page.Next = sequenceCursor(found.Older)
	page.ArchivedThrough = found.Chain.Archive.Seq
	for _, record := range found.Records {
		page.Items = append(page.Items, recordOf(record))
	}
	if found.Unreadable != nil {
		page.Broken = found.Unreadable.Error()
	} else if found.Chain.Broken != nil {
		page.Broken = found.Chain.Broken.Error()
	}
	return answerWith(page), nil
}

// A CheckedRecord is one record of the log.
type CheckedRecord struct {
	Record
	Broken string `json:"broken,omitzero" doc:"Set if the record, or else its log, is known to have been altered."`
}

type recordInput struct {
	Seq int64 `path:"seq" minimum:"1"`
}

func (a *API) getRecord(ctx context.Context, actor access.Actor, in *recordInput) (*answer[CheckedRecord], error) {
	found, err := a.Query.Record(ctx, actor, in.Seq)
	if err != nil {
		return nil, err
	}
	checked := CheckedRecord{Record: recordOf(found.Record)}
	if found.Broken != nil {
		checked.Broken = found.Broken.Error()
	}
	return answerWith(checked), nil
}
