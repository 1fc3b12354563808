package identity

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/store"
)

// This file reads what a person's Account page shows: their factors and their browsers.

// Factors says which kinds of proof a person can give.
type Factors struct{ Passkey, TOTP, Password bool }

// enrolled reports whether the person has a factor to step up with. A password alone is not one.
func (f Factors) enrolled() bool { return f.Passkey || f.TOTP }

// Factors returns the actor's own factors.
func (s *Service) Factors(ctx context.Context, actor access.Actor) (Factors, error) {
	return factorsOf(ctx, s.db.Read, actor)
}

// factorsOf reads which factors a person has.
func factorsOf(ctx context.Context, db *store.Queries, who access.Actor) (Factors, error) {
	factors, err := factorsOfEach(ctx, db, who.TenantID, who.User.ID)
	return factors[who.User.ID], err
}

// factorsOfEach reads which factors some people have, by their ids.
func factorsOfEach(
	ctx context.Context, db *store.Queries, tenantID string, userIDs ...string,
) (map[string]Factors, error) {
	rows, err := db.ListFactors(ctx, tenantID, store.IDs(userIDs))
	if err != nil {
		return nil, fmt.Errorf("reading people's factors: %w", err)
	}
	factors := make(map[string]Factors, len(rows))
	for _, row := range rows {
		factors[row.UserID] = Factors{Passkey: row.Passkey, TOTP: row.App, Password: row.Password}
	}
	return factors, nil
}

// An Account is a person's own factors and browsers.
type Account struct {
	Factors  Factors
	Passkeys []Passkey
	// AppAddedAt is when the authenticator app was enrolled.
	AppAddedAt time.Time
	// RecoveryCodes counts those that are unused.
	RecoveryCodes int64
	Browsers      []Browser
	// Fresh means that the session may change factors without another step-up.
	Fresh bool
}

// A Passkey is one that a person has enrolled.
type Passkey struct {
	ID, Name string
	// Synced means that a password manager kept a copy of it when it was last used.
	Synced            bool
	CreatedAt, UsedAt time.Time
}

// A Browser is one that a person is signed in to.
type Browser struct {
	ID, Name          string
	Current           bool
	CreatedAt, SeenAt time.Time
}

// Account returns the session's own account.
func (s *Service) Account(ctx context.Context, session Session) (Account, error) {
	who := session.Actor
	factors, err := s.Factors(ctx, who)
	if err != nil {
		return Account{}, err
	}
	user, err := s.passkeyUser(ctx, who)
	if err != nil {
		return Account{}, err
	}
	app, err := s.authenticatorApp(ctx, who)
	if err != nil {
		return Account{}, err
	}
	browsers, err := s.db.Read.ListBrowsers(ctx, who.TenantID, who.User.ID)
	if err != nil {
		return Account{}, fmt.Errorf("listing sessions: %w", err)
	}
	codes, err := s.db.Read.CountRecoveryCodes(ctx, who.TenantID, who.User.ID)
	if err != nil {
		return Account{}, fmt.Errorf("counting recovery codes: %w", err)
	}
	account := Account{
		Factors:       factors,
		AppAddedAt:    store.Time(app.CreatedAt),
		RecoveryCodes: codes,
		Fresh:         s.needFresh(session) == nil,
	}
	for i, row := range user.rows {
		account.Passkeys = append(account.Passkeys, Passkey{
			ID:        row.ID,
			Name:      row.Name,
			Synced:    user.credentials[i].Flags.BackupState,
			CreatedAt: store.Time(row.CreatedAt),
			UsedAt:    store.Time(row.UsedAt),
		})
	}
	for _, row := range browsers {
		if sessionIsLive(row, s.db.Now()) {
			account.Browsers = append(account.Browsers, Browser{
				ID:        row.ID,
				Name:      row.Name,
				Current:   row.ID == session.browserID,
				CreatedAt: store.Time(row.CreatedAt),
				SeenAt:    store.Time(row.SeenAt),
			})
		}
	}
	return account, nil
}
