package handlers

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/web"
)

// This file has the route table, which lists every URL of the console with the permission that it needs, and the
// middleware that enforces it.

// A route is one URL of the console, and what a person needs to reach it.
type route struct {
	method, path string
	need         access.Permission
	handle       echo.HandlerFunc
}

const (
	get  = http.MethodGet
	post = http.MethodPost

	// public marks a route that needs no session. Every other value needs one, the empty value too.
	public access.Permission = "public"
)

func (h *Handlers) routes() []route {
	return []route{
		// Approving. Who may see and decide depends on the request, so the actions check that.
		{get, "/", access.SignedIn, h.showInbox},
		{get, "/events", access.SignedIn, h.streamEvents},
		{get, "/requests/departures", access.SignedIn, h.showDepartures},
		{get, "/requests/:id", access.SignedIn, h.showRequest},
		{get, "/requests/:id/status", access.SignedIn, h.showRequestStatus},
		{get, "/requests/:id/preview", access.Decide, h.showArrivedPreview},
		{post, "/requests/:id/reveal", access.Decide, h.revealRequest},
		{get, "/requests/:id/arguments", access.Decide, h.showArguments},
		{post, "/requests/:id/arguments", access.Decide, h.revealArguments},
		{post, "/requests/:id/challenge", access.Decide, h.approvalChallenge},
		{post, "/requests/:id/approve", access.Decide, h.approve},
		{post, "/requests/:id/deny", access.Decide, h.deny},
		{get, "/requests/batch", access.Decide, h.showBatch},
		{post, "/requests/batch/challenge", access.Decide, h.batchChallenge},
		{post, "/requests/batch/approve", access.Decide, h.approveBatch},
		{post, "/requests/batch/deny", access.Decide, h.denyBatch},
		{get, "/grants", access.SignedIn, h.showGrants},
		{post, "/grants/:id/revoke", access.Decide, h.revokeGrant},

		// Evidence.
		{get, "/audit", access.ReadAudit, h.showLog},
		{get, "/audit/:seq", access.ReadAudit, h.showRecord},
		{get, "/audit.csv", access.ReadAudit, h.exportLog},
		{get, "/audit.jsonl", access.ReadAudit, h.exportLog},
		{get, "/audit/checkpoint.txt", access.ReadAudit, h.downloadCheckpoint},
		{get, "/public-key.txt", access.SignedIn, h.downloadPublicKey},
		{get, "/ledger", access.ReadAudit, h.showLog},
		{get, "/ledger/:seq", access.ReadAudit, h.showRecord},
		{get, "/ledger.csv", access.ReadAudit, h.exportLog},
		{get, "/ledger.jsonl", access.ReadAudit, h.exportLog},
		{get, "/receipts/:seq/receipt.json", access.SignedIn, h.downloadReceipt}, // an approver may have their own

		// Transcripts. Who may see one and read its values depends on the agent, so the reads check that.
		{get, "/transcripts/:agent", access.SignedIn, h.showTranscript},
		{get, "/transcripts/:agent/calls/:call", access.SignedIn, h.showCall},
		{post, "/transcripts/:agent/calls/:call/reveal", access.OwnAgents, h.revealCall},
		{get, "/transcripts/:agent/calls/:call/raw", access.OwnAgents, h.showRawValue},
		{post, "/transcripts/:agent/calls/:call/raw", access.OwnAgents, h.revealRawValue},

		// Insights.
		{get, "/insights", access.ReadAudit, h.showInsights},
		{get, "/insights/review", access.ReadAudit, h.showGateReview},
		{get, "/insights/observed", access.ReadAudit, h.showObserved},
		{get, "/insights/anomalies", access.Administer, h.showAnomalies},

		// Servers. No server's name starts with _, so _new and _paste cannot hide one.
		{get, "/servers", access.Administer, h.showServers},
		{get, "/servers/_new", access.Administer, h.showNewServer},
		{post, "/servers/_new", access.Administer, h.addServer},
		{post, "/servers/_new/try", access.Administer, h.tryServer},
		{get, "/servers/_test", access.Administer, h.showServerTest},
		{get, "/servers/_paste", access.Administer, h.showPaste},
		{post, "/servers/_paste", access.Administer, h.pasteServers},
		{get, "/servers/:name", access.Administer, h.showServer},
		{get, "/servers/:name/edit", access.Administer, h.editServer},
		{post, "/servers/:name/edit", access.Administer, h.editServer},
		{get, "/servers/:name/remove", access.Administer, h.removeServer},
		{post, "/servers/:name/remove", access.Administer, h.removeServer},
		{get, "/servers/:name/tool", access.Administer, h.classifyTool},
		{post, "/servers/:name/tool", access.Administer, h.classifyTool},
		{get, "/servers/:name/changes", access.Administer, h.reviewChanges},
		{post, "/servers/:name/changes", access.Administer, h.reviewChanges},
		{get, "/servers/:name/enforce", access.Administer, h.enforceServer},
		{post, "/servers/:name/enforce", access.Administer, h.enforceServer},
		{get, "/servers/:name/pin", access.Administer, h.pinSchema},
		{post, "/servers/:name/pin", access.Administer, h.pinSchema},
		{get, "/servers/:name/tools", access.Administer, h.admitTools},
		{post, "/servers/:name/tools", access.Administer, h.admitTools},

		// Pauses.
		{get, "/pause", access.Administer, h.withTenant(h.pause)},
		{post, "/pause", access.Administer, h.withTenant(h.pause)},
		{get, "/unpause", access.Administer, h.withTenant(h.unpause)},
		{post, "/unpause", access.Administer, h.withTenant(h.unpause)},
		{get, "/events/pauses", access.SignedIn, h.showPauseNotice},

		// Connections. Who may make one depends on the server, so the actions check that.
		{get, "/connections", access.SignedIn, h.showConnections},
		{get, connection.CallbackPath, access.SignedIn, h.finishConnecting},
		{get, connection.CallbackPath + "/*", access.SignedIn, h.finishConnecting},
		{get, "/connections/:name", access.SignedIn, h.connect},
		{post, "/connections/:name", access.SignedIn, h.connect},
		{post, "/connections/:name/end", access.SignedIn, h.endConnection},
		{get, connection.DocumentPath, public, h.showClientDocument},

		// Agents. Admins manage all of them and other people only their own, so the actions check that.
		{get, "/agents", access.OwnAgents, h.showAgents},
		{get, "/agents/_new", access.OwnAgents, h.addAgent},
		{post, "/agents/_new", access.OwnAgents, h.addAgent},
		{get, "/agents/:id", access.OwnAgents, h.showAgent},
		{post, "/agents/:id/disable", access.OwnAgents, h.disableAgent},
		{get, "/agents/:id/edit", access.OwnAgents, h.withAgent(h.editAgent)},
		{post, "/agents/:id/edit", access.OwnAgents, h.withAgent(h.editAgent)},
		{get, "/agents/:id/enable", access.OwnAgents, h.withAgent(h.enableAgent)},
		{post, "/agents/:id/enable", access.OwnAgents, h.withAgent(h.enableAgent)},
		{get, "/agents/:id/remove", access.OwnAgents, h.withAgent(h.removeAgent)},
		{post, "/agents/:id/remove", access.OwnAgents, h.withAgent(h.removeAgent)},
		{get, "/agents/:id/token", access.OwnAgents, h.withAgent(h.createToken)},
		{post, "/agents/:id/token", access.OwnAgents, h.withAgent(h.createToken)},
		{get, "/agents/:id/tokens/:token/revoke", access.OwnAgents, h.withAgent(h.revokeToken)},
		{post, "/agents/:id/tokens/:token/revoke", access.OwnAgents, h.withAgent(h.revokeToken)},

		// OAuth clients. People revoke an authorization as they do any token.
		{get, "/oauth/authorize", access.SignedIn, h.authorizeClient},
		{post, "/oauth/authorize", access.SignedIn, h.authorizeClient},
		{get, "/clients", access.OwnAgents, h.showClients},
		{get, "/clients/_new", access.Administer, h.addClient},
		{post, "/clients/_new", access.Administer, h.addClient},
		{get, "/clients/:id", access.Administer, h.withTenant(h.editClient)},
		{post, "/clients/:id", access.Administer, h.withTenant(h.editClient)},
		{get, "/clients/:id/remove", access.Administer, h.withTenant(h.removeClient)},
		{post, "/clients/:id/remove", access.Administer, h.withTenant(h.removeClient)},

		// People and groups.
		{get, "/people", access.Administer, h.withTenant(h.showPeople)},
		{get, "/people/_new", access.Administer, h.withTenant(h.addPerson)},
		{post, "/people/_new", access.Administer, h.withTenant(h.addPerson)},
		{get, "/people/:id", access.Administer, h.withPerson(h.editPerson)},
		{post, "/people/:id", access.Administer, h.withPerson(h.editPerson)},
		{get, "/people/:id/link", access.Administer, h.withPerson(h.makeLink)},
		{post, "/people/:id/link", access.Administer, h.withPerson(h.makeLink)},
		{get, "/people/:id/unlink", access.Administer, h.withPerson(h.unlinkPerson)},
		{post, "/people/:id/unlink", access.Administer, h.withPerson(h.unlinkPerson)},
		{get, "/people/:id/remove", access.Administer, h.withPerson(h.removePerson)},
		{post, "/people/:id/remove", access.Administer, h.withPerson(h.removePerson)},
		{get, "/people/groups", access.Administer, h.withTenant(h.showGroups)},
		{get, "/people/groups/_new", access.Administer, h.withTenant(h.addGroup)},
		{post, "/people/groups/_new", access.Administer, h.withTenant(h.addGroup)},
		{get, "/people/groups/edit", access.Administer, h.withTenant(h.editGroup)},
		{post, "/people/groups/edit", access.Administer, h.withTenant(h.editGroup)},
		{get, "/people/groups/remove", access.Administer, h.withTenant(h.removeGroup)},
		{post, "/people/groups/remove", access.Administer, h.withTenant(h.removeGroup)},

		// Tenants.
		{get, "/tenants", access.Operate, h.showTenants},
		{get, "/tenants/_new", access.Operate, h.addTenant},
		{post, "/tenants/_new", access.Operate, h.addTenant},
		{get, "/tenants/:id", access.Operate, h.withAnyTenant(h.renameTenant)},
		{post, "/tenants/:id", access.Operate, h.withAnyTenant(h.renameTenant)},
		{get, "/tenants/:id/link", access.Operate, h.withAnyTenant(h.inviteTenantAdmin)},
		{post, "/tenants/:id/link", access.Operate, h.withAnyTenant(h.inviteTenantAdmin)},
		{get, "/tenants/:id/delete", access.Operate, h.withAnyTenant(h.deleteTenant)},
		{post, "/tenants/:id/delete", access.Operate, h.withAnyTenant(h.deleteTenant)},

		// Settings.
		{get, "/settings", access.Administer, h.editSettings},
		{post, "/settings", access.Administer, h.editSettings},
		{get, "/settings/api-tokens", access.Administer, h.showAPITokens},
		{get, "/settings/api-tokens/_new", access.Administer, h.addAPIToken},
		{post, "/settings/api-tokens/_new", access.Administer, h.addAPIToken},
		{get, "/settings/api-tokens/:id/revoke", access.Administer, h.revokeAPIToken},
		{post, "/settings/api-tokens/:id/revoke", access.Administer, h.revokeAPIToken},
		{get, "/settings/sign-on", access.Administer, h.withTenant(h.editSignOn)},
		{post, "/settings/sign-on", access.Administer, h.withTenant(h.editSignOn)},
		{get, "/settings/sign-on/remove", access.Administer, h.withTenant(h.removeSignOn)},
		{post, "/settings/sign-on/remove", access.Administer, h.withTenant(h.removeSignOn)},

		// Guardrails.
		{get, "/guardrails", access.Administer, h.withTenant(h.showGuardrails)},
		{get, "/guardrails/_new", access.Administer, h.withTenant(h.editGuardrail)},
		{post, "/guardrails/_new", access.Administer, h.withTenant(h.editGuardrail)},
		{get, "/guardrails/:id", access.Administer, h.withTenant(h.editGuardrail)},
		{post, "/guardrails/:id", access.Administer, h.withTenant(h.editGuardrail)},
		{get, "/guardrails/:id/remove", access.Administer, h.removeGuardrail},
		{post, "/guardrails/:id/remove", access.Administer, h.removeGuardrail},

		// Channels.
		{get, "/channels", access.Administer, h.showChannels},
		{get, "/channels/_new", access.Administer, h.addChannel},
		{post, "/channels/_new", access.Administer, h.addChannel},
		{get, "/channels/:id", access.Administer, h.editChannel},
		{post, "/channels/:id", access.Administer, h.editChannel},
		{post, "/channels/:id/test", access.Administer, h.testChannel},
		{get, "/channels/:id/remove", access.Administer, h.removeChannel},
		{post, "/channels/:id/remove", access.Administer, h.removeChannel},

		// Changes that await a second admin.
		{get, "/referrals", access.Administer, h.showReferrals},
		{get, "/referrals/:id", access.Administer, h.agreeToReferral},
		{post, "/referrals/:id", access.Administer, h.agreeToReferral},
		{get, "/referrals/:id/discard", access.Administer, h.discardReferral},
		{post, "/referrals/:id/discard", access.Administer, h.discardReferral},

		// Policies.
		{get, "/policies", access.Administer, h.withTenant(h.showPolicies)},
		{get, "/policies/_try", access.Administer, h.withTenant(h.tryCall)},
		{post, "/policies/_try", access.Administer, h.withTenant(h.tryCall)},
		{get, "/policies/_new", access.Administer, h.withTenant(h.editPolicy)},
		{post, "/policies/_new", access.Administer, h.withTenant(h.editPolicy)},
		{get, "/policies/:id", access.Administer, h.withTenant(h.editPolicy)},
		{post, "/policies/:id", access.Administer, h.withTenant(h.editPolicy)},
		{get, "/policies/:id/enforce", access.Administer, h.withTenant(h.enforcePolicy)},
		{post, "/policies/:id/enforce", access.Administer, h.withTenant(h.enforcePolicy)},
		{get, "/policies/:id/remove", access.Administer, h.withTenant(h.removePolicy)},
		{post, "/policies/:id/remove", access.Administer, h.withTenant(h.removePolicy)},

		// Signing in. A link's token is its own credential.
		{get, "/login", public, h.showSignIn},
		{post, "/login", public, h.signIn},
		{post, "/login/challenge", public, h.signInChallenge},
		{post, "/login/link", public, h.confirmLink},
		{post, "/login/link/challenge", public, h.linkChallenge},
		{get, "/sign-on", public, h.startSignOn},
		{get, "/sign-on/:tenant", public, h.startSignOn},
		{get, "/signed-on", public, h.finishSignOn},
		{get, "/signed-on/:tenant", public, h.finishSignOn},
		{post, "/logout", public, h.signOut},
		{get, "/recover", public, h.showRecover},
		{post, "/recover", public, h.useRecoveryCode},
		{get, "/setup/:token", public, h.showInvitation},
		{post, "/setup/:token", public, h.enrol},
		{post, "/setup/:token/challenge", public, h.enrolmentChallenge},
		{get, "/invite/:token", public, h.showInvitation},
		{post, "/invite/:token", public, h.enrol},
		{post, "/invite/:token/challenge", public, h.enrolmentChallenge},

		// One's own account.
		{get, "/step-up", access.SignedIn, h.showStepUp},
		{post, "/step-up", access.SignedIn, h.stepUp},
		{post, "/step-up/challenge", access.SignedIn, h.stepUpChallenge},
		{get, "/account", access.SignedIn, h.showAccount},
		{post, "/account/passkeys", access.SignedIn, h.addPasskey},
		{post, "/account/passkeys/challenge", access.SignedIn, h.addPasskeyChallenge},
		{post, "/account/passkeys/:id/rename", access.SignedIn, h.renamePasskey},
		{post, "/account/passkeys/:id/remove", access.SignedIn, h.removePasskey},
		{get, "/account/app", access.SignedIn, h.showAddApp},
		{post, "/account/app", access.SignedIn, h.addApp},
		{post, "/account/app/remove", access.SignedIn, h.removeApp},
		{post, "/account/recovery-codes", access.SignedIn, h.makeRecoveryCodes},
		{post, "/account/password", access.SignedIn, h.setPassword},
		{post, "/account/browsers/:id/sign-out", access.SignedIn, h.signOutBrowser},
		{post, "/account/browsers/sign-out", access.SignedIn, h.signOutOthers},

		// Notifications, and the installable app. A browser fetches the app's files without cookies.
		{get, "/manifest.webmanifest", public, serveAtRoot("manifest.webmanifest", "application/manifest+json")},
		{get, "/service-worker.js", public, serveAtRoot("service-worker.js", "text/javascript; charset=utf-8")},
		{get, "/account/device", access.SignedIn, h.showCurrentDevice},
		{get, "/account/device/events", access.SignedIn, h.streamTabUpdates},
		{post, "/account/device/cleared", access.SignedIn, h.deviceCleared},
		{post, "/account/devices", access.SignedIn, h.addDevice},
		{post, "/account/devices/:id/test", access.SignedIn, h.testDevice},
		{post, "/account/devices/:id/remove", access.SignedIn, h.removeDevice},
	}
}

