package identity

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds out for whom a request to the API acts, and records the use and the refusal of API tokens.

// The events of API tokens, beside those of their creation and removal.
const (
	APITokenUsed    = "api_token.used"
	APITokenRefused = "api_token.refused"
)

// useRecordedEvery is how often a process records that a token is in use. A record for each request would make
// a script that polls the log fill it.
const useRecordedEvery = time.Hour

var errNotAnAPIToken = fault.New(fault.Unauthenticated, "This is no API token. An agent's token is only for /mcp. "+
	"An admin can create an API token under Settings, or with countersign api-token create.")

// AuthenticateAPIToken returns the actor of a bearer value, if that is a working API token with a scope.
// Otherwise it records the refusal, and returns an Unauthenticated or a Forbidden fault.
func (s *Service) AuthenticateAPIToken(
	ctx context.Context, bearer string, scope config.APIScope,
) (access.Actor, error) {
	if !strings.HasPrefix(bearer, config.APITokenPrefix) {
		return access.Actor{}, s.refuseUnknownAPIToken(ctx, errNotAnAPIToken)
	}
	tenant, token, err := s.cache.FindAPIToken(ctx, bearer)
	if err != nil {
		return access.Actor{}, s.refuseUnknownAPIToken(ctx, err)
	}
	actor := access.ByAPIToken(tenant.ID, tenant.User(token.UserID), token)
	err = tenant.CheckAPIToken(token.ID, s.db.Now())
	if err == nil {
		err = actor.NeedScope(scope)
	}
	if err != nil {
		return access.Actor{}, s.recordRefusal(ctx, APITokenRefused, actor, "", err)
	}
	s.recordUse(ctx, actor)
	return actor, nil
}

// refuseUnknownAPIToken records a refusal that has no tenant under the first one, and returns it.
func (s *Service) refuseUnknownAPIToken(ctx context.Context, refusal error) error {
	tenants, _ := s.cache.Readable(ctx) // Without a tenant that can be read there is no log to write to.
	if len(tenants) == 0 {
		return refusal
	}
	return s.recordRefusal(ctx, APITokenRefused, access.Actor{TenantID: tenants[0].ID}, "", refusal)
}

// recordUse records that a token is in use, unless this process has done so lately. A log that cannot be written does
// not fail the request: an action fails by itself then, and reading helps to find the cause.
func (s *Service) recordUse(ctx context.Context, actor access.Actor) {
	period := s.db.Now().Truncate(useRecordedEvery).Unix()
	recorded, _ := s.apiTokenUses.Swap(actor.Token.ID, period)
	if recorded == period {
		return
	}
	event := audit.ByActor(APITokenUsed, actor)
	event.Subject = "api_token " + actor.Token.Name
	if err := s.db.WriteTenant(context.WithoutCancel(ctx), event.TenantID, audit.Prepare(event)); err != nil {
		s.apiTokenUses.Delete(actor.Token.ID)
		slog.WarnContext(ctx, "the use of an API token was not recorded", "error", err)
	}
}

// endAPITokens takes a person's API tokens out of a draft, with the changes that those have asked for.
// Whoever held the person's old factors may have made them.
func endAPITokens(tx *store.Tx, draft *config.Tenant, who access.Actor) error {
	var kept []*config.APIToken
	for _, token := range draft.APITokens {
		if token.UserID != who.User.ID {
			kept = append(kept, token)
			continue
		}
		event := audit.ByActor("api_token.deleted", who)
		event.Subject = "api_token " + token.Name
		event.Reason = "its admin's account was recovered"
		if err := audit.Append(tx, event); err != nil {
			return err
		}
	}
	draft.APITokens = kept
	draft.DropReferralsOfRevokedTokens()
	return nil
}
