package handlers

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the forms for which serveForm does not fit: those that answer with a page instead of a redirect,
// such as one that shows a new secret, and those that do something other than edit the actor's configuration.

// serveAction handles both routes of such a form. For GET it shows the form with the initial values.
// For POST it takes the form's step-up and runs the action, which writes the response unless it returns an error.
func (h *Handlers) serveAction(c echo.Context, initial url.Values, draw formPage, action func() error) error {
	if c.Request().Method != http.MethodPost {
		return h.renderForm(c, http.StatusOK, views.Form{Values: initial}, draw)
	}
	if err := h.stepUpInForm(c); err != nil {
		return h.rejectAction(c, err, draw)
	}
	if err := action(); err != nil {
		return h.rejectAction(c, err, draw)
	}
	return nil
}

// rejectAction is rejectForm for an error that may be a plain fault, and not yet a *form.Rejection.
func (h *Handlers) rejectAction(c echo.Context, err error, draw formPage) error {
	_, isRejection := errors.AsType[*form.Rejection](err)
	if !isRejection && !errors.Is(err, errPickerSearch) {
		err = form.Reject(c.Request().PostForm, err)
	}
	return h.rejectForm(c, err, draw)
}

// apply submits the posted form from inside an action of serveAction, which has taken the step-up already.
func (h *Handlers) apply(c echo.Context, f form.Form) error {
	_, err := f.Submit(c.Request().Context(), h.Admin, actorOf(c), c.Request().PostForm)
	return err
}

// serveSecret is serveAction for a form that makes a secret and shows it once. The noun is "token" or "link".
// The state is a fingerprint of the secrets that exist. A post that has an older state is refused,
// so that reloading the page, which sends the form again, does not make a second secret.
func (h *Handlers) serveSecret(c echo.Context, noun, state string, draw formPage, action func() error) error {
	return h.serveAction(c, url.Values{form.Seen: {state}}, draw, func() error {
		fields := c.Request().PostForm
		if fields.Has(form.Seen) && fields.Get(form.Seen) != state {
			fields.Set(form.Seen, state)
			const format = "A %s was made or ended since this form was opened, and none can be shown twice. " +
				"Send the form only if you want another."
			return fault.New(fault.Conflict, format, noun)
		}
		return action()
	})
}

// ownReferralIDs returns the ids of the referrals that the actor has asked for. They belong in the state of
// serveSecret, because a secret that awaits a second admin exists only in its referral.
func ownReferralIDs(tenant *snapshot.Snapshot, actor access.Actor) []string {
	var ids []string
	for _, referral := range tenant.Referrals {
		if referral.AuthorID == actor.User.ID {
			ids = append(ids, referral.ID)
		}
	}
	return ids
}

// applySecret is apply for a form that makes a secret. If the change must wait for a second admin, it returns
// the referral and no error. The caller must still show the secret now, because only its hash is stored.
func (h *Handlers) applySecret(c echo.Context, f form.Form) (*config.Referral, error) {
	err := h.apply(c, f)
	if referred, ok := errors.AsType[admin.ReferredError](err); ok {
		return referred.Referral, nil
	}
	return nil, err
}
