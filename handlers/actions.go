package handlers

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/admin/form"
	"github.com/countersign-mcp/countersign/views"
)

// serveAction is serveForm for what does not end in a redirect, such as a secret that is shown once,
// or is no edit of the actor's configuration. The action runs after the form's step-up, and writes the answer.
func (h *Handlers) serveAction(c echo.Context, fresh url.Values, page formPage, action func() error) error {
	if c.Request().Method != post {
		return h.renderForm(c, http.StatusOK, views.Form{Values: fresh}, page)
	}
	err := h.stepUpInForm(c)
	if err == nil {
		err = action()
	}
	if _, rejected := errors.AsType[*form.Rejection](err); !rejected {
		err = form.Reject(c.Request().PostForm, err)
	}
	return h.rejectForm(c, err, page)
}

// apply submits a form inside serveAction.
func (h *Handlers) apply(c echo.Context, f form.Form) error {
	_, err := f.Submit(c.Request().Context(), h.Admin, actorOf(c), c.Request().PostForm)
	return err
}
