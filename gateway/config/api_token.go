package config

import (
	"crypto/rand"
	"strings"
	"time"
)

// This file describes the tokens with which scripts use the API.

// An APIToken lets a script act for one admin, within its scopes and until it expires.
// Only the hash of its bearer value is kept.
type APIToken struct {
	Meta
	Name string `json:"name"`
	// UserID is the admin for whom it acts.
	UserID string     `json:"userId"`
	Scopes []APIScope `json:"scopes"`
	Hash   string     `json:"hash"`
	// Hint is the last characters of the bearer value.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// Key implements Item.
func (t *APIToken) Key() string { return t.Name }

// Expired reports whether the token's time is over.
func (t *APIToken) Expired(now time.Time) bool { return !now.Before(t.ExpiresAt) }

// An APIScope is a part of the API that a token may use. No scope includes another.
type APIScope string

// The scopes of API tokens.
const (
	ReadScope      APIScope = "read"
	StopScope      APIScope = "stop"
	ConfigureScope APIScope = "configure"
)

// APIScopes lists the scopes of API tokens.
var APIScopes = []APIScope{ReadScope, StopScope, ConfigureScope}

// APITokenPrefix starts the bearer value of every API token, and of no other credential.
const APITokenPrefix = "csk_"

// How long an API token lasts unless its maker says otherwise, and at the most.
const (
	DefaultAPITokenLife = Duration(90 * day)
	MaxAPITokenLife     = Duration(366 * day)
)

// NewAPIBearer returns a bearer value for an API token.
func NewAPIBearer() string { return APITokenPrefix + strings.ToLower(rand.Text()+rand.Text()) }
