package handlers

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/views"
)

// This file serves the Account page, where people manage their own passkeys, app, password and browsers.

func (h *Handlers) showAccount(c echo.Context) error {
	return h.renderAccount(c, http.StatusOK, views.Form{})
}

func (h *Handlers) renderAccount(c echo.Context, status int, form views.Form) error {
	account, err := h.Identity.Account(c.Request().Context(), sessionOf(c))
	if err != nil {
		return err
	}
	devices, err := h.Identity.Devices(c.Request().Context(), actorOf(c), h.Cookies.BrowserID(c.Request()))
	if err != nil {
		return err
	}
	captured, err := h.Query.Captured(c.Request().Context(), actorOf(c))
	if err != nil {
		return err
	}
	return render(c, status, views.Account(views.AccountPage{
		Captured: captured,
		Devices:  devices,
		Decides:  actorOf(c).Can(access.Decide),
		Account:  account,
		Email:    actorOf(c).User.Email,
		Reach:    h.passkeyReach(c),
		Done:     views.AccountChange(c.QueryParam("done")),
		Form:     form,
		Renaming: c.Param("id"),
	}))
}

// backToAccount ends a post from the Account page, with what was done or why it was not.
func (h *Handlers) backToAccount(c echo.Context, change views.AccountChange, err error) error {
	if form, ok := rejected(c, err); ok {
		return h.renderAccount(c, statusOf(err), form)
	}
	if err != nil {
		return err
	}
	return seeOther(c, "/account?done="+string(change))
}

func (h *Handlers) addPasskeyChallenge(c echo.Context) error {
	challenge, err := h.Identity.AddPasskeyChallenge(c.Request().Context(), sessionOf(c))
	return sendChallenge(c, challenge, err)
}

func (h *Handlers) addPasskey(c echo.Context) error {
	r := c.Request()
	err := h.Identity.AddPasskey(r.Context(), sessionOf(c), newPasskeyOf(c), r.UserAgent())
	return h.backToAccount(c, views.PasskeyAdded, err)
}

func (h *Handlers) renamePasskey(c echo.Context) error {
	err := h.Identity.RenamePasskey(c.Request().Context(), sessionOf(c), c.Param("id"), c.FormValue("name"))
	return h.backToAccount(c, views.PasskeyRenamed, err)
}

func (h *Handlers) removePasskey(c echo.Context) error {
	err := h.Identity.RemovePasskey(c.Request().Context(), sessionOf(c), c.Param("id"))
	return h.backToAccount(c, views.PasskeyRemoved, err)
}

// showAddApp shows the key for a new authenticator app. It first redirects to a URL that holds the key, encrypted, so
// that a reload shows the same key that was scanned.
func (h *Handlers) showAddApp(c echo.Context) error {
	if c.QueryParam("draft") == "" {
		return seeOther(c, "/account/app?draft="+h.Identity.NewAppDraft(sessionOf(c)))
	}
	return h.renderAddApp(c, http.StatusOK, views.Form{})
}

func (h *Handlers) renderAddApp(c echo.Context, status int, form views.Form) error {
	draft := c.FormValue("draft")
	setup, err := h.Identity.DraftApp(sessionOf(c), draft)
	if err != nil {
		return err
	}
	return render(c, status, views.AddApp(form, setup, draft))
}

func (h *Handlers) addApp(c echo.Context) error {
	err := h.Identity.AddApp(c.Request().Context(), sessionOf(c), c.FormValue("draft"), c.FormValue("totp"))
	if form, ok := rejected(c, err); ok {
		return h.renderAddApp(c, statusOf(err), form)
	}
	return h.backToAccount(c, views.AppAdded, err)
}

func (h *Handlers) removeApp(c echo.Context) error {
	err := h.Identity.RemoveApp(c.Request().Context(), sessionOf(c))
	return h.backToAccount(c, views.AppRemoved, err)
}

func (h *Handlers) setPassword(c echo.Context) error {
	r := c.Request()
	err := h.Identity.SetPassword(r.Context(), sessionOf(c), r.PostFormValue("password"))
	return h.backToAccount(c, views.PasswordSet, err)
}

func (h *Handlers) signOutBrowser(c echo.Context) error {
	err := h.Identity.SignOutBrowser(c.Request().Context(), sessionOf(c), c.Param("id"))
	return h.backToAccount(c, views.BrowserSignedOut, err)
}

func (h *Handlers) signOutOthers(c echo.Context) error {
	err := h.Identity.SignOutOthers(c.Request().Context(), sessionOf(c))
	return h.backToAccount(c, views.OthersSignedOut, err)
}
