package handlers

import (
	"context"
	"net/http"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/replay"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file adds a replay to the preview of a policy. Each preview has a quick one, and a button asks for a full one.

func asksForFullReplay(c echo.Context) bool {
	return c.Request().Method == http.MethodPost && c.QueryParams().Has(page.FullReplayParameter)
}

// withReplay is withPreview with a replay in the preview.
func (h *Handlers) withReplay(c echo.Context, f form.Form, draw previewPage) formPage {
	return h.withDryRun(c, f, func(shown views.Form, dryRun form.PolicyDryRun) (templ.Component, error) {
		report, err := h.replayChange(c, dryRun)
		dryRun.Replay = report
		return draw(shown, dryRun.PolicyPreview), err
	})
}

// replayInFull takes the step-up that came with the form, if one did, and draws the form again without saving it.
func (h *Handlers) replayInFull(c echo.Context, draw formPage) error {
	if err := h.stepUpInForm(c); err != nil {
		return h.rejectForm(c, err, draw)
	}
	return h.renderForm(c, http.StatusOK, views.Form{Values: c.Request().PostForm}, draw)
}

// replayChange replays recorded calls under a form's dry run. It returns nil if there is nothing to replay.
func (h *Handlers) replayChange(c echo.Context, dryRun form.PolicyDryRun) (*replay.Report, error) {
	if dryRun.After == nil {
		return nil, nil
	}
	report, err := whileBrowserWaits(c, func(ctx context.Context) (*replay.Report, error) {
		return h.Query.Replay(ctx, actorOf(c), replay.Question{
			Before: dryRun.Before, After: dryRun.After, Period: replay.DefaultPeriod, Quick: !asksForFullReplay(c),
		})
	})
	if err != nil || report.AffectedTools == 0 {
		return nil, err
	}
	return report, nil
}
