// Package audit is the log: what an event holds, and how events are appended, searched, exported and verified.
//
// The consent ledger is the approval.approved events of the same chain.
package audit

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/store"
)

// The events of a call and its request. Other packages name their own in the same way.
const (
	ToolStarted  = "mcp.tool.started"
	ToolExecuted = "mcp.tool.executed"
	ToolHeld     = "mcp.tool.held"
	ToolRefused  = "mcp.tool.refused"
	ToolReplayed = "mcp.tool.replayed"

	// The events of a preview, which the gateway calls as the requester for a request's approvers.
	PreviewStarted  = "mcp.preview.started"
	PreviewExecuted = "mcp.preview.executed"
	PreviewRefused  = "mcp.preview.refused"

	Approved  = "approval.approved"
	Denied    = "approval.denied"
	Covered   = "approval.covered"   // approved by a grant
	Escalated = "approval.escalated" // backup approvers may decide from now on
	Expired   = "approval.expired"
	Revoked   = "approval.revoked"
	Withdrawn = "approval.withdrawn"
	// ApproversAdded is for a pending request that more people may decide, after a change of configuration.
	ApproversAdded = "approval.approvers.added"

	GrantCreated = "grant.created"
	GrantRevoked = "grant.revoked"
)

// An Authority is what let a call run.
type Authority string

// The authorities.
const (
	NoneNeeded Authority = "none"
	Once       Authority = "once"
	ByGrant    Authority = "grant"
)

