package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
)

// This file records refused sign-ins and step-ups. A flood of like refusals is recorded as one count, so that nobody
// can fill the log.

// refusalWarnings limits the lines in the server's log, since anybody can cause a refusal.
var refusalWarnings = rate.Sometimes{First: 20, Interval: 10 * time.Second}

// warnOfRefusal puts a cause that cannot be shown to people into the server's log.
func warnOfRefusal(message string, attributes ...any) {
	refusalWarnings.Do(func() { slog.Warn(message, attributes...) })
}

// failureEvent returns the event of a refused proof. What was typed stays out of it:
// people put passwords in the wrong field.
func failureEvent(name string, who access.Actor, method config.Method, reason string) audit.Event {
	event := audit.Event{Event: name, TenantID: who.TenantID}
	if who.User != nil {
		event = audit.ByActor(name, who)
	}
	event.Result = "refused"
	event.Subject = string(method)
	event.Reason = reason
	return event
}

// recordRefusal returns err, after recording it if it is a refusal. Nil and internal errors are not recorded.
func (s *Service) recordRefusal(
	ctx context.Context,
	name string,
	who access.Actor,
	method config.Method,
	err error,
) error {
	if fault.CodeOf(err) == fault.Internal {
		return err
	}
	return s.refuse(ctx, failureEvent(name, who, method, err.Error()), err)
}

// refuse records or counts a refusal that can be repeated without a wait, and returns the answer for it.
func (s *Service) refuse(ctx context.Context, event audit.Event, answer error) error {
	ownRecord := s.countRefusal(event, s.db.Now())
	if ownRecord {
		if err := s.db.WriteTenant(context.WithoutCancel(ctx), event.TenantID, audit.Prepare(event)); err != nil {
			return fmt.Errorf("recording a refusal: %w", err)
		}
	}
	return answer
}

// A floodKind is what the refusals that one count stands for have in common.
type floodKind struct{ event, tenantID, userID, userName, subject, reason string }

// countRefusal counts a refusal, and reports whether it gets a record of its own. It does not once there is a flood.
func (s *Service) countRefusal(e audit.Event, now time.Time) bool {
	if e.TenantID == "" {
		return false // Before set-up there is no log.
	}
	kind := floodKind{event: e.Event, tenantID: e.TenantID, subject: e.Subject, reason: e.Reason}
	if e.Event == SignInFailed || e.Event == APITokenRefused && e.UserID == "" {
		// Anybody can name any account, so accounts share one count.
		return s.floods.AdmitAnonymous(kind, now)
	}
	kind.userID = e.UserID
	kind.userName = e.UserName
	return s.floods.Admit(kind, now)
}

// Flush records the refusals that have only been counted so far, for a process that is stopping.
func (s *Service) Flush(ctx context.Context) error {
	return s.recordFloods(ctx, s.db.Now().Add(throttle.FloodWindow))
}

// recordFloods writes one event for each flood whose window has ended. A count that cannot be written is kept for the
// next call.
func (s *Service) recordFloods(ctx context.Context, now time.Time) error {
	var errs []error
	for kind, count := range s.floods.Collect(now) {
		err := s.db.WriteTenant(ctx, kind.tenantID, audit.Prepare(audit.Event{
			Event:    kind.event,
			TenantID: kind.tenantID,
			UserID:   kind.userID,
			UserName: kind.userName,
			Subject:  kind.subject,
			Result:   "refused",
			Reason:   kind.reason,
			Count:    count,
		}))
		if err != nil {
			s.floods.Restore(kind, count, now)
			errs = append(errs, fmt.Errorf("recording a flood of refusals: %w", err))
		}
	}
	return errors.Join(errs...)
}
