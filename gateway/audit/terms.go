package audit

import (
	"hash/crc32"
	"strconv"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// This file says what an event is indexed by.

// hourFacet is the facet under which an event is indexed by its time.
const hourFacet = "hour"

// hour spells a time so that text order is time order.
func hour(t time.Time) string { return t.UTC().Format("2006-01-02T15") }

// terms returns the values that an event is indexed by, except for its hour. The slice has capacity for that one.
func (e *Event) terms() []store.Term {
	return append(make([]store.Term, 0, 11),
		store.Term{Facet: "request", Value: e.ConfirmationID}, store.Term{Facet: "tool", Value: e.Tool},
		store.Term{Facet: "agent", Value: e.AgentID}, store.Term{Facet: userFacet, Value: e.UserID},
		store.Term{Facet: "server", Value: e.Server}, store.Term{Facet: "event", Value: e.Event},
		store.Term{Facet: "result", Value: e.Result}, store.Term{Facet: "risk", Value: string(e.RiskLevel)},
		store.Term{Facet: "observed", Value: string(e.Observed)},
		store.Term{Facet: traceFacet, Value: traceTerm(e.TraceID)},
	)
}

// userFacet is the facet under which an event is indexed by who acted.
const userFacet = "user"

// traceFacet is the facet under which an event is indexed by its trace id.
const traceFacet = "trace"

// traceTerm shortens a trace id for the index, where each trace takes a row of its own. It is part of the stored
// format. Two ids seldom have the same term, and then a search only reads one more block.
func traceTerm(traceID string) string {
	if traceID == "" {
		return ""
	}
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(traceID))), 36)
}

// indexed returns all that an event is found by.
func (e *Event) indexed() []store.Term {
	return append(e.terms(), hourTerm(e.CreatedAt))
}

func hourTerm(t time.Time) store.Term { return store.Term{Facet: hourFacet, Value: hour(t)} }