// An Event is one record of the log. It never holds an argument's value or a secret.
// Names are as they were at the time, so they outlive the things that they name.
type Event struct {
	// Seq, PrevHash, Hash and CreatedAt are the chain's fields. The store sets them.
	Seq       int64     `json:"seq,omitzero"`
	PrevHash  string    `json:"prevHash,omitzero"`
	Hash      string    `json:"-"`
	CreatedAt time.Time `json:"createdAt,omitzero"`

	Event    string `json:"event"`
	TenantID string `json:"tenantId"`
	// UserID is who acted: the person, or the user of the agent that called.
	UserID    string `json:"userId,omitzero"`
	UserName  string `json:"userName,omitzero"`
	AgentID   string `json:"agentId,omitzero"`
	AgentName string `json:"agentName,omitzero"`
	ClientID  string `json:"clientId,omitzero"`
	// TokenID is the authorization under which an OAuth client called, or the API token with which a script acted.
	// Any other client's id is its token's. APIToken is the name of that API token.
	TokenID  string `json:"tokenId,omitzero"`
	APIToken string `json:"apiToken,omitzero"`
	// ClientName is what the client called itself.
	ClientName string `json:"clientName,omitzero"`
	// TraceID is from the caller's traceparent. The caller chose it, so no check depends on it.
	TraceID string `json:"traceId,omitzero"`

	Server    string      `json:"server,omitzero"`
	Tool      string      `json:"tool,omitzero"`
	RiskLevel config.Risk `json:"riskLevel,omitzero"`
	// ConfirmationID is the request's id. CallID links the two events of a call that needed no request.
	ConfirmationID string `json:"confirmationId,omitzero"`
	CallID         string `json:"callId,omitzero"`
	InputHash      string `json:"inputHash,omitzero"`
	InputSummary   string `json:"inputSummary,omitzero"`
	// Policy is the strictest that applied.
	Policy        string    `json:"policy,omitzero"`
	PolicyVersion int64     `json:"policyVersion,omitzero"`
	Authority     Authority `json:"authority,omitzero"`
	GrantID       string    `json:"grantId,omitzero"`
	AdminFallback bool      `json:"adminFallback,omitzero"`
	// Guardrails names those that changed or stopped the arguments or the result.
	Guardrails string `json:"guardrails,omitzero"`

	// Observed is what enforcing would have done to a call that passed in observe mode.
	Observed config.Observation `json:"observed,omitzero"`
	// These say which policies would have applied to that call, what they would have asked, and of whom. The first
	// record of a request has them too, if an observed policy would have changed what it needs.
	ObservedPolicies     []string            `json:"observedPolicies,omitzero"`
	ObservedConfirmation config.Confirmation `json:"observedConfirmation,omitzero"`
	ObservedApprovers    []config.Approver   `json:"observedApprovers,omitzero"`

	// Result is one word. A call's is a request's state: pending, running, succeeded, failed, unknown; or refused.
	Result     string `json:"result,omitzero"`
	Reason     string `json:"reason,omitzero"`
	DurationMS int64  `json:"durationMs,omitzero"`
	// WaitedMS is how long a request was pending. Only the event that ends that wait has it.
	WaitedMS *int64 `json:"waitedMs,omitzero"`
	// Count is how many like events this one stands for, if more than one.
	Count int64 `json:"count,omitzero"`

	// Subject is what any other action was done to, such as "policy large refunds".
	Subject string `json:"subject,omitzero"`
	// SubjectID is the id of the person whose account was changed. It outlives the account, as their records do.
	SubjectID string `json:"subjectId,omitzero"`
	// Before and After are a changed thing's settings, without secrets.
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`

	Consent *Consent `json:"consent,omitzero"`
	// Limits narrow the time box of a consent or of a new grant.
	Limits Limits `json:"limits,omitzero"`

	// Notes are set only by a search whose Filter has Annotate.
	Notes Notes `json:"-"`
}

// A Consent is the ledger's part of an approval.approved event.
type Consent struct {
	ID                string          `json:"consentId"`
	RequesterUserID   string          `json:"requesterUserId"`
	RequesterUserName string          `json:"requesterUserName"`
	Method            config.Method   `json:"approvalMethod"`
	Validity          config.Validity `json:"validity"`
	// ExpiresAt ends a time box. RunBy is the latest that the request itself may start, which for Once is the same.
	ExpiresAt time.Time `json:"expiresAt"`
	RunBy     time.Time `json:"runBy"`
	// Statement is the exact text that the person agreed to.
	Statement string     `json:"statement"`
	Passkey   *Assertion `json:"passkey,omitzero"`
}

// An Assertion is a passkey's signature over a statement, with all that it takes to check it.
// The challenge in ClientDataJSON is SHA-256(Nonce || statement).
type Assertion struct {
	// Origin is where the passkey had to be used. Its host is the relying party.
	Origin            string `json:"origin"`
	Nonce             []byte `json:"nonce"`
	CredentialID      []byte `json:"credentialId"`
	PublicKey         []byte `json:"publicKey"` // COSE
	AuthenticatorData []byte `json:"authenticatorData"`
	ClientDataJSON    []byte `json:"clientDataJSON"`
	Signature         []byte `json:"signature"`
}

// Fingerprint is equal for assertions by the same passkey.
func (a *Assertion) Fingerprint() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(a.PublicKey)) }

// ByAgent starts an event for something that an agent did.
func ByAgent(name string, p access.Principal) Event {
	e := Event{
		Event: name, TenantID: p.TenantID, UserID: p.User.ID, UserName: p.User.DisplayName(),
		AgentID: p.Agent.ID, AgentName: p.Agent.Name,
	}
	e.SetClient(p)
	return e
}

// SetClient notes which client called.
func (e *Event) SetClient(p access.Principal) {
	e.ClientID = p.ClientID
	if p.TokenID != p.ClientID {
		e.TokenID = p.TokenID
	}
}

// ByActor starts an event for something that a person or a command did.
func ByActor(name string, a access.Actor) Event {
	e := Event{Event: name, TenantID: a.TenantID, UserID: a.User.ID, UserName: a.User.DisplayName()}
	e.SetAPIToken(a.Token)
	return e
}

// SetAPIToken notes the token with which a script acted. It does nothing for nil.
func (e *Event) SetAPIToken(token *access.APIToken) {
	if token != nil {
		e.TokenID = token.ID
		e.APIToken = token.Name
	}
}

// SetVerdict notes the policy that decided.
func (e *Event) SetVerdict(v policy.Verdict) {
	if len(v.Demands) > 0 {
		e.Policy = v.Demands[0].Policy
		e.PolicyVersion = v.Demands[0].PolicyVersion
		e.AdminFallback = v.AdminFallback()
	}
}

// The most bytes of a server's and a tool's name that a record keeps.
const maxServerName, maxToolName = 128, 256

// Append adds an event to its tenant's log, at the transaction's time and with its commit.
func Append(tx *store.Tx, e Event) error { return Prepare(e)(tx) }

// Prepare is Append in two steps. It encodes the event now, and returns a function that adds it to a transaction.
// This keeps the encoding out of the commit that all calls share.
func Prepare(e Event) func(*store.Tx) error {
	e.CreatedAt = time.Time{}
	// The log is permanent, so text that an outsider chose is limited in its length and its characters.
	e.ClientName = Clip(e.ClientName, 128)
	e.Server = Clip(e.Server, maxServerName)
	e.Tool = Clip(e.Tool, maxToolName)
	e.Subject = Clip(e.Subject, 512)
	e.Reason = Clip(e.Reason, 2048)
	fields, err := json.Marshal(&e, jsontext.AllowInvalidUTF8(true))
	tenantID, terms := e.TenantID, e.terms()
	return func(tx *store.Tx) error {
		if err != nil {
			return fmt.Errorf("encoding an event: %w", err)
		}
		tx.Append(store.Entry{TenantID: tenantID, Fields: fields, Terms: append(terms, hourTerm(tx.Now))})
		return nil
	}
}

// Clip makes text Printable, shortens it to about a number of bytes, and marks the cut.
func Clip(text string, size int) string {
	text = Printable(text)
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// Printable ends lines with \n, and puts U+FFFD for invalid UTF-8 and for control characters
// other than that and tab, which a terminal would obey and a database or spreadsheet may refuse.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case unicode.IsControl(r) && r != '\n' && r != '\t':
			return unicode.ReplacementChar
		default:
			return r
		}
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
