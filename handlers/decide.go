package handlers

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/report"
	"github.com/countersign-mcp/countersign/views"
)

func validityOf(c echo.Context) (config.Validity, error) {
	validity, err := config.ParseValidity(cmp.Or(c.Request().PostFormValue("validity"), "once"))
	if err != nil {
		return validity, fault.New(fault.Invalid, "%v.", err).On("validity")
	}
	return validity, nil
}

func (h *Handlers) approvalChallenge(c echo.Context) error {
	validity, err := validityOf(c)
	if err != nil {
		return err
	}
	challenge, err := h.Approvals.Challenge(c.Request().Context(), actorOf(c), c.Param("id"), validity)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, challenge)
}

func (h *Handlers) approve(c echo.Context) error {
	validity, err := validityOf(c)
	if err == nil {
		err = h.Approvals.Approve(c.Request().Context(), actorOf(c), c.Param("id"), validity, proofOf(c))
	}
	return h.decided(c, err)
}

func (h *Handlers) deny(c echo.Context) error {
	return h.decided(c, h.Approvals.Deny(c.Request().Context(), actorOf(c), c.Param("id"), c.Request().PostFormValue("reason")))
}

// decided returns to the request. If the decision was not taken, the page says why, beside how things now stand.
func (h *Handlers) decided(c echo.Context, err error) error {
	if err == nil {
		return seeOther(c, requestPath(c))
	}
	form, ok := rejected(c, err)
	if fault.CodeOf(err) == fault.Conflict {
		form, ok = views.Form{Problem: messageOf(err)}, true
	}
	if !ok {
		return err
	}
	return h.renderRequest(c, statusOf(err), report.Mask, form)
}
