package handlers

import (
	"net/http"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the handlers for single sign-on: signing in through the provider, and the admins' settings for it.

// startSignOn sends the browser to the provider. It is reached by a link, because the content security policy lets no
// form lead to another site.
func (h *Handlers) startSignOn(c echo.Context) error {
	mark := h.Cookies.GiveMark(c.Response(), c.Request())
	address, err := h.Identity.StartSignOn(c.Request().Context(), c.Param("tenant"), mark, nextOf(c))
	if err != nil {
		return h.refuseSignOn(c, err, c.Param("tenant"), nextOf(c))
	}
	return seeOther(c, address)
}

// finishSignOn handles the browser's return from the provider. It signs the person in, sends them on to enrol, or
// asks for their account's passkey or code.
func (h *Handlers) finishSignOn(c echo.Context) error {
	r := c.Request()
	back := identity.ProviderReturn{
		TenantName:  c.Param("tenant"),
		BrowserMark: h.Cookies.Mark(r),
		UserAgent:   r.UserAgent(),
		Query:       c.QueryParams(),
	}
	result, err := h.Identity.FinishSignOn(r.Context(), back, h.Admin.ProvisionUser)
	next := localPath(result.Next)
	switch {
	case err != nil:
		return h.refuseSignOn(c, err, back.TenantName, next)
	case result.Pending != nil:
		return h.renderLink(c, http.StatusOK, views.Form{}, back.TenantName, result)
	case result.Invitation != "":
		return seeOther(c, leadingTo("/invite/"+result.Invitation, next))
	default:
		return h.startSession(c, result.Session, next)
	}
}

// renderLink asks for the passkey or code that a pending link needs.
func (h *Handlers) renderLink(c echo.Context, status int, f views.Form, tenant string, s identity.SignedOn) error {
	shown := views.LinkAccountPage{Link: *s.Pending, Tenant: tenant, Next: localPath(s.Next), Reach: h.passkeyReach(c)}
	shown.Reach.Path = leadingTo("/login", shown.Next)
	return render(c, status, views.LinkAccount(f, shown))
}

// linkRequestOf reads the fields of views.LinkAccount.
func (h *Handlers) linkRequestOf(c echo.Context) identity.LinkRequest {
	r := c.Request()
	return identity.LinkRequest{
		TenantName:  r.PostFormValue("tenant"),
		BrowserMark: h.Cookies.Mark(r),
		UserAgent:   r.UserAgent(),
		Token:       r.PostFormValue("link"),
	}
}

func (h *Handlers) linkChallenge(c echo.Context) error {
	challenge, err := h.Identity.LinkChallenge(c.Request().Context(), h.linkRequestOf(c))
	return sendChallenge(c, challenge, err)
}

// confirmLink takes the passkey or code for a pending link, and signs the person in.
func (h *Handlers) confirmLink(c echo.Context) error {
	request := h.linkRequestOf(c)
	result, err := h.Identity.ConfirmLink(c.Request().Context(), request, proofOf(c), h.Admin.ProvisionUser)
	if f, ok := rejected(c, err); ok && result.Pending != nil {
		return h.renderLink(c, statusOf(err), f, request.TenantName, result)
	}
	if err != nil {
		return h.refuseSignOn(c, err, request.TenantName, nextOf(c))
	}
	return h.startSession(c, result.Session, localPath(result.Next))
}

// refuseSignOn shows the sign-in page with the reason why signing on failed.
func (h *Handlers) refuseSignOn(c echo.Context, err error, tenant, next string) error {
	if fault.CodeOf(err) == fault.Internal {
		return err
	}
	return h.renderSignIn(c, statusOf(err), views.Form{Problem: messageOf(err)}, tenant, next)
}

// editSignOn shows or saves the provider's form. After a save, it also checks that the provider answers.
func (h *Handlers) editSignOn(c echo.Context, tenant *snapshot.Snapshot) error {
	shown := views.SignOnPage{
		Configured:  tenant.SignOn != nil,
		Operator:    actorOf(c).IsOperator(),
		RedirectURI: h.Identity.RedirectURI(tenant),
		StartURL:    h.PublicURL.JoinPath(config.SignOnPath(tenant.Name)).String(),
		Preset:      page.FindSignOnPreset(c.QueryParam("preset")),
	}
	opening := c.Request().Method != http.MethodPost
	justSaved := opening && c.QueryParam("done") != ""
	if shown.Configured && justSaved {
		shown.Checked = true
		if err := h.Identity.CheckProvider(c.Request().Context(), actorOf(c)); err != nil {
			shown.Trouble = messageOf(err)
		}
	}
	draw := func(f views.Form) templ.Component {
		if opening {
			shown.Preset.Fill(f.Values)
		}
		return views.SignOnForm(f, shown)
	}
	return h.serveForm(c, form.SignOn(), draw, views.Saved.At(views.SignOnSettingsPath))
}

func (h *Handlers) removeSignOn(c echo.Context, tenant *snapshot.Snapshot) error {
	var lapsed []string
	for _, user := range tenant.Users {
		if !user.Disabled && tenant.Lapse(user).Begun(h.Query.Now()) {
			lapsed = append(lapsed, user.Email)
		}
	}
	draw := func(f views.Form) templ.Component { return views.RemoveSignOn(f, lapsed) }
	return h.serveForm(c, form.RemoveSignOn(), draw, views.Removed.At("/settings"))
}

func (h *Handlers) unlinkPerson(
	c echo.Context,
	_ *snapshot.Snapshot,
	user *config.User,
	_ identity.EnrolmentStatus,
) error {
	draw := func(f views.Form) templ.Component { return views.UnlinkPerson(f, user) }
	return h.serveForm(c, form.UnlinkPerson(user.ID), draw, views.Saved.At(views.PersonPath(user.ID)))
}
