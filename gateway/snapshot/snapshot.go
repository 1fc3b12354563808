// Package snapshot holds each tenant's configuration in memory, unchanging and indexed, and judges calls against it.
package snapshot

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// A Snapshot is one version of one tenant's configuration. Nothing in it may be changed.
type Snapshot struct {
	config.Tenant
	Version int64
	// SignOnVersion goes up with each sign-on, which changes no configuration and so leaves Version alone.
	SignOnVersion int64

	secret      []byte
	users       map[string]*config.User     // by id
	agents      map[string]*config.Agent    // by id
	servers     map[string]*Server          // by name
	principals  map[string]access.Principal // by the id of the token
	tokens      map[string]*config.Token    // by hash
	hashedNames func() map[string]*Tool
	listings    func() *listingIndex
	memos       *sync.Map // see Memo

	providerAccounts map[string]*config.ProviderAccount // by user id
	signedOnAt       map[string]time.Time               // by the id of the provider account
}

// build indexes a configuration. The secret is the key for Hash.
func build(tenant *config.Tenant, version int64, secret []byte) *Snapshot {
	s := &Snapshot{
		Tenant: *tenant, Version: version, secret: secret, memos: &sync.Map{},
		users: map[string]*config.User{}, agents: map[string]*config.Agent{}, servers: map[string]*Server{},
		principals: map[string]access.Principal{}, tokens: map[string]*config.Token{},
	}
	s.hashedNames = sync.OnceValue(s.indexHashedNames)
	s.listings = sync.OnceValue(s.indexListings)
	for _, user := range tenant.Users {
		s.users[user.ID] = user
	}
	s.providerAccounts = map[string]*config.ProviderAccount{}
	for _, account := range tenant.ProviderAccounts {
		s.providerAccounts[account.UserID] = account
	}
	for _, agent := range tenant.Agents {
		s.agents[agent.ID] = agent
	}
	guards, book := guard.NewSet(tenant.Guardrails), policy.NewBook(tenant.Policies)
	for _, server := range tenant.Servers {
		s.servers[server.Name] = newServer(server, tenant.Guardrails, guards, book)
	}
	for _, token := range tenant.Tokens {
		if p, ok := s.Requester(token.AgentID); ok {
			p.TokenID = token.ID
			p.ClientID = token.ClientID()
			p.Expires = token.ExpiresAt
			s.principals[token.ID] = p
			if token.OAuth == nil {
				s.tokens[token.Hash] = token
			}
		}
	}
	return s
}

// User returns the user with this id, or nil.
func (s *Snapshot) User(id string) *config.User { return s.users[id] }

// UserByEmail returns the user with this address, however it was typed, or nil.
func (s *Snapshot) UserByEmail(email string) *config.User {
	return config.Find(s.Users, config.NormalEmail(email))
}

// Agent returns the agent with this id, or nil.
func (s *Snapshot) Agent(id string) *config.Agent { return s.agents[id] }

// Server returns the server with this name, or nil.
func (s *Snapshot) Server(name string) *Server { return s.servers[name] }

// Requester returns the principal of an agent, without a client.
func (s *Snapshot) Requester(agentID string) (access.Principal, bool) {
	agent := s.agents[agentID]
	if agent == nil || s.users[agent.UserID] == nil {
		return access.Principal{}, false
	}
	user := s.users[agent.UserID]
	return access.Principal{
		TenantID:   s.ID,
		TenantName: s.Name,
		User:       user,
		Agent:      agent,
		UserScopes: s.ScopesOf(user),
		Lapse:      s.Lapse(user),
	}, true
}

// ScopesOf returns the scopes given to a user and to their groups.
func (s *Snapshot) ScopesOf(user *config.User) []string {
	scopes := slices.Clone(user.Scopes)
	for _, group := range s.Groups {
		if user.In(group.Name) {
			scopes = append(scopes, group.Scopes...)
		}
	}
	return scopes
}

// Principal returns who holds a token, or false if this version does not have the token.
func (s *Snapshot) Principal(tokenID string) (access.Principal, bool) {
	p, ok := s.principals[tokenID]
	return p, ok
}

// Hash returns "sha256:…" of canonical arguments, keyed with the tenant's secret,
// since short arguments are easily guessed from a bare hash.
func (s *Snapshot) Hash(canonical []byte) string {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(canonical)
	return "sha256:" + hex.EncodeToString(mac.Sum(nil))
}
