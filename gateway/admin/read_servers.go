package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection/provider"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/upstream/catalog"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads the catalogs of the servers that a proposal adds or points at another address.

// A reading is what a server answered: its listing or, if it is behind OAuth, the name of its authorization server.
type reading struct {
	listing config.Listing
	issuer  string
	// offersOAuth is set for a new server that gave its listing without a token, but says where to get one.
	offersOAuth bool
}

// An UnconfirmedError is Problems of which one is a provider whose endpoints an admin must confirm.
type UnconfirmedError struct {
	Problems
	Provider *provider.UnconfirmedError
}

func (e UnconfirmedError) Unwrap() error { return e.Problems }

// readServer asks a server for its listing. If a new server asks for a token instead, it is taken to be behind OAuth.
func readServer(ctx context.Context, pool *upstream.Pool, server *config.Server, isNew bool) (reading, error) {
	if !server.UsesOAuth() {
		listing, err := catalog.Read(ctx, pool, server)
		if !errors.Is(err, upstream.ErrChallenged) || HasOwnAuthorization(server) {
			mayNeedToken := err == nil && isNew && len(server.Command) == 0 && !HasOwnAuthorization(server)
			return reading{listing: listing, offersOAuth: mayNeedToken && provider.Offered(ctx, server)}, err
		}
		if !isNew {
			return reading{}, errors.New(
				"it asks for a token: choose who connects it by OAuth, or give it one in a header")
		}
	}
	p, err := provider.Discover(ctx, server)
	if err != nil {
		return reading{}, err
	}
	return reading{issuer: p.Metadata.Issuer}, nil
}

// completeOAuth fills in the settings of a server that is behind OAuth. Unless an admin says otherwise, each person
// connects their own account.
func completeOAuth(o *config.ServerOAuth, issuer string) {
	if o.Connect == "" {
		o.Connect = config.PerUser
	}
	if o.ClientID != "" {
		o.Issuer = issuer // so that the client's secret never goes to another issuer
	}
}

// readingKey identifies a server and its address in Proposal.readings.
func readingKey(server *config.Server) string { return server.Name + " " + server.Target() }

// attachReadings gives new and moved servers the listings that have been read, and returns the servers that are still
// to be read. A moved server keeps its pinned tools, so that another address cannot bring in other tools unseen.
func (p *Proposal) attachReadings(d *Draft) (unread []*config.Server) {
	stored := byID(d.Stored.Servers)
	for _, server := range d.Servers {
		old := stored[server.ID]
		sameTarget := old != nil && old.Target() == server.Target()
		if sameTarget && (!p.Refresh || server.UsesOAuth()) {
			continue
		}
		found, read := p.readings[readingKey(server)]
		switch {
		case !read:
			unread = append(unread, server)
		case found.issuer != "": // its tools are read once it is connected
			completeOAuth(&server.OAuth, found.issuer)
		case old == nil:
			server.Catalog = d.firstCatalog(found.listing)
			if found.offersOAuth {
				d.offeringOAuth = append(d.offeringOAuth, server.Name)
			}
		default:
			setOffered(&server.Catalog, found.listing)
		}
	}
	return unread
}

// readServers asks the servers for their catalogs, several at a time, and keeps the answers in the proposal. If any
// server fails, the error is a Problems.
func (s *Service) readServers(ctx context.Context, actor access.Actor, p *Proposal, servers []*config.Server) error {
	readings, failures := s.readEach(ctx, actor, servers)
	if errors.Is(context.Cause(ctx), errTestStopped) {
		return errTestStopped
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	var problems Problems
	if p.readings == nil {
		p.readings = map[string]reading{}
	}
	for i, server := range servers {
		if failures[i] == nil {
			p.readings[readingKey(server)] = readings[i]
			continue
		}
		problems = append(problems, UnreadableProblem(server, failures[i]))
	}
	if unconfirmed, ok := errors.AsType[*provider.UnconfirmedError](errors.Join(failures...)); ok {
		return UnconfirmedError{Problems: problems, Provider: unconfirmed}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// readEach asks the servers for their catalogs, several at a time. It returns a reading and an error for each.
func (s *Service) readEach(ctx context.Context, actor access.Actor, servers []*config.Server) ([]reading, []error) {
	readings := make([]reading, len(servers))
	failures := make([]error, len(servers))
	var readers sync.WaitGroup
	slots := make(chan struct{}, 16)
	for i, server := range servers {
		readers.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			ctx, end := s.running.begin(ctx, actor, server.Name)
			defer end()
			// The pool tells servers apart by id, and this one is not saved yet.
			probe := *server
			probe.ID = store.NewID("probe")
			readings[i], failures[i] = readServer(ctx, s.pool, &probe, server.Version == 0)
		})
	}
	readers.Wait()
	return readings, failures
}

// UnreadableProblem says why a server's tools cannot be read, at the setting that says how it is reached.
func UnreadableProblem(server *config.Server, cause error) config.Problem {
	at := config.Path{"servers", server.Name, "url"}
	if len(server.Command) > 0 {
		at[2] = "command"
	}
	return config.Problem{At: at, Message: "its tools cannot be read: " + cause.Error()}
}

// recordServersTried logs the servers that the console is about to run or connect to, since that happens whether or
// not the change is then saved.
func (s *Service) recordServersTried(
	ctx context.Context, actor access.Actor, p *Proposal, servers []*config.Server,
) error {
	if actor.IsCommand() || p.NewTenant != "" {
		return nil
	}
	return s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		tenant, err := s.cache.In(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		for _, server := range servers {
			tried := Change{Kind: "server", Name: server.Name, Verb: Tried, After: EntryOf(tenant, server)}
			if err := audit.Append(tx, tried.event(audit.ByActor("", actor))); err != nil {
				return fmt.Errorf("recording that a server is tried: %w", err)
			}
		}
		return nil
	})
}
