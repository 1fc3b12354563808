// Package config is a tenant's configuration as plain values. Their JSON form is the stored format.
package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// DefaultTenant is the name of the tenant that a single-tenant install has.
const DefaultTenant = "default"

// Tenant is all that admins configure. Each list is sorted by name.
type Tenant struct {
	ID   string
	Name string
	// Deleted is set on a tenant of which only the log is left.
	Deleted    bool
	Settings   Settings
	Groups     []*Group
	Users      []*User
	Agents     []*Agent
	Tokens     []*Token
	APITokens  []*APIToken
	Clients    []*Client
	Servers    []*Server
	Policies   []*Policy
	Guardrails []*Guardrail
	Channels   []*Channel
	Referrals  []*Referral
	Pauses     []*Pause

	// SignOn is nil if the tenant has no provider.
	SignOn           *SignOn
	ProviderAccounts []*ProviderAccount
}

// Meta is what every configured thing has. Its fields are set when it is first saved.
type Meta struct {
	ID string `json:"id"`
	// Version counts its changes, from 1.
	Version int64 `json:"version"`
	// Origin is stored beside the item's JSON, so that nothing which compares items sees it.
	Origin Origin `json:"-"`
}

// Stored returns the thing's Meta.
func (m *Meta) Stored() *Meta { return m }

// An Item is one configured thing.
type Item interface {
	Stored() *Meta
	// Key is its name, which is unique among its kind in a tenant.
	Key() string
}

// Settings apply to a whole tenant.
type Settings struct {
	Meta
	// Retention is how long a gated call's arguments are kept, by risk level.
	Retention map[Risk]Duration `json:"retention,omitempty"`
	// SecondAdmin makes a change that loosens a gate, or makes an admin, wait until another admin agrees.
	SecondAdmin bool `json:"secondAdmin,omitzero"`
	// ListedClientsOnly refuses the OAuth clients that have no entry.
	ListedClientsOnly bool `json:"listedClientsOnly,omitzero"`
}

// Key implements Item.
func (*Settings) Key() string { return "settings" }

// DefaultRetention applies to a risk level that Settings.Retention leaves out.
const DefaultRetention = 400 * 24 * time.Hour

// RetentionFor returns how long the arguments of a call of this risk are kept.
func (s *Settings) RetentionFor(risk Risk) time.Duration {
	return cmp.Or(time.Duration(s.Retention[risk]), DefaultRetention)
}

// Fingerprint returns a short hash that differs when any of the values does.
func Fingerprint(values ...any) string {
	hash := sha256.New()
	if err := json.MarshalWrite(hash, values, json.Deterministic(true)); err != nil {
		panic(err) // only plain values are fingerprinted
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Find returns the item with this key, or nil.
func Find[T Item](items []T, key string) (found T) {
	for _, item := range items {
		if item.Key() == key {
			return item
		}
	}
	return found
}

// ByID returns the item with this id, or nil.
func ByID[T Item](items []T, id string) (found T) {
	if i := slices.IndexFunc(items, func(item T) bool { return item.Stored().ID == id }); i >= 0 {
		return items[i]
	}
	return found
}
