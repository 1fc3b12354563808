package identity

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// SeparateAdmins ends the unused links of a tenant's admins, since one of them may hold another's.
// It returns how many admins can sign in without one.
func SeparateAdmins(ctx context.Context, tx *store.Tx, tenant *config.Tenant) (enrolled int, err error) {
	for _, user := range tenant.Users {
		if !access.Can(user, access.Administer) {
			continue
		}
		factors, err := factorsOf(ctx, tx.Queries, access.Actor{TenantID: tenant.ID, User: user})
		if err := errors.Join(err, tx.DeleteInvitation(ctx, tenant.ID, user.ID)); err != nil {
			return 0, err
		}
		if factors.enrolled() {
			enrolled++
		}
	}
	return enrolled, nil
}
