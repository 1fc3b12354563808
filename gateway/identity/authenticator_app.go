package identity

import (
	"bytes"
	"context"
	"fmt"
	"image/png"

	"github.com/pquerna/otp/totp"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file enrols authenticator apps and spends their codes. totp.go computes the codes.

// An AppSetup is what a person copies into an authenticator app, in three forms.
type AppSetup struct {
	URL    string // otpauth://…
	Secret string
	QRCode []byte // a PNG
}

func newAppSetup(secret totpSecret, email string) (AppSetup, error) {
	key, err := totp.Generate(totp.GenerateOpts{Issuer: productName, AccountName: email, Secret: secret})
	if err != nil {
		return AppSetup{}, err
	}
	image, err := key.Image(400, 400)
	if err != nil {
		return AppSetup{}, err
	}
	var qr bytes.Buffer
	err = png.Encode(&qr, image)
	return AppSetup{URL: key.URL(), Secret: key.Secret(), QRCode: qr.Bytes()}, err
}

// An app is a person's enrolled authenticator app. It has no secret if they have none.
type app struct {
	store.AuthenticatorApp
	secret totpSecret
}

// authenticatorApp reads a person's app and unseals its secret.
func (s *Service) authenticatorApp(ctx context.Context, who access.Actor) (app, error) {
	row, err := optional(s.db.Read.GetAuthenticatorApp(ctx, who.TenantID, who.User.ID))
	if err != nil {
		return app{}, fmt.Errorf("reading an authenticator app: %w", err)
	}
	if row.SealedSecret == nil {
		return app{}, nil
	}
	secret, err := OpenAppSecret(s.db.Keys, who.TenantID, who.User.ID, row.SealedSecret)
	if err != nil {
		return app{}, fmt.Errorf("unsealing the secret of an authenticator app: %w", err)
	}
	return app{AuthenticatorApp: row, secret: secret}, nil
}

// spend uses up the code of a time step, and those of all earlier steps. It fails if that code is spent already, or
// if the app has been removed or replaced since it was read.
func (a app) spend(ctx context.Context, tx *store.Tx, step int64) error {
	spent, err := tx.SpendTOTPStep(ctx, a.TenantID, a.UserID, a.SealedSecret, step)
	if err != nil || spent == 1 {
		return err
	}
	current, err := optional(tx.GetAuthenticatorApp(ctx, a.TenantID, a.UserID))
	if err != nil {
		return err
	}
	if !bytes.Equal(current.SealedSecret, a.SealedSecret) {
		return fault.New(fault.Invalid, "That authenticator app has just been removed from your account.").On("totp")
	}
	return errSpentCode(current.SpentStep, tx.Now)
}

// putApp enrols a secret, if the typed code shows that the person's app has it. That code is spent.
func (s *Service) putApp(ctx context.Context, tx *store.Tx, who access.Actor, secret totpSecret, typed string) error {
	code, err := parseCode(typed)
	if err != nil {
		return err
	}
	step := secret.match(code, tx.Now)
	if step == 0 {
		return errWrongCode
	}
	return tx.PutAuthenticatorApp(ctx, store.PutAuthenticatorAppParams{
		TenantID:     who.TenantID,
		UserID:       who.User.ID,
		SpentStep:    step,
		CreatedAt:    tx.Now.UnixMilli(),
		SealedSecret: s.db.Keys.Seal(secret, who.TenantID, "totp", who.User.ID),
	})
}

// SpendCodes uses up every code that a tenant's apps could have shown until now. It is for a backup that is being
// restored, which does not know which codes have been used since it was made.
func SpendCodes(ctx context.Context, tx *store.Tx, tenant *config.Tenant) error {
	for _, user := range tenant.Users {
		row, err := optional(tx.GetAuthenticatorApp(ctx, tenant.ID, user.ID))
		if err != nil {
			return fmt.Errorf("reading the authenticator app of %s: %w", user.Email, err)
		}
		if row.SealedSecret == nil {
			continue
		}
		if _, err := tx.SpendTOTPStep(ctx, tenant.ID, user.ID, row.SealedSecret, stepAt(tx.Now)+totpDrift); err != nil {
			return fmt.Errorf("spending the codes of %s: %w", user.Email, err)
		}
	}
	return nil
}

// OpenAppSecret decrypts the stored secret of a person's authenticator app.
func OpenAppSecret(keys *store.Keys, tenantID, userID string, sealed []byte) ([]byte, error) {
	return keys.Open(sealed, tenantID, "totp", userID)
}
