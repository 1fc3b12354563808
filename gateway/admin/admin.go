// Package admin is the one way to change a tenant's configuration. A caller
// proposes an edit of a draft; the package checks who asks, validates the whole
// tenant, reads the catalogs of new servers, and commits all of it or none.
package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// Service changes configuration.
type Service struct {
	db    *store.Store
	cache *snapshot.Cache
	pool  *upstream.Pool

	running    runningTests
	allowances tokenAllowances
}

// New returns a Service that reaches servers through the pool.
func New(db *store.Store, cache *snapshot.Cache, pool *upstream.Pool) *Service {
	return &Service{db: db, cache: cache, pool: pool}
}

// A Proposal is a change that somebody wants.
type Proposal struct {
	// Edit changes the draft. It runs inside a transaction, and more than once, so it does nothing else.
	Edit func(*Draft)
	// NewTenant names a tenant to create and edit, in place of the actor's own.
	NewTenant string
	// Refresh reads every server's catalog, not only those of new and moved servers.
	Refresh bool
	// Accept lists the fingerprints of changed catalogs to accept.
	Accept []string
	// ObjectToPin may be nil. It is given each server for which the change pins tools, and returns a reason to refuse
	// the change, or "".
	ObjectToPin func(*config.Server) string
	// Stop, when closed, ends the wait for servers to answer, so that nothing is saved. It may be nil.
	Stop <-chan struct{}
	// DryRun works out the Result, and keeps nothing.
	DryRun bool
	// Quick and Open make a dry run's forecast of the impact faster: see approval.ConfigChange.
	Quick bool
	Open  []*approval.Request
	// ConfirmImpact makes Apply return an ImpactError, unless the change has no impact
	// or ImpactSeen is its fingerprint.
	ConfirmImpact bool
	ImpactSeen    string
	// Own lets somebody who is no admin propose it. It must then change nothing but their own agents and tokens.
	Own bool
	// Consent, with Own, is for a consent to an OAuth client. Even somebody whose role manages no agents may propose
	// that, but its Edit must then add no agent.
	Consent bool

	// readings are what servers have answered so far, so that applying a proposal after its dry run
	// asks no server twice.
	readings map[string]reading
	// urgent waives the step-up, and the forecast of the impact.
	urgent bool
	// reportsImpact asks for the forecast although the change is urgent.
	reportsImpact bool
	// beforeEdit may be nil. It runs in the same transaction as Edit, and its error ends the proposal.
	beforeEdit func(*store.Tx, *Draft) error
}

// permit fails unless the actor may propose this kind of change at all. Draft.authorize then looks at what it does.
func (p *Proposal) permit(actor access.Actor, now time.Time) error {
	if actor.IsToken() {
		return p.permitToken(actor)
	}
	need := access.Administer
	if p.Own && p.NewTenant == "" && !p.Refresh && len(p.Accept) == 0 {
		need = access.OwnAgents
		if p.Consent {
			need = access.SignedIn
		}
	}
	if p.urgent {
		return actor.Need(need)
	}
	return actor.NeedFresh(need, now)
}

// A Result is what a proposal changed, and the configuration that came of it.
type Result struct {
	Changes  []Change
	Snapshot *snapshot.Snapshot
	// Impact is not worked out for a change that stops something at once, such as disabling an agent.
	Impact impact.Impact
	// OfferingOAuth names the new servers that listed their tools without a sign-in, but whose calls may need one.
	OfferingOAuth []string
	// WaitsFor has the reasons why the change needs an admin's agreement. It is set in a ReferredError, and after the
	// dry run of an API token.
	WaitsFor []string

	before *snapshot.Snapshot
	saved  []snapshot.Change
	pruned pruneNotes
	// hidesRevoked is set for a change by an API token that has not been made. What a policy would revoke depends on the
	// arguments of open requests, so a token could work those out by trying conditions.
	hidesRevoked bool
}

// errUndo rolls back the transaction of a dry run, or of an attempt that must read servers first.
var errUndo = errors.New("undo")

// Apply carries out a proposal. If the draft is not valid, the error is a Problems,
// if its impact is still to be confirmed, an ImpactError, and if it must wait for a second admin, a ReferredError.
func (s *Service) Apply(ctx context.Context, actor access.Actor, p *Proposal) (*Result, error) {
	if err := p.permit(actor, s.db.Now()); err != nil {
		return nil, err
	}
	if err := s.allowances.check(actor, p, s.db.Now()); err != nil {
		return nil, err
	}
	tenants, err := s.cache.All(ctx)
	if err != nil {
		return nil, err
	}
	hasAdmin := func(tenant *snapshot.Snapshot) bool { return slices.ContainsFunc(tenant.Users, isAdmin) }
	noAdminYet := !slices.ContainsFunc(tenants, hasAdmin)

	result, unread, err := s.attempt(ctx, actor, p, noAdminYet)
	if len(unread) == 0 {
		return result, err
	}
	if err := s.recordServersTried(ctx, actor, p, unread); err != nil {
		return nil, err
	}
	// Servers are slow, and other writes wait for a transaction, so servers are read between two attempts.
	if err := s.testServers(ctx, actor, p, unread); err != nil {
		return nil, err
	}
	tested := unread
	result, unread, err = s.attempt(ctx, actor, p, noAdminYet)
	if len(unread) > 0 {
		return nil, fault.New(fault.Conflict,
			"the server %s was changed by somebody else meanwhile: try again", unread[0].Name)
	}
	if err == nil {
		s.markTested(p, result, tested)
	}
	return result, err
}

