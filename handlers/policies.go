package handlers

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the pages that list, edit and remove policies. A change is saved only after its page has shown
// a preview of what it does.

func (h *Handlers) showPolicies(c echo.Context, tenant *snapshot.Snapshot) error {
	query := views.ListQuery(c.Request().Context())
	return render(c, http.StatusOK, views.Policies(form.FindPolicies(tenant, query, h.Query.Now())))
}

// editPolicy shows and saves the form for a policy. On the route that has no id, it creates a policy.
// A post from a button named "do" saves nothing, and only draws the form again.
func (h *Handlers) editPolicy(c echo.Context, tenant *snapshot.Snapshot) error {
	id := c.Param("id")
	f := form.Policy(id)
	opened, err := f.Open(tenant)
	if err != nil {
		return err
	}
	draw := h.withReplay(c, f, func(shown views.Form, preview page.PolicyPreview) templ.Component {
		return views.PolicyForm(shown, form.PolicyPage(tenant, id, shown.Values), preview)
	})
	if c.Request().Method != http.MethodPost && id == "" && c.QueryParams().Has("like") {
		return h.openPolicyLike(c, tenant, opened, draw)
	}
	if c.Request().Method != http.MethodPost {
		form.PrefillPolicy(tenant, opened, c.QueryParams())
		return h.renderForm(c, http.StatusOK, views.Form{Values: opened}, draw)
	}

	values, err := posted(c)
	if err != nil {
		return err
	}
	shown := views.Form{Values: values}
	switch values.Get("do") {
	case "":
		if asksForFullReplay(c) {
			return h.replayInFull(c, draw)
		}
		return h.saveReviewed(c, f, draw, views.Saved)
	case "narrow":
		form.SelectToolsWithArguments(tenant, values)
	case "switch":
		shown.Faults = form.SwitchCondition(tenant, values)
	}
	return h.renderForm(c, http.StatusOK, shown, draw)
}

// openPolicyLike shows the form of a new policy that lets calls like a request's pass.
func (h *Handlers) openPolicyLike(c echo.Context, tenant *snapshot.Snapshot, opened url.Values, draw formPage) error {
	policy, err := h.Query.PolicyLike(c.Request().Context(), actorOf(c), c.QueryParam("like"))
	if err != nil {
		return err
	}
	form.PrefillPolicy(tenant, opened, url.Values{
		"name":         {policy.Name},
		"server":       {policy.Server},
		"tools":        policy.Tools,
		"when":         {policy.When},
		"exception":    form.BoolValue(policy.Exception),
		"confirmation": {string(policy.Confirmation)},
	})
	shown := views.Form{Values: opened}
	if policy.When == "" {
		shown.Faults = []*fault.Error{fault.New(fault.Invalid, "Write the condition yourself. One for calls like that "+
			"request would have to spell out a value that is long, or looks like a secret.")}
	}
	return h.renderForm(c, http.StatusOK, shown, draw)
}

func (h *Handlers) removePolicy(c echo.Context, tenant *snapshot.Snapshot) error {
	id := c.Param("id")
	f := form.RemovePolicy(id)
	// Open fails if there is no such policy.
	if _, err := f.Open(tenant); err != nil {
		return err
	}
	policy := form.DescribePolicy(tenant, config.ByID(tenant.Policies, id))
	draw := h.withReplay(c, f, func(shown views.Form, preview page.PolicyPreview) templ.Component {
		preview.Policy = nil // the page describes the policy above the preview
		return views.PolicyRemoval(shown, policy, preview)
	})
	if c.Request().Method != http.MethodPost {
		return h.openForm(c, f, draw)
	}
	if asksForFullReplay(c) {
		return h.replayInFull(c, draw)
	}
	return h.saveReviewed(c, f, draw, views.Removed)
}

// posted returns the fields in the request's body, without those of the URL's query.
func posted(c echo.Context) (url.Values, error) {
	_, err := c.FormParams()
	return c.Request().PostForm, err
}

func (h *Handlers) previewPolicy(
	ctx context.Context, c echo.Context, f form.Form, values url.Values,
) (form.PolicyDryRun, error) {
	f, err := h.withOpenRequests(c, f)
	if err != nil {
		return form.PolicyDryRun{}, err
	}
	return form.PreviewPolicy(ctx, h.Admin, actorOf(c), h.Query.Now(), f, values)
}

// A previewPage returns the page that draws a form with its preview.
type previewPage func(views.Form, page.PolicyPreview) templ.Component

// withPreview returns a page that previews the form's values.
func (h *Handlers) withPreview(c echo.Context, f form.Form, draw previewPage) formPage {
	return h.withDryRun(c, f, func(shown views.Form, dryRun form.PolicyDryRun) (templ.Component, error) {
		return draw(shown, dryRun.PolicyPreview), nil
	})
}

// withDryRun returns a page that makes a dry run of the form's values while it is drawn. That cannot be done earlier,
// because a rejection may change the values, as when it merges in somebody else's edit.
func (h *Handlers) withDryRun(
	c echo.Context,
	f form.Form,
	draw func(views.Form, form.PolicyDryRun) (templ.Component, error),
) formPage {
	return func(shown views.Form) templ.Component {
		return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
			dryRun, err := h.dryRunToShow(c, f, shown)
			if err != nil {
				return err
			}
			drawn, err := draw(shown, dryRun)
			if err != nil {
				return err
			}
			return drawn.Render(ctx, w)
		})
	}
}

func (h *Handlers) dryRunToShow(c echo.Context, f form.Form, shown views.Form) (form.PolicyDryRun, error) {
	searching := page.SearchesAnyPicker(shown.Values)
	if searching && isFromScript(c.Request()) { // The script takes only the picker from the page.
		return form.PolicyDryRun{}, nil
	}
	onlyRedraws := shown.Values.Has("do") || searching || asksForFullReplay(c)
	triedToSave := c.Request().Method == http.MethodPost && !onlyRedraws
	// Saving takes the whole preview, so that is what the admin must then be shown.
	f.Proposal.Quick = !triedToSave
	dryRun, err := whileBrowserWaits(c, func(ctx context.Context) (form.PolicyDryRun, error) {
		return h.previewPolicy(ctx, c, f, shown.Values)
	})
	// An attempt to save that comes back without faults was stopped by saveReviewed.
	dryRun.Unseen = triedToSave && shown.Faults == nil
	return dryRun, err
}

// saveReviewed saves a form only if the page that sent it showed the present preview.
// Otherwise it shows the form again with that preview.
func (h *Handlers) saveReviewed(c echo.Context, f form.Form, draw formPage, done views.Done) error {
	values, err := posted(c)
	if err != nil {
		return err
	}
	if err := h.stepUpInForm(c); err != nil {
		return h.rejectForm(c, err, draw)
	}
	preview, err := h.previewPolicy(c.Request().Context(), c, f, values)
	if err != nil {
		return err
	}
	if preview.Fingerprint != "" && preview.Fingerprint != values.Get(page.ReviewedField) {
		return h.renderForm(c, http.StatusOK, views.Form{Values: values}, draw)
	}
	// The preview includes the impact, so the admin is not asked to confirm that separately.
	values.Set(form.ImpactSeen, preview.ImpactFingerprint)
	return h.serveForm(c, f, draw, done.At("/policies"))
}