// Mount adds the console's routes and its error page to e.
func (h *Handlers) Mount(e *echo.Echo) {
	e.HTTPErrorHandler = h.handleError
	for _, r := range h.routes() {
		if r.need == public {
			e.Add(r.method, r.path, r.handle, web.ReadPublicForm, h.postOnce)
		} else {
			e.Add(r.method, r.path, r.handle, h.needSession, web.ReadForm, h.postOnce, h.needPermission(r.need))
		}
	}
}

// needSession is middleware that refuses anybody who is not signed in. It runs before the form is read.
func (h *Handlers) needSession(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if err := h.authenticate(c); err != nil {
			return err
		}
		throttle.ConfirmCredential(c.Request().Context())
		h.rememberDevice(c)
		return next(c)
	}
}

// needPermission is middleware that refuses a person without the permission, and prepares the page's menu. For a post
// it checks the session again, because that may have ended while the form was arriving.
func (h *Handlers) needPermission(need access.Permission) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if c.Request().Method == post {
				if err := h.authenticate(c); err != nil {
					return err
				}
			}
			if err := actorOf(c).Need(need); err != nil {
				return err
			}
			if err := h.addShell(c); err != nil {
				return err
			}
			return next(c)
		}
	}
}

// authenticate finds the session of the browser's cookie. No other credential
// counts here, so nothing that an agent holds does. A stream calls it again
// before each update, since the session may have ended.
func (h *Handlers) authenticate(c echo.Context) error {
	session, err := h.Identity.Authenticate(c.Request().Context(), h.Cookies.Token(c.Request()))
	c.Set(sessionKey, session)
	return err
}
