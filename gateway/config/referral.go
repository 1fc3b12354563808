package config

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// This file describes a change that is stored until a second admin agrees to it.

// A Referral is a change that is not made until a second admin agrees to it.
type Referral struct {
	Meta
	AuthorID  string    `json:"authorId"`
	CreatedAt time.Time `json:"createdAt"`
	// TokenID is the API token that asked for it in the author's name, if one did. Fingerprint then identifies the
	// change, so that asking for it again makes no second referral.
	TokenID     string `json:"tokenId,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Reasons say what it loosens, for people to read.
	Reasons []string `json:"reasons"`
	// Loosenings say the same in values. An agreement covers these and no more.
	// They are missing in a referral that the first release stored.
	Loosenings []Loosening `json:"loosenings,omitempty"`
	// Shown is the change as the second admin and the log see it, without secrets.
	Shown   []Shown `json:"shown"`
	Patches []Patch `json:"patches"`
	// Origins are those that the change sets, by the id of the item.
	Origins map[string]Origin `json:"origins,omitempty"`
	Extras
}

// A Loosening is some things that a change loosens in the same ways.
type Loosening struct {
	// Subjects name the things, such as "refund on payments".
	Subjects []string `json:"subjects"`
	// Values has a fingerprint for each way, such as one more person who can approve.
	Values []string `json:"values"`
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

// AnyAdminMayAgree reports whether a referral only lacks an admin's step-up, which even its author may give.
// That is so for one from an API token, unless the second-admin rule is on.
func (t *Tenant) AnyAdminMayAgree(r *Referral) bool {
	return r.TokenID != "" && !t.Settings.SecondAdmin
}

// DropReferralsOfRevokedTokens removes what API tokens that are gone have asked for, since they may have leaked.
func (t *Tenant) DropReferralsOfRevokedTokens() {
	t.Referrals = slices.DeleteFunc(t.Referrals, func(r *Referral) bool {
		return r.TokenID != "" && ByID(t.APITokens, r.TokenID) == nil
	})
}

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

// A Patch creates, edits or deletes one item. Its version is the one that the item had before, or 0 for a new item.
type Patch struct {
	Kind string `json:"kind"`
	Meta
	// Base is the item's stored form before the change. It shows which fields the change leaves alone.
	Base jsontext.Value `json:"base,omitzero"`
	// Item is its stored form after the change, or nil to delete it.
	Item jsontext.Value `json:"item,omitzero"`
}
