package handlers

import (
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/handlers/form"
	"github.com/countersign-mcp/countersign/views"
)

// This file has the admins' handlers for inviting, editing and removing people.

// withPerson passes a handler the person that the URL names, and how far they have enrolled.
func (h *Handlers) withPerson(
	handle func(echo.Context, *snapshot.Snapshot, *config.User, identity.EnrolmentStatus) error,
) echo.HandlerFunc {
	return h.withTenant(func(c echo.Context, tenant *snapshot.Snapshot) error {
		user := tenant.User(c.Param("id"))
		if user == nil {
			return fault.New(fault.NotFound, "There is no such person. They may have been removed.")
		}
		enrolments, err := h.Identity.EnrolmentStatuses(c.Request().Context(), actorOf(c), user)
		if err != nil {
			return err
		}
		return handle(c, tenant, user, enrolments[user.ID])
	})
}

func (h *Handlers) showPeople(c echo.Context, tenant *snapshot.Snapshot) error {
	ctx := c.Request().Context()
	people, err := h.Identity.People(ctx, actorOf(c), identity.PeopleQuery{
		Query: views.ListQuery(ctx),
		Role:  c.QueryParam("role"),
		Group: c.QueryParam("group"),
		State: c.QueryParam("state"),
	})
	if err != nil {
		return err
	}
	return render(c, http.StatusOK, views.People(people, admin.GroupNames(&tenant.Tenant)))
}

func (h *Handlers) addPerson(c echo.Context, tenant *snapshot.Snapshot) error {
	page := func(f views.Form) templ.Component { return views.NewPerson(f, personChoices(tenant, actorOf(c))) }
	return h.serveAction(c, nil, page, func() error {
		return h.showNewLink(c, form.NewPerson, config.NormalEmail(c.Request().PostFormValue("email")), "/people")
	})
}

// showNewLink makes a link to an account, submits the form that withLink returns for the link's hash, and shows the
// link. The page's Done button leads to doneURL.
func (h *Handlers) showNewLink(c echo.Context, withLink func(hash string) form.Form, email, doneURL string) error {
	link, hash := h.Identity.NewLink()
	referral, err := h.applySecret(c, withLink(hash))
	if err != nil {
		return err
	}
	if referral == nil {
		return render(c, http.StatusOK, views.NewLink(email, link, doneURL, ""))
	}
	if referral.Link == nil { // The change waits for a second admin, and makes no link.
		return seeOther(c, views.ReferralURL(referral.ID))
	}
	return render(c, http.StatusOK, views.NewLink(email, link, doneURL, referral.ID))
}

func (h *Handlers) editPerson(
	c echo.Context,
	tenant *snapshot.Snapshot,
	user *config.User,
	enrolment identity.EnrolmentStatus,
) error {
	person := views.PersonDetails{
		User:        user,
		Enrolment:   enrolment,
		Agents:      admin.AgentsOf(&tenant.Tenant, user.ID),
		ApprovesFor: approverUses(tenant, config.Approver(user.Email)),
		Linked:      tenant.ProviderAccount(user) != nil,
		LastSignOn:  tenant.LastSignOn(user),
	}
	page := func(f views.Form) templ.Component { return views.Person(f, personChoices(tenant, actorOf(c)), person) }
	return h.serveForm(c, form.Person(user.ID, actorOf(c)), page, views.Saved.At("/people"))
}

// makeLink makes an invitation link, or a recovery link for somebody who has enrolled.
func (h *Handlers) makeLink(
	c echo.Context,
	tenant *snapshot.Snapshot,
	user *config.User,
	enrolment identity.EnrolmentStatus,
) error {
	page := func(f views.Form) templ.Component { return views.MakeLink(f, user, enrolment) }
	state := config.Fingerprint(enrolment.LinkExpires, ownReferralIDs(tenant, actorOf(c)))
	return h.serveSecret(c, "link", state, page, func() error {
		withLink := func(hash string) form.Form { return form.NewLink(user.ID, hash) }
		return h.showNewLink(c, withLink, user.Email, views.PersonPath(user.ID))
	})
}

func (h *Handlers) removePerson(
	c echo.Context,
	tenant *snapshot.Snapshot,
	user *config.User,
	_ identity.EnrolmentStatus,
) error {
	removal := views.PersonRemoval{User: user, MentionedBy: impact.PoliciesMentioning(&tenant.Tenant, user.Email)}
	for _, other := range tenant.Users {
		if other == user || other.Disabled {
			continue
		}
		removal.Others = append(removal.Others, other)
		if access.Can(other, access.Decide) {
			removal.Deciders = append(removal.Deciders, other)
		}
	}
	page := func(f views.Form) templ.Component { return views.RemovePerson(f, removal) }
	return h.serveForm(c, form.RemovePerson(user.ID), page, views.Removed.At("/people"))
}

// personChoices returns what the actor can choose from in a person's form.
func personChoices(tenant *snapshot.Snapshot, actor access.Actor) views.PersonChoices {
	return views.PersonChoices{
		Groups:      admin.GroupNames(&tenant.Tenant),
		Scopes:      form.ScopeChoices(tenant, actor),
		ByOperator:  actor.IsOperator(),
		SecondAdmin: tenant.Settings.SecondAdmin,
	}
}

// approverUses names each server, policy or other setting that has the given approver.
func approverUses(tenant *snapshot.Snapshot, approver config.Approver) []string {
	var subjects []string
	for _, use := range admin.ApproverUses(&tenant.Tenant, approver) {
		subjects = append(subjects, use.At.Subject())
	}
	return subjects
}
