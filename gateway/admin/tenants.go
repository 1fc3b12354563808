package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file lets an operator create, rename and delete tenants.

// createTenant adds an empty tenant, and returns its id.
func (s *Service) createTenant(ctx context.Context, tx *store.Tx, actor access.Actor, name string) (string, error) {
	if err := s.needOperator(ctx, tx, actor); err != nil {
		return "", err
	}
	if err := checkNameIsFree(ctx, tx, name); err != nil {
		return "", err
	}
	id, err := s.cache.CreateTenant(ctx, tx, name)
	if err != nil {
		return "", err
	}
	event := audit.ByActor("tenant.created", actor)
	event.TenantID = id
	event.Subject = "tenant " + name
	return id, audit.Append(tx, event)
}

// RenameTenant changes a tenant's name, if it is still the one that the operator saw.
func (s *Service) RenameTenant(ctx context.Context, actor access.Actor, tenantID, from, to string) error {
	change := func(tx *store.Tx, tenant *snapshot.Snapshot, author audit.Event) error {
		if tenant.Name == to {
			return nil
		}
		if tenant.Name != from {
			const format = "Somebody else has renamed it to %s. Saving again replaces that with yours."
			return fault.New(fault.Conflict, format, tenant.Name).On("tenant")
		}
		if problem := slugProblem("the tenant's name", to); problem != "" {
			return fault.New(fault.Invalid, "%s", problem).On("tenant")
		}
		if err := checkNameIsFree(ctx, tx, to); err != nil {
			return err
		}
		if _, err := tx.AdvanceConfigVersion(ctx, tenantID); err != nil {
			return fmt.Errorf("advancing the configuration's version: %w", err)
		}
		if err := tx.RenameTenant(ctx, tenantID, to); err != nil {
			return fmt.Errorf("renaming the tenant: %w", err)
		}
		renaming := Change{
			Kind:   "tenant",
			Name:   to,
			Verb:   Updated,
			Before: Entry{}.with("name", from),
			After:  Entry{}.with("name", to),
		}
		if err := audit.Append(tx, renaming.event(author)); err != nil {
			return fmt.Errorf("recording the new name: %w", err)
		}
		// An argument can be bound to the tenant's name, so a new name can end requests and grants.
		renamed, err := s.cache.In(ctx, tx, tenantID)
		if err != nil {
			return err
		}
		return approval.Reconcile(ctx, s.db, tx, tenant, renamed)
	}
	return s.changeTenant(ctx, actor, tenantID, change)
}

// DeleteTenant removes all that a tenant has except its log, which stays under its name. The operator types that name
// to confirm.
func (s *Service) DeleteTenant(ctx context.Context, actor access.Actor, tenantID, name string) error {
	change := func(tx *store.Tx, tenant *snapshot.Snapshot, author audit.Event) error {
		if slices.ContainsFunc(tenant.Users, isOperator) {
			return fault.New(fault.Invalid, "An operator belongs to this tenant, so it cannot be deleted.")
		}
		if name != tenant.Name {
			return fault.New(fault.Invalid, "Type %s to confirm.", tenant.Name).On("tenant")
		}
		if _, err := tx.AdvanceConfigVersion(ctx, tenantID); err != nil {
			return fmt.Errorf("advancing the configuration's version: %w", err)
		}
		if err := tx.MarkTenantDeleted(ctx, tenantID, tx.Now.UnixMilli()); err != nil {
			return fmt.Errorf("marking the tenant as deleted: %w", err)
		}
		empty := &config.Tenant{ID: tenantID, Name: name, Settings: tenant.Settings}
		if err := s.commit(ctx, tx, author, empty); err != nil {
			return err
		}
		if err := tx.EraseTenantPayloads(ctx, tenantID); err != nil {
			return fmt.Errorf("erasing the tenant's payloads: %w", err)
		}
		if err := capture.EraseTenant(ctx, tx, tenantID); err != nil {
			return err
		}
		deletion := Change{Kind: "tenant", Name: name, Verb: Deleted, Before: Entry{}.with("name", name)}
		return audit.Append(tx, deletion.event(author))
	}
	return s.changeTenant(ctx, actor, tenantID, change)
}

// changeTenant runs an operator's change to any tenant but the default one. Events that are made from author go to
// that tenant's log, and not to that of the operator's own tenant.
func (s *Service) changeTenant(
	ctx context.Context,
	actor access.Actor,
	tenantID string,
	change func(tx *store.Tx, tenant *snapshot.Snapshot, author audit.Event) error,
) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		if err := s.needOperator(ctx, tx, actor); err != nil {
			return err
		}
		tenant, err := s.cache.In(ctx, tx, tenantID)
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && tenant.Deleted:
			return fault.New(fault.NotFound, "There is no such tenant. It may have been deleted.")
		case err != nil:
			return err
		case tenant.Name == config.DefaultTenant:
			return fault.New(fault.Invalid, "The default tenant cannot be renamed or deleted: "+
				"it is the one that files and commands mean when they name none.")
		}
		author := audit.ByActor("", actor)
		author.TenantID = tenantID
		return change(tx, tenant, author)
	})
}

// needOperator fails unless the actor has stepped up lately, and is still an operator as the transaction sees it.
func (s *Service) needOperator(ctx context.Context, tx *store.Tx, actor access.Actor) error {
	if !actor.IsCommand() {
		home, err := s.cache.In(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		actor.User = home.User(actor.User.ID)
	}
	if !actor.IsOperator() {
		return fault.New(fault.Forbidden, "Only an operator can create, rename or delete a tenant.")
	}
	return actor.NeedFresh(access.Administer, tx.Now)
}

// checkNameIsFree fails if a tenant has this name, even a deleted one.
func checkNameIsFree(ctx context.Context, tx *store.Tx, name string) error {
	tenants, err := tx.ListTenants(ctx)
	if err != nil {
		return fmt.Errorf("listing tenants: %w", err)
	}
	i := slices.IndexFunc(tenants, func(t store.Tenant) bool { return t.Name == name })
	switch {
	case i < 0:
		return nil
	case tenants[i].DeletedAt != 0:
		return errDeletedTenant(name)
	default:
		return fault.New(fault.Invalid, "there is a tenant named %s already", name).On("tenant")
	}
}

func errDeletedTenant(name string) error {
	return fault.New(fault.Invalid, "the tenant %s was deleted, and its log keeps the name: choose another", name).
		On("tenant")
}

func isOperator(user *config.User) bool { return access.Can(user, access.Operate) }
