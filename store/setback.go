package store

import (
	"context"
	"fmt"
	"time"
)

// This file moves the stored deadlines when the system's clock has been set back. See clock.go.

// A SetBack is a step of the clock from one time to an earlier one.
type SetBack struct {
	From, To time.Time
	// Trusted is the trusted time, but not before To or after From. Anything later was probably read from a wrong clock.
	Trusted time.Time
}

// By returns the size of the step.
func (b SetBack) By() time.Duration { return b.From.Sub(b.To) }

// moveDeadlinesBack lets Now follow a clock that has been set back. The rest of the transaction is at the new time.
func (s *Store) moveDeadlinesBack(ctx context.Context, tx *Tx, adjust func(*Tx, SetBack) error) error {
	step := SetBack{From: tx.Now, To: s.clock.read(), Trusted: s.TrustedNow()}
	if step.By() <= smallSetBack {
		return nil // The clock has been put forward again meanwhile.
	}
	if step.Trusted.Before(step.To) {
		step.Trusted = step.To
	}
	tx.Now = step.To
	// Now goes back only after the commit. A later caller in it would compare the old time with the new deadlines.
	tx.endsCommit = true
	for _, statement := range setBackStatements(step) {
		if _, err := tx.db.ExecContext(ctx, statement.sql, statement.args...); err != nil {
			return fmt.Errorf("%s: %w", statement.sql, err)
		}
	}
	total, err := tx.recordSetBack(ctx, Millis(step.To), step.By().Milliseconds())
	if err != nil {
		return err
	}
	tx.AfterCommit(func() {
		s.clock.mu.Lock()
		defer s.clock.mu.Unlock()
		s.clock.latest = step.To
		s.clock.setBack = time.Duration(total) * time.Millisecond
	})
	return adjust(tx, step)
}

// A statement is SQL with its parameters.
type statement struct {
	sql  string
	args []any
}

// setBackStatements cover every column that is compared with Now to end something or to wait for something.
// A new column of that kind needs a line here, unless it holds a time from SteadyNow.
func setBackStatements(step SetBack) []statement {
	from, to, trusted := Millis(step.From), Millis(step.To), Millis(step.Trusted)
	by := step.By().Milliseconds()
	run := func(sql string, args ...any) statement { return statement{sql, args} }
	// moveLater moves the values of one column that are later than a time.
	moveLater := func(table, column string, than int64) statement {
		return run(fmt.Sprintf(`UPDATE %s SET %[2]s = %[2]s - $1 WHERE %[2]s > $2`, table, column), by, than)
	}
	const totpStep = 30_000 // milliseconds for which an authenticator app shows one code
	return []statement{
		// What has ended stays ended, and the rest keeps the time that it had left.
		run(`UPDATE grants SET expired = TRUE WHERE NOT expired AND expires_at <= $1`, from),
		run(`UPDATE grants SET created_at = created_at - $1, expires_at = expires_at - $1 WHERE NOT expired`, by),
		run(`UPDATE requests SET expires_at = expires_at - $1,
			waiting_until = CASE WHEN waiting_until > 0 THEN waiting_until - $1 ELSE 0 END,
			revision = (SELECT MAX(r.revision) + 1 FROM requests AS r WHERE r.tenant_id = requests.tenant_id)
			WHERE ended_at = 0`, by),
		run(`UPDATE browsers SET created_at = created_at - $1, seen_at = seen_at - $1`, by),
		moveLater("browsers", "stepped_up_at", 0),
		run(`UPDATE sign_ons SET signed_on_at = signed_on_at - $1`, by),
		moveLater("invitations", "expires_at", 0),
		moveLater("connection_attempts", "expires_at", 0),
		// An OAuth authorization is idle only for the time that is trusted, so that a wrong jump disconnects no client.
		run(`UPDATE refresh_generations SET issued_at = issued_at - $1 WHERE issued_at <= $2`, trusted-to, trusted),
		moveLater("refresh_generations", "issued_at", trusted),

		// Nothing waits for a time that is now far away.
		moveLater("wrong_guesses", "last_at", to),
		moveLater("address_guesses", "last_at", to),
		moveLater("connections", "leased_until", to),
		moveLater("channel_states", "leased_until", to),
		moveLater("channel_states", "paused_until", to),
		moveLater("post_quotas", "free_at", to),
		moveLater("incidents", "busy_until", to),
		moveLater("feeds", "alert_at", to),
		moveLater("notices", "due_at", to),
		moveLater("notices", "tried_at", to),

		// These are changed only if a wrong clock wrote them. Otherwise a wrong step back would falsify them.
		moveLater("notices", "created_at", trusted),
		moveLater("incidents", "triggered_at", trusted),
		moveLater("anomalies", "created_at", trusted),
		moveLater("passkeys", "created_at", trusted),
		moveLater("authenticator_apps", "created_at", trusted),
		run(`UPDATE captures SET erase_at = erase_at - created_at + $1, created_at = $1 WHERE created_at > $1`, trusted),
		// A code that was made with the same wrong clock would otherwise block all codes until that time really comes.
		run(`UPDATE authenticator_apps SET spent_step = $1 WHERE spent_step > $2`, to/totpStep+1, trusted/totpStep+1),
		run(`DELETE FROM insight_marks WHERE hour_at > $1`, trusted),
		run(`UPDATE insight_series SET hour_at = $1 WHERE hour_at > $2`, Millis(step.To.Truncate(time.Hour)), trusted),
	}
}
