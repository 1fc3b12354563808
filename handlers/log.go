package handlers

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file serves the audit log and the consent ledger: their pages, single records and exports.

// isLedger reports whether the route is one of the ledger's. The ledger and the log share their handlers.
func isLedger(c echo.Context) bool { return strings.HasPrefix(c.Path(), "/ledger") }

// recordNumber parses the sequence number of a record from a URL.
func recordNumber(text string) (int64, error) {
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fault.New(fault.NotFound, "%q is not the number of a record.", text)
	}
	return seq, nil
}

// showLog shows one page of records. If a filter has a mistake, it shows the form with that marked, and no records.
func (h *Handlers) showLog(c echo.Context) error {
	parameters, err := logParameters(c)
	if err != nil {
		return err
	}
	// An export that needed a sign-in or a step-up comes back to this page, with its parameters.
	interrupted := takeParameter(parameters, page.InterruptedParameter) != ""
	parameters.Del(page.BOMParameter)
	before := takeParameter(parameters, "before")
	// The reply to a resumed search can say that every record was searched. So only the script of a page that has
	// searched the newer records may resume.
	resume := ""
	if c.Request().Header.Get("HX-Request") != "" {
		resume = takeParameter(parameters, page.ResumeParameter)
	}
	start, err := recordNumber(cmp.Or(resume, before, "0"))
	if err != nil {
		return err
	}

	results, filters, err := h.searchLog(c, page.WithoutPickerFields(parameters), start)
	form, status, err := filterForm(c, filters, err)
	if err != nil {
		return err
	}
	if before != "" {
		form.Values.Set("before", before)
	}
	return render(c, status, views.Log(isLedger(c), results, form, parameters, interrupted))
}

// searchLog returns the records before start that match a URL's filters, and those filters under their standard names.
// If they have a mistake, it returns that as a fault, with a page that has no records.
func (h *Handlers) searchLog(c echo.Context, parameters url.Values, start int64) (query.LogPage, url.Values, error) {
	ctx := c.Request().Context()
	filters, mistake := standardFilters(parameters)
	useBrowserZone(c, filters)
	fixPeriod(filters, h.Query.Now())
	search := logQueryOf(filters, isLedger(c))
	if mistake == nil {
		results, err := h.Query.Log(ctx, actorOf(c), search, start)
		return results, filters, err
	}
	results, err := h.Query.LogWithoutRecords(ctx, actorOf(c), search)
	if err != nil && fault.CodeOf(err) != fault.Invalid {
		return results, filters, err
	}
	return results, filters, mistake
}

func (h *Handlers) showRecord(c echo.Context) error {
	seq, err := recordNumber(c.Param("seq"))
	if err != nil {
		return err
	}
	given := url.Values{}
	if typed := strings.TrimSpace(c.QueryParam(page.ZoneParameter)); typed != "" {
		given.Set(page.ZoneParameter, typed)
	}
	useBrowserZone(c, given)
	zone, err := query.ParseZone(given.Get(page.ZoneParameter))
	if err != nil {
		return err
	}
	record, err := h.Query.Record(c.Request().Context(), actorOf(c), seq)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Record(isLedger(c), record, zone))
}

var exportContentTypes = map[proof.Format]string{
	proof.CSV:       "text/csv; charset=utf-8",
	proof.JSONLines: "application/x-ndjson",
}

// exportLog streams the matching records as a download, in the format that the route's extension names.
func (h *Handlers) exportLog(c echo.Context) error {
	ctx := c.Request().Context()
	response := c.Response()
	parameters, err := logParameters(c)
	if err != nil {
		return err
	}
	format := proof.Format(path.Ext(c.Path())[1:])
	var out io.Writer = response
	if format == proof.CSV {
		bom := takeParameter(parameters, page.BOMParameter)
		if bom == "true" {
			out = unicode.UTF8BOM.NewEncoder().Writer(response)
		}
	}
	filters, err := standardFilters(parameters)
	if err != nil {
		return err
	}
	zone, err := query.ParseZone(filters.Get(page.ZoneParameter))
	if err != nil {
		return err
	}

	// If the export is refused, handleError removes these headers again.
	response.Header().Set("Content-Type", exportContentTypes[format])
	setDownloadName(c, h.Query.Now().In(zone.Location()).Format("2006-01-02-")+c.Path()[1:])
	err = h.Query.Export(ctx, actorOf(c), logQueryOf(filters, isLedger(c)), format, out)
	if err != nil && response.Committed && ctx.Err() == nil {
		// The connection is broken off. If the reply ended normally, part of the export would look like all of it.
		h.Log.ErrorContext(ctx, "export cut short", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}
