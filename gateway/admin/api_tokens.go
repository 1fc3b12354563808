package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file creates and revokes API tokens. What such a token may change is in by_token.go.

const maxAPITokens = 100

// ErrNoAPIToken is the answer for an API token that the tenant does not have.
var ErrNoAPIToken = fault.New(fault.NotFound, "There is no such API token. It may have been revoked already.")

// A NewAPIToken describes an API token to create.
type NewAPIToken struct {
	Name   string
	Scopes []config.APIScope
	// Admin is the address of the admin for whom it acts. Only a command may give one. If it is empty, the token acts
	// for the person who creates it or, for a command, for the tenant's only admin.
	Admin string
	Life  config.Duration
}

// CreateAPIToken creates an API token, and returns its bearer value. That cannot be shown again.
func (s *Service) CreateAPIToken(ctx context.Context, actor access.Actor, wanted NewAPIToken) (string, error) {
	bearer := config.NewAPIBearer()
	_, err := s.Apply(ctx, actor, &Proposal{Edit: func(d *Draft) { d.AddAPIToken(wanted, bearer) }})
	if err != nil {
		return "", err
	}
	return bearer, nil
}

// AddAPIToken adds an API token with a bearer value from config.NewAPIBearer. It replaces an expired token of the
// same name.
func (d *Draft) AddAPIToken(wanted NewAPIToken, bearer string) {
	name := strings.ToLower(strings.TrimSpace(wanted.Name))
	at := config.Path{"api_tokens", name}
	d.APITokens = slices.DeleteFunc(d.APITokens, func(t *config.APIToken) bool {
		return t.Name == name && t.Expired(d.now)
	})
	d.checkSlug(at.To("name"), "the name", name)
	if config.Find(d.APITokens, name) != nil {
		d.Refuse(at.To("name"), "the name is taken: choose another, or revoke that token first")
	}
	if len(d.APITokens) >= maxAPITokens {
		d.Refuse(at.To(""), "there are %d API tokens, which is the limit: revoke one first", maxAPITokens)
	}
	if wanted.Life < config.Duration(time.Minute) || wanted.Life > config.MaxAPITokenLife {
		d.Refuse(at.To("expires"), "it must expire after 1m to %s", config.MaxAPITokenLife)
	}
	if len(wanted.Scopes) == 0 {
		d.Refuse(at.To("can"), "it needs at least one of the scopes read, stop and configure")
	}
	for _, scope := range wanted.Scopes {
		checkOneOf(d, at.To("can"), "scope", scope, config.APIScopes)
	}
	user := d.adminOfNewToken(at.To("user"), wanted.Admin)
	if user == nil {
		return
	}
	notWanted := func(scope config.APIScope) bool { return !slices.Contains(wanted.Scopes, scope) }
	d.APITokens = append(d.APITokens, &config.APIToken{
		Name:      name,
		UserID:    user.ID,
		Scopes:    slices.DeleteFunc(slices.Clone(config.APIScopes), notWanted),
		Hash:      config.HashToken(bearer),
		Hint:      bearer[len(bearer)-4:],
		CreatedAt: d.now,
		ExpiresAt: d.now.Add(time.Duration(wanted.Life)),
	})
}

// adminOfNewToken returns the admin for whom a new token acts. If there is none, it refuses the draft and returns nil.
func (d *Draft) adminOfNewToken(at config.Path, email string) *config.User {
	admins := slices.DeleteFunc(slices.Clone(d.Users), func(user *config.User) bool { return !isAdmin(user) })
	email = config.NormalEmail(email)
	switch {
	case !d.Actor.IsCommand() && email != "" && email != d.Actor.User.Email:
		// With another admin's token, one admin could ask for a change and then agree to it as the second.
		d.Refuse(at, "an admin can create an API token only for themselves")
	case !d.Actor.IsCommand():
		return d.Actor.User
	case config.Find(admins, email) != nil:
		return config.Find(admins, email)
	case email != "":
		d.Refuse(at, "%q is no enabled admin%s", email, config.Suggest(email, config.Names(admins)))
	case len(admins) == 1:
		return admins[0]
	case len(admins) == 0:
		d.Refuse(at, "there is no admin for it to act for")
	default:
		d.Refuse(at, "there are %d admins: name with --user the one for whom it acts", len(admins))
	}
	return nil
}

// RevokeAPIToken removes the API token with an id or a name, and the changes that it has asked for. It needs no
// step-up, since it only takes away.
func (s *Service) RevokeAPIToken(ctx context.Context, actor access.Actor, idOrName string) error {
	found := false
	_, err := s.Apply(ctx, actor, &Proposal{urgent: true, Edit: func(d *Draft) { found = d.RemoveAPIToken(idOrName) }})
	if err == nil && !found {
		return ErrNoAPIToken
	}
	return err
}

// RemoveAPIToken removes the API token with an id or a name, and reports whether there was one.
func (d *Draft) RemoveAPIToken(idOrName string) bool {
	token := config.ByID(d.APITokens, idOrName)
	if token == nil {
		token = Find(d.APITokens, idOrName)
	}
	d.APITokens = slices.DeleteFunc(d.APITokens, func(t *config.APIToken) bool { return t == token })
	return token != nil
}

// removeInvalidAPITokens removes the API tokens whose person is no longer an admin. They are removed and not just
// ignored, so that making that person an admin again brings none back.
func removeInvalidAPITokens(t *config.Tenant) {
	users := byID(t.Users)
	t.APITokens = slices.DeleteFunc(t.APITokens, func(token *config.APIToken) bool {
		return !isAdmin(users[token.UserID])
	})
	t.DropReferralsOfRevokedTokens()
}

func apiTokenEntry(tenant *snapshot.Snapshot, token *config.APIToken) Entry {
	return Entry{}.with("id", token.ID).
		with("name", token.Name).
		with("user", tenant.User(token.UserID).Email).
		with("can", token.Scopes).
		with("expires", token.ExpiresAt.UTC().Format(time.RFC3339))
}

// carryAPITokens removes the API tokens that were revoked, or that ended with their admin's role or account.
func (c *stopCarrier) carryAPITokens() {
	later := byID(c.replaced.APITokens)
	var kept []*config.APIToken
	for _, token := range c.draft.APITokens {
		if later[token.ID] != nil || !c.replaced.onceHeld(token.CreatedAt) {
			kept = append(kept, token)
			continue
		}
		c.note("API token %s: stays revoked", token.Name)
	}
	c.draft.APITokens = kept
}
