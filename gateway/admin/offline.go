package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// This file has the parts of Apply that work without an installation: validating an edit, and reading servers.

// Rehearse edits a copy of a configuration as a command would, and validates it as Apply does. It saves nothing and
// reads no server. The edit gives each server its catalog, or else returns it as unread.
//
// If the draft is not valid, the error is a Problems, and the draft is returned as well.
func Rehearse(stored *snapshot.Snapshot, edit func(*Draft) (unread []*config.Server)) (*config.Tenant, error) {
	withoutLog := func(string, string) (config.Origin, error) { return config.Origin{}, nil }
	return rehearse(stored, withoutLog, edit)
}

// RehearseInstalled is Rehearse for one of the installation's tenants. Like Apply, it reads from the log who created
// the items that were stored without an origin.
func (s *Service) RehearseInstalled(
	ctx context.Context, stored *snapshot.Snapshot, edit func(*Draft) (unread []*config.Server),
) (*config.Tenant, error) {
	return rehearse(stored, newOriginFinder(ctx, s.db, stored.ID), edit)
}

func rehearse(
	stored *snapshot.Snapshot, finder originFinder, edit func(*Draft) (unread []*config.Server),
) (*config.Tenant, error) {
	tenant := stored.Clone()
	draft := &Draft{Tenant: tenant, Actor: access.Command(tenant.ID, "rehearsal"), Stored: stored, findOrigin: finder}
	unread := edit(draft)
	if draft.failure != nil {
		return nil, draft.failure
	}
	draft.applyConsequences(!slices.ContainsFunc(stored.Users, isAdmin))
	if problems := draft.validate(unread); len(problems) > 0 {
		return tenant, problems
	}
	return tenant, nil
}

// EmptyTenant returns a tenant with nothing in it, to rehearse a first change on.
func EmptyTenant(name string) *snapshot.Snapshot {
	return snapshot.Unsaved(&config.Tenant{ID: "unsaved", Name: name})
}

// ErrNeedsSignIn says that a server is behind OAuth, and lists its tools only once somebody has connected it.
var ErrNeedsSignIn = errors.New("it lists its tools only after a sign-in")

// A ServerReader reads servers that no installation has.
type ServerReader struct{ service Service }

// NewServerReader returns a ServerReader that reaches servers through the pool.
func NewServerReader(pool *upstream.Pool) *ServerReader {
	return &ServerReader{service: Service{pool: pool}}
}

// Read asks the servers for their listings, as Apply does with new ones. It returns a listing and an error for each.
func (r *ServerReader) Read(ctx context.Context, servers []*config.Server) ([]config.Listing, []error) {
	readings, failures := r.service.readEach(ctx, access.Actor{}, servers)
	listings := make([]config.Listing, len(servers))
	for i, found := range readings {
		listings[i] = found.listing
		if found.issuer != "" {
			failures[i] = ErrNeedsSignIn
		}
	}
	return listings, failures
}

// Running returns the servers that Read is waiting for.
func (r *ServerReader) Running() []ServerTest { return r.service.ServerTests(access.Actor{}) }
