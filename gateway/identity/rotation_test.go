package identity_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

func TestFactorsOutlastRotationsOfTheKeyAndSessionsDoNot(t *testing.T) {
	f := newFixture(t)
	rotate := func() {
		f.DB = storetest.RotatedCopy(t, f.DB, f.Clock)
		f.Cache = snapshot.NewCache(f.DB)
		f.restart(publicURL)
	}
	app, passkey := f.withApp("app@example.com"), f.withPasskey("passkey@example.com")
	firstCodes := assert.Must(f.ids.NewRecoveryCodes(t.Context(), f.session(passkey)))
	link := f.invite(f.AddUser("new@example.com", config.Manager).Email)
	halfway := assert.Must(f.ids.ChoosePassword(t.Context(), f.open(link), identity.Applicant{}, password))

	rotate()
	f.refused(errOf(f.ids.Authenticate(t.Context(), app.token)), fault.Unauthenticated, "Sign in")
	app.token = assert.Must(f.signIn(app.Email, password, f.code(app.secret, 0)))
	assert.Must(f.signInWith(passkey.device))
	assert.Must(f.ids.EnrolApp(t.Context(), f.open(link), f.code(halfway.Secret, 0), firefox))
	laterCodes := assert.Must(f.ids.NewRecoveryCodes(t.Context(), f.session(app)))

	rotate()
	assert.Must(f.ids.UseRecoveryCode(t.Context(), passkey.Email, firstCodes[0], nil))
	assert.Must(f.ids.UseRecoveryCode(t.Context(), app.Email, laterCodes[0], nil))
}
