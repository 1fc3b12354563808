package admin

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file starts and ends pauses. It does not go through Apply: a pause must work even if the rest of the
// configuration would not pass validation, and neither its start nor its end waits for a second admin.

// MaxPauseReason is the most characters that the reason for a pause may have.
const MaxPauseReason = 300

// A PauseResult is what Pause or Unpause did.
type PauseResult struct {
	// Server is the server's name as it is configured, or "" for the whole tenant.
	Server string
	// Before is the pause that it had until now, or nil.
	Before *config.Pause
	// Pauses are all that hold in the tenant now, the tenant's own first.
	Pauses []*config.Pause
}

// Pauses returns the pauses that hold in the actor's tenant, the tenant's own first. The actor must be an admin.
func (s *Service) Pauses(ctx context.Context, actor access.Actor) ([]*config.Pause, error) {
	tenant, err := s.cache.ForAdmin(ctx, actor)
	if err != nil {
		return nil, err
	}
	return tenant.Pauses, nil
}

// Pause stops new calls to a server, or to all servers if server is "". It needs no step-up. Once it has returned, no
// replica starts such a call. Pausing what is paused already replaces the reason, and keeps the time.
func (s *Service) Pause(ctx context.Context, actor access.Actor, server, reason string) (PauseResult, error) {
	return s.changePause(ctx, actor, server, func(d *Draft, server string) error {
		reason, err := cleanPauseReason(reason)
		if err != nil {
			return err
		}
		pause := d.OwnPause(server)
		if pause == nil {
			pause = &config.Pause{Server: server, Since: d.now}
			d.Pauses = append(d.Pauses, pause)
		}
		if pause.Reason != reason {
			pause.Reason = reason
			pause.By = d.Actor.User.DisplayName()
		}
		return nil
	})
}

// Unpause ends the pause of a server, or that of the tenant if server is "". It needs a step-up, and leaves other
// pauses as they are. If there is no such pause, it changes nothing.
//
// Seen is the fingerprint of the pause that the actor was shown, or "" if they were shown none. With it, a page that
// has been open for long cannot end a later pause.
func (s *Service) Unpause(ctx context.Context, actor access.Actor, server, seen string) (PauseResult, error) {
	return s.changePause(ctx, actor, server, func(d *Draft, server string) error {
		if err := d.Actor.NeedFresh(access.Administer, d.now); err != nil {
			return err
		}
		pause := d.OwnPause(server)
		if pause != nil && seen != "" && seen != config.Fingerprint(pause) {
			return fault.New(fault.Conflict,
				"%s has paused this again since you looked. Read the new reason before you end the pause.", pause.By)
		}
		d.Pauses = slices.DeleteFunc(d.Pauses, func(p *config.Pause) bool { return p == pause })
		return nil
	})
}

// changePause lets an admin edit the pause of the server whose name was typed. Edit gets the name as it is configured.
func (s *Service) changePause(
	ctx context.Context, actor access.Actor, typed string, edit func(d *Draft, server string) error,
) (PauseResult, error) {
	var result PauseResult
	err := s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		draft, err := s.newDraft(ctx, tx, actor, &Proposal{urgent: true})
		if err != nil {
			return err
		}
		server, err := findPausable(draft.Tenant, typed)
		if err != nil {
			return err
		}
		if err := edit(draft, server); err != nil {
			return err
		}
		saved, err := s.save(ctx, tx, audit.ByActor("", actor), draft.Tenant)
		if err != nil {
			return err
		}
		tx.Signal(store.InboxTopic(draft.ID)) // Open pages show the pause.
		result = PauseResult{Server: server, Before: draft.Stored.OwnPause(server), Pauses: saved.Snapshot.Pauses}
		return nil
	})
	return result, err
}

// findPausable returns the name of a server however its letter case was typed, or "" for "". A server that has been
// removed is found for as long as its pause holds.
func findPausable(tenant *config.Tenant, typed string) (string, error) {
	if typed == "" {
		return "", nil
	}
	if server := Find(tenant.Servers, typed); server != nil {
		return server.Name, nil
	}
	if pause := Find(tenant.Pauses, typed); pause != nil && pause.Server != "" {
		return pause.Server, nil
	}
	suggestion := config.Suggest(typed, config.Names(tenant.Servers))
	return "", fault.New(fault.NotFound, "there is no server named %.100q%s", typed, suggestion).On("server")
}

// cleanPauseReason returns a reason as one line, or says why it cannot be used.
func cleanPauseReason(typed string) (string, error) {
	reason := NormalName(typed)
	length := utf8.RuneCountInString(reason)
	isControl := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	isVisible := func(r rune) bool { return unicode.IsGraphic(r) && !unicode.IsSpace(r) }
	var problem *fault.Error
	switch {
	case !utf8.ValidString(reason) || strings.ContainsFunc(reason, isControl):
		problem = fault.New(fault.Invalid, "the reason has a control character, or is not UTF-8: write plain text")
	case !strings.ContainsFunc(reason, isVisible):
		problem = fault.New(fault.Invalid, "a pause needs a reason, which agents and people are shown")
	case length > MaxPauseReason:
		problem = fault.New(fault.Invalid, "the reason has %d characters, and may have %d", length, MaxPauseReason)
	default:
		return reason, nil
	}
	return "", problem.On("reason")
}