// attempt commits the proposal, unless it finds servers whose catalogs must be read first.
func (s *Service) attempt(
	ctx context.Context,
	actor access.Actor,
	p *Proposal,
	noAdminYet bool,
) (result *Result, unread []*config.Server, err error) {
	scope := store.TenantScope(actor.TenantID)
	if p.NewTenant != "" {
		scope = store.InstallationScope
	}
	err = s.db.WriteIn(ctx, scope, func(tx *store.Tx) (err error) {
		if p.NewTenant != "" {
			actor.TenantID, err = s.createTenant(ctx, tx, actor, p.NewTenant)
			if err != nil {
				return err
			}
		}
		draft, err := s.newDraft(ctx, tx, actor, p)
		if err != nil {
			return err
		}
		if p.beforeEdit != nil {
			if err := p.beforeEdit(tx, draft); err != nil {
				return err
			}
		}
		unread, err = p.applyTo(draft, noAdminYet)
		if err != nil {
			return draft.explainSpared(err)
		}
		if len(unread) > 0 {
			return errUndo
		}
		if err := acceptOffers(draft.Tenant, p.Accept); err != nil {
			return err
		}
		if err := p.checkNewPins(draft); err != nil {
			return err
		}
		if err := draft.ensureTwoAdmins(ctx, tx); err != nil {
			return err
		}
		if err := draft.recordAgreement(tx); err != nil {
			return err
		}
		result, err = s.save(ctx, tx, audit.ByActor("", draft.Actor), draft.Tenant)
		if err != nil {
			return err
		}
		result.OfferingOAuth = draft.offeringOAuth
		result.pruned = draft.pruned
		if !p.mayContactServers(draft) {
			result.Changes = withoutUnreadCatalogs(result.Changes)
		}
		if p.DryRun && actor.IsToken() {
			result.WaitsFor = draft.loosenings(p, result).Reasons
			result.hidesRevoked = true
		}
		if p.DryRun {
			return errUndo
		}
		return s.finish(ctx, tx, p, draft, result)
	})
	if referred, ok := errors.AsType[ReferredError](err); ok {
		asked := referred.Referral
		referred.Referral, err = s.storeReferral(ctx, actor, asked)
		if err != nil {
			return nil, nil, err
		}
		if referred.Referral == asked { // A repeat is not recorded.
			s.allowances.charge(actor, p, result.Changes, s.db.Now())
		}
		return nil, nil, referred
	}
	if err != nil && !errors.Is(err, errUndo) {
		return nil, nil, err
	}
	if err == nil {
		s.allowances.charge(actor, p, result.Changes, s.db.Now())
	}
	if p.DryRun && result != nil && !result.hidesRevoked {
		// This reads open requests, so it is done outside the transaction, where no call waits for it.
		result.Impact, err = s.forecast(ctx, s.db.Read, p, result, s.db.Now())
		return result, nil, err
	}
	return result, unread, nil
}

// applyTo edits a draft, and fails unless the result is allowed and valid.
// It returns the servers whose catalogs must be read before the draft can be saved.
func (p *Proposal) applyTo(draft *Draft, noAdminYet bool) (unread []*config.Server, err error) {
	p.Edit(draft)
	if draft.failure != nil {
		return nil, draft.failure
	}
	draft.applyConsequences(noAdminYet)
	if err := draft.authorize(); err != nil {
		return nil, err
	}
	if !p.mayContactServers(draft) {
		if problems := draft.validateUntried(); len(problems) > 0 {
			return nil, problems
		}
		return nil, nil
	}
	if draft.agreed == nil || draft.author().IsToken() { // a person's referral has the catalogs that they saw
		unread = p.attachReadings(draft)
	}
	if problems := draft.validate(unread); len(problems) > 0 {
		return nil, problems
	}
	return unread, nil
}

// finish completes a change whose draft is saved. It returns an error, which undoes the change, if the author must
// first confirm the impact or a second admin must agree.
func (s *Service) finish(ctx context.Context, tx *store.Tx, p *Proposal, draft *Draft, result *Result) error {
	if !p.urgent || p.reportsImpact {
		forecast, err := s.forecast(ctx, tx.Queries, p, result, tx.Now)
		if err != nil {
			return err
		}
		result.Impact = forecast
	}
	current := result.Impact.Fingerprint()
	if p.ConfirmImpact && current != "" && current != p.ImpactSeen {
		return ImpactError{result.Impact}
	}
	if err := s.reconcile(ctx, tx, result); err != nil {
		return err
	}
	extras, err := s.commitExtras(ctx, tx, draft, result.Snapshot)
	if err != nil {
		return err
	}
	return draft.referIfNeeded(p, result, extras)
}
