package config

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// This file describes who calls and who decides: groups, users, agents, and the tokens of agents.

// Everyone is the group that every user is in.
const Everyone = "everyone"

// A Group gives scopes to its members. A group that users name need not have an entry.
type Group struct {
	Meta
	Name   string   `json:"name"`
	Scopes []string `json:"scopes,omitempty"`
}

// Key implements Item.
func (g *Group) Key() string { return g.Name }

// A User is a person.
type User struct {
	Meta
	// Email is in the form that NormalEmail gives.
	Email    string   `json:"email"`
	Name     string   `json:"name,omitempty"`
	Role     Role     `json:"role"`
	Operator bool     `json:"operator,omitzero"`
	Groups   []string `json:"groups,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
	Disabled bool     `json:"disabled,omitzero"`
	// Since is when the account was created, enrolled by a link from the console, or last recovered.
	Since time.Time `json:"since"`
}

// Key implements Item.
func (u *User) Key() string { return u.Email }

// DisplayName is the person's name, or else their address.
func (u *User) DisplayName() string { return cmp.Or(u.Name, u.Email) }

// In reports whether the user belongs to a group.
func (u *User) In(group string) bool { return group == Everyone || slices.Contains(u.Groups, group) }

// NormalEmail gives an address the one spelling that is stored and compared.
func NormalEmail(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

// An Agent is a program that calls tools for a user.
type Agent struct {
	Meta
	Name   string `json:"name"`
	UserID string `json:"userId"`
	// Role, when set, makes it a service agent: it has this role and its own scopes, and its user only owns it.
	Role Role `json:"role,omitempty"`
	// Scopes narrow what its user may use. With none, it reaches nothing.
	Scopes         []string `json:"scopes,omitempty"`
	Wait           Wait     `json:"wait"`
	PendingAsError bool     `json:"pendingAsError,omitzero"`
	// RateLimit is in calls a second; 0 is no limit.
	RateLimit int  `json:"rateLimit"`
	Disabled  bool `json:"disabled,omitzero"`
	// DisabledByUser means that no admin disabled it, so its user may enable it again.
	DisabledByUser bool `json:"disabledByUser,omitzero"`
}

// Key implements Item.
func (a *Agent) Key() string { return a.Name }

// Wait is how long a held call waits for its decision before it is answered "pending".
type Wait struct {
	First Duration `json:"first"`
	// Repeat is nil if a repeat waits as long as its client is known to.
	Repeat *Duration `json:"repeat,omitzero"`
}

// NewAgent returns an agent with the default waits and rate limit.
func NewAgent(name, userID string) *Agent {
	return &Agent{Name: name, UserID: userID, RateLimit: 500}
}

// A Token is an agent's credential: a bearer value, of which only the hash is kept, or an OAuth authorization.
type Token struct {
	Meta
	AgentID string `json:"agentId"`
	Hash    string `json:"hash"`
	// Hint is the token's last characters, to tell it from the agent's others.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"createdAt"`
	// ExpiresAt is zero if the token works until it is revoked. It moves when the clock is set back.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// OAuth is set in place of Hash and Hint.
	OAuth *Authorization `json:"oauth,omitzero"`
}

// Key implements Item.
func (t *Token) Key() string { return cmp.Or(t.Hash, t.ID) }

// ClientID is what the log calls whoever holds the token.
func (t *Token) ClientID() string {
	if t.OAuth != nil {
		return t.OAuth.ClientID
	}
	return t.ID
}

// SetLifetime makes the token expire so long after it was created. With zero it never expires.
func (t *Token) SetLifetime(lifetime Duration) {
	t.ExpiresAt = time.Time{}
	if lifetime != 0 {
		t.ExpiresAt = t.CreatedAt.Add(time.Duration(lifetime))
	}
}

// Expired reports whether the token's lifetime is over.
func (t *Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// NewToken returns a token, and the bearer value that is shown once.
func NewToken(agentID string, now time.Time) (*Token, string) {
	bearer := "cs_" + strings.ToLower(rand.Text()+rand.Text())
	return &Token{AgentID: agentID, Hash: HashToken(bearer), Hint: bearer[len(bearer)-4:], CreatedAt: now}, bearer
}

// HashToken returns what Token.Hash holds for a bearer value.
func HashToken(bearer string) string {
	sum := sha256.Sum256([]byte(bearer))
	return hex.EncodeToString(sum[:])
}
