package handlers

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/report"
	"github.com/countersign-mcp/countersign/views"
)

// isLedger tells the ledger's routes from the log's, whose handlers they share.
func isLedger(c echo.Context) bool { return strings.HasPrefix(c.Path(), "/ledger") }

func recordNumber(text string) (int64, error) {
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fault.New(fault.NotFound, "%q is not the number of a record.", text)
	}
	return seq, nil
}

func (h *Handlers) showLog(c echo.Context) error {
	before, err := recordNumber(cmp.Or(c.QueryParam("before"), "0"))
	if err != nil {
		return err
	}
	query := report.LogQuery{Ledger: isLedger(c), Filters: c.Request().URL.Query()}
	query.Filters.Del("before")
	page, err := h.Report.Log(c.Request().Context(), actorOf(c), query, before)
	form, mistyped := rejected(c, err)
	status := http.StatusOK
	if mistyped {
		status = statusOf(err)
	} else if err != nil {
		return err
	}
	if form.Values = page.Typed; before != 0 {
		form.Values.Set("before", strconv.FormatInt(before, 10))
	}
	return render(c, status, views.Log(isLedger(c), page, form))
}

func (h *Handlers) showRecord(c echo.Context) error {
	seq, err := recordNumber(c.Param("seq"))
	if err != nil {
		return err
	}
	record, err := h.Report.Record(c.Request().Context(), actorOf(c), seq)
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.Record(isLedger(c), record))
}

var exportTypes = map[proof.Format]string{proof.CSV: "text/csv; charset=utf-8", proof.JSONLines: "application/x-ndjson"}

func (h *Handlers) exportLog(c echo.Context) error {
	ctx, w := c.Request().Context(), c.Response()
	// Echo would drop a parameter that it cannot read, and the export would be wider than was asked for.
	filters, err := url.ParseQuery(c.QueryString())
	if err != nil {
		return fault.New(fault.Invalid, "The filters cannot be read: %v.", err)
	}
	format := proof.Format(path.Ext(c.Path())[1:])
	write, err := h.Report.Export(ctx, actorOf(c), report.LogQuery{Ledger: isLedger(c), Filters: filters}, format)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", exportTypes[format])
	attach(c, h.Report.Now().Format("2006-01-02-")+c.Path()[1:])
	if err = write(w); err != nil && w.Committed && ctx.Err() == nil {
		// Ending the reply in the usual way would pass off part of the export as all of it.
		h.Log.ErrorContext(ctx, "export cut short", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}
