package config

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Referral is a change that is not made until a second admin agrees to it.
type Referral struct {
	Meta
	AuthorID  string    `json:"authorId"`
	CreatedAt time.Time `json:"createdAt"`
	// Reasons say what it loosens.
	Reasons []string `json:"reasons"`
	// Shown is the change as the second admin and the log see it, without secrets.
	Shown   []Shown `json:"shown"`
	Patches []Patch `json:"patches"`
	Extras
}

// Extras are the parts of a change that are stored outside the configuration.
type Extras struct {
	Link       *Link       `json:"link,omitzero"`
	Connection *Connection `json:"connection,omitzero"`
}

// A Link lets its holder enrol as a person, or recover their account.
type Link struct {
	UserID string `json:"userId"`
	// Hash is that of its token.
	Hash string `json:"hash"`
}

// A Connection is an account at a server behind OAuth, as its provider has just granted it.
type Connection struct {
	ID          string `json:"id"`
	ServerID    string `json:"serverId"`
	OwnerID     string `json:"ownerId,omitempty"`
	Binding     string `json:"binding"`
	Issuer      string `json:"issuer"`
	Account     string `json:"account"`
	AccountName string `json:"accountName,omitempty"`
	Scopes      string `json:"scopes,omitempty"`
	// Sealed has its tokens.
	Sealed []byte `json:"sealed"`
}

// Key implements Item.
func (r *Referral) Key() string { return r.ID }

// ReferralLasts is how long a second admin has to agree.
const ReferralLasts = 7 * 24 * time.Hour

// ExpiresAt is when the referral can no longer be agreed to.
func (r *Referral) ExpiresAt() time.Time { return r.CreatedAt.Add(ReferralLasts) }

// Shown is what a change does to one item.
type Shown struct {
	// Title is such as "policy large refunds: updated".
	Title string `json:"title"`
	Edits []Edit `json:"edits,omitempty"`
}

// An Edit is one setting that differs. A value is nil at its default, and both are equal if only a secret differs.
type Edit struct {
	Key    string         `json:"key"`
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`
}

// A Patch replaces one item, provided that it still has the version that it had. A new one had version 0.
type Patch struct {
	Kind string `json:"kind"`
	Meta
	// Item is its stored form, or nil to delete it.
	Item jsontext.Value `json:"item,omitzero"`
}
