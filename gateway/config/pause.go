package config

import (
	"cmp"
	"time"
)

// A Pause is an admin's order that nothing new be sent to one server, or to any server of the tenant.
// It is no setting: files and forms neither show nor change it.
type Pause struct {
	Meta
	// Server is the server's name, or "" for the whole tenant. With a name, and not an id, the pause also holds for a
	// server that is removed and added again.
	Server string `json:"server,omitempty"`
	// Reason is one line of text, which agents and people are shown.
	Reason string `json:"reason"`
	// By is the name of whoever gave the reason, as it was then.
	By    string    `json:"by"`
	Since time.Time `json:"since"`
}

// Key implements Item. No server can be named "*".
func (p *Pause) Key() string { return cmp.Or(p.Server, "*") }

// Subject names what is paused, for the middle of a sentence.
func (p *Pause) Subject() string {
	if p.Server == "" {
		return "all servers"
	}
	return "the server " + p.Server
}

// OwnPause returns the pause of exactly this server, or of the tenant if server is "". It is nil if there is none.
func (t *Tenant) OwnPause(server string) *Pause {
	for _, p := range t.Pauses {
		if p.Server == server {
			return p
		}
	}
	return nil
}

// PauseFor returns the pause that stops calls to a server, or nil. If both the tenant and the server are paused, it
// is the tenant's.
func (t *Tenant) PauseFor(server string) *Pause {
	return cmp.Or(t.OwnPause(""), t.OwnPause(server))
}
