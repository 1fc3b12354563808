package handlers

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
	"github.com/countersign-mcp/countersign/web"
)

// This file has the steps that all forms which change the configuration share: opening a form, taking a step-up
// that is sent with it, saving it, and showing it again when it is rejected.

// A formPage returns the page that draws a form with the given values and faults.
type formPage func(views.Form) templ.Component

// withTenant wraps a handler that needs the current configuration. The actor must be an admin.
func (h *Handlers) withTenant(handle func(echo.Context, *snapshot.Snapshot) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		tenant, err := h.Admin.Configuration(c.Request().Context(), actorOf(c))
		if err != nil {
			return err
		}
		return handle(c, tenant)
	}
}

// serveForm handles both routes of a form. For GET it shows the form. For POST it saves the form and redirects
// to nextURL, or shows the form again with its faults.
func (h *Handlers) serveForm(c echo.Context, f form.Form, draw formPage, nextURL string) error {
	if c.Request().Method != http.MethodPost {
		return h.openForm(c, f, draw)
	}
	if f.Fixed && page.SearchesAnyPicker(c.Request().PostForm) {
		return h.showForm(c, f, c.Request().PostForm, draw)
	}
	if _, err := h.submit(c, f); err != nil {
		return h.rejectForm(c, err, draw)
	}
	return seeOther(c, nextURL)
}

// openForm shows a form with the values that the configuration has now.
func (h *Handlers) openForm(c echo.Context, f form.Form, draw formPage) error {
	ctx := c.Request().Context()
	readConfiguration := h.Admin.Configuration
	if f.Proposal.Own {
		readConfiguration = h.Admin.AgentConfiguration
	}
	tenant, err := readConfiguration(ctx, actorOf(c))
	if err != nil {
		return err
	}
	values, err := f.Open(tenant)
	if err != nil {
		return err
	}
	return h.showForm(c, f, values, draw)
}

// showForm shows a form that has not been sent to be saved, with its impact if it is Fixed.
func (h *Handlers) showForm(c echo.Context, f form.Form, values url.Values, draw formPage) error {
	shown := views.Form{Values: values}
	if f.Fixed {
		f, err := h.withOpenRequests(c, f)
		if err != nil {
			return err
		}
		// If the dry run fails, the form has no impact to show. It says why it failed once it is sent.
		result, err := f.DryRun(c.Request().Context(), h.Admin, actorOf(c), h.Query.Now(), values)
		if err == nil {
			values.Set(form.ImpactSeen, result.Impact.Fingerprint())
			shown.Impact = form.ImpactSentences(result.Impact)
		}
	}
	return h.renderForm(c, http.StatusOK, shown, draw)
}

// withOpenRequests gives a form the open requests that are kept in memory, which makes its dry run faster.
func (h *Handlers) withOpenRequests(c echo.Context, f form.Form) (_ form.Form, err error) {
	f.Proposal.Open, err = h.Approvals.Open(c.Request().Context(), actorOf(c).TenantID)
	return f, err
}

// submit takes the step-up that a posted form carries, if it carries one, and then applies the form.
func (h *Handlers) submit(c echo.Context, f form.Form) (*admin.Result, error) {
	if err := h.stepUpInForm(c); err != nil {
		return nil, err
	}
	// A repeat of a post that was stopped runs again, so a double tap still takes effect once.
	f.Proposal.Stop, _ = c.Get(browserLeftKey).(<-chan struct{})
	return f.Submit(c.Request().Context(), h.Admin, actorOf(c), c.Request().PostForm)
}

// errPickerSearch stops a form that was sent only to search one of its pickers. rejectForm draws such a form again.
var errPickerSearch = fault.New(fault.Invalid, "This form was sent to search its choices, so nothing was saved.")

// stepUpInForm checks the passkey or code that views.Submit asked for. If the session has had a step-up since then,
// it leaves the proof unused. Every save begins here, so this is also where the search of a picker is stopped.
func (h *Handlers) stepUpInForm(c echo.Context) error {
	if page.SearchesAnyPicker(c.Request().PostForm) {
		return errPickerSearch
	}
	noProof := proofOf(c).Method() == config.Manual
	if noProof || h.hasRecentStepUp(c) {
		return nil
	}
	if err := h.Identity.StepUpSession(c.Request().Context(), sessionOf(c), proofOf(c)); err != nil {
		// This answer must be finished and stored even if the browser leaves, or a repeat would count a second guess.
		c.Set(browserLeftKey, nil)
		return form.Reject(c.Request().PostForm, err)
	}
	// Load the session again, so that the actor has the time of this step-up.
	return h.authenticate(c)
}

// hasRecentStepUp reports whether the actor's last step-up is recent enough for a change of configuration.
func (h *Handlers) hasRecentStepUp(c echo.Context) bool {
	return actorOf(c).NeedFresh(access.SignedIn, h.Query.Now()) == nil
}

// rejectForm shows a form again with its faults if the error is a *form.Rejection.
// It returns any other error, and nil, as it is.
func (h *Handlers) rejectForm(c echo.Context, err error, draw formPage) error {
	if errors.Is(err, errPickerSearch) {
		return h.renderForm(c, http.StatusOK, views.Form{Values: c.Request().PostForm}, draw)
	}
	rejection, ok := errors.AsType[*form.Rejection](err)
	if !ok {
		return err
	}
	shown := views.Form{Values: rejection.Values, Faults: rejection.Faults}
	if rejection.Code == fault.StepUp {
		const message = "Nothing is saved yet. Confirm that it is you, at the end of the form."
		shown.Faults = []*fault.Error{fault.New(fault.StepUp, message).On("totp")}
	}
	return h.renderForm(c, web.StatusOf(rejection.Code), shown, draw)
}

// renderForm draws a form. If a step-up is due, the form itself asks for it,
// because a redirect to another page would lose what has been typed.
func (h *Handlers) renderForm(c echo.Context, status int, shown views.Form, draw formPage) error {
	if !h.hasRecentStepUp(c) {
		factors, err := h.Identity.Factors(c.Request().Context(), actorOf(c))
		if err != nil {
			return err
		}
		shown.StepUp = &views.Proofs{Factors: factors, Reach: h.passkeyReach(c)}
	}
	return render(c, status, draw(shown))
}
