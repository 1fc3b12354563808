package store

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// This file derives the store's times from the system's clock. That clock can be set back or forward, and a mistake
// looks the same as its correction. So there are three times, each of which is safe for one purpose:
//
//   - Now decides what has expired. It follows the clock forward at once. It follows it back only after every stored
//     deadline has been moved back as far, so what has ended stays ended, and the rest keeps the time that it had left.
//   - SteadyNow never goes back. It is for deadlines that cannot be moved, because they are sealed in a token.
//   - TrustedNow decides what is old enough to delete. It follows a jump forward slowly, so there is time to correct
//     a wrong one.

const (
	// smallSetBack is how far the clock may go back without any deadline being moved. Now stands still for that long.
	smallSetBack = 2 * time.Second
	// saveWithWritesEvery and saveIdleEvery are how often the time is stored, for the next start to compare with.
	saveWithWritesEvery = time.Second
	saveIdleEvery       = 10 * time.Second

	// longestTick is the most time that counts as having passed between two calls of FollowClock.
	// A longer gap is a jump, or the process was not running.
	longestTick = time.Minute
	// catchUpSpeed is how many times faster than the clock the trusted time runs while it is behind.
	catchUpSpeed = 10
	// doubtLasts is how long a process runs with a clock that has jumped far before it trusts that clock fully.
	doubtLasts = 7 * 24 * time.Hour
)

// clock is what a process knows of the time.
type clock struct {
	system func() time.Time

	mu sync.Mutex
	// latest is the latest reading since deadlines were last moved back.
	latest time.Time
	// setBack is how far deadlines have been moved back in all, by any process.
	setBack time.Duration
	// trusted is zero until FollowClock is called. It has differed from the clock for doubtedFor.
	trusted    time.Time
	doubtedFor time.Duration
	// followedAt is when FollowClock was last called, and savedAt when it last stored the trusted time.
	followedAt, savedAt time.Time
}

// read returns the system's time, to the millisecond that the database keeps.
func (c *clock) read() time.Time { return c.system().UTC().Truncate(time.Millisecond) }

// nowLocked returns the latest reading so far. The caller holds c.mu.
func (c *clock) nowLocked() time.Time {
	if reading := c.read(); reading.After(c.latest) {
		c.latest = reading
	}
	return c.latest
}

// Now returns the time. If the clock is set back, it stands still until FollowClock has moved the stored deadlines.
func (s *Store) Now() time.Time {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	return s.clock.nowLocked()
}

// SteadyNow returns a time that never goes back, also across restarts. It is ahead of Now by all that the clock has
// ever been set back, so compare it only with other results of SteadyNow, and never show it.
func (s *Store) SteadyNow() time.Time {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	return s.clock.nowLocked().Add(s.clock.setBack)
}

// FromSteady converts a time that was worked out from SteadyNow to one that can be compared with Now.
func (s *Store) FromSteady(steady time.Time) time.Time {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	return steady.Add(-s.clock.setBack)
}

// TrustedNow returns the time by which data is deleted for its age. It is never later than Now.
// In a process that does not call FollowClock, it is Now.
func (s *Store) TrustedNow() time.Time {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	now := s.clock.nowLocked()
	if s.clock.trusted.IsZero() || s.clock.trusted.After(now) {
		return now
	}
	return s.clock.trusted
}

// ClockLag returns how far the clock is behind the trusted time, as it is after being set back.
// Add it to the time at which new data is to be deleted, or else correcting the clock would delete that data.
func (s *Store) ClockLag() time.Duration {
	s.clock.mu.Lock()
	defer s.clock.mu.Unlock()
	return max(0, s.clock.trusted.Sub(s.clock.nowLocked()))
}

// FollowClock keeps the three times up to date. A serving process calls it before anything else, and then every
// second. If the clock has been set back, it moves the stored deadlines, and calls adjust in the same transaction.
func (s *Store) FollowClock(ctx context.Context, adjust func(*Tx, SetBack) error) error {
	stored, err := s.Read.getClock(ctx)
	if err != nil {
		return fmt.Errorf("reading the stored time: %w", err)
	}
	s.clock.load(stored)
	if s.Now().Sub(s.clock.read()) > smallSetBack {
		err := s.Write(ctx, func(tx *Tx) error { return s.moveDeadlinesBack(ctx, tx, adjust) })
		if err != nil {
			return fmt.Errorf("moving deadlines after the clock was set back: %w", err)
		}
	}
	trusted, doubtedFor, due := s.clock.advanceTrusted()
	if !due || s.LowOnDisk() { // On a full disk, the little space that is left is for people's decisions.
		return nil
	}
	return s.WriteShared(ctx, func(tx *Tx) error {
		return tx.execAtCommit(saveTrustedTime, Millis(trusted), doubtedFor.Milliseconds())
	})
}

// load takes over what other processes have stored. The latest time counts only at the start,
// because after that a later one just means that another replica's clock is ahead.
func (c *clock) load(stored getClockRow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setBack = max(c.setBack, time.Duration(stored.SetBack)*time.Millisecond)
	if !c.trusted.IsZero() {
		return
	}
	c.followedAt = Time(stored.LatestAt)
	if c.followedAt.After(c.nowLocked()) {
		c.latest = c.followedAt
	}
	c.trusted = Time(stored.TrustedAt)
	c.doubtedFor = time.Duration(stored.DoubtedFor) * time.Millisecond
	if c.trusted.IsZero() {
		c.trusted = c.read()
	}
}

// advanceTrusted moves the trusted time toward the clock, by an amount that depends on how long the process has run.
// It also reports whether the result is due to be stored.
func (c *clock) advanceTrusted() (trusted time.Time, doubtedFor time.Duration, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.nowLocked()
	gap := now.Sub(c.followedAt)
	c.followedAt = now
	if gap.Abs() > doubtLasts {
		c.doubtedFor = 0 // The doubt about an earlier jump must not count toward this one.
	}
	ran := min(max(gap, 0), longestTick)
	c.trusted = c.trusted.Add(ran)
	mostGain := (catchUpSpeed - 1) * ran
	c.trusted = c.trusted.Add(min(max(now.Sub(c.trusted), -mostGain), mostGain))
	c.doubtedFor += ran
	if c.trusted.Equal(now) || c.doubtedFor >= doubtLasts {
		c.trusted = now
		c.doubtedFor = 0
	}

	due = now.Sub(c.savedAt).Abs() >= saveIdleEvery
	if due {
		c.savedAt = now
	}
	return c.trusted, c.doubtedFor, due
}

// timeToSave returns the time, and whether to add it to the commit under way.
// That tells the next start how late it was when anything was last done.
func (w *writer) timeToSave() (now time.Time, due bool) {
	now = w.store.Now()
	if w.store.LowOnDisk() || now.Sub(w.timeSavedAt).Abs() < saveWithWritesEvery {
		return now, false
	}
	w.timeSavedAt = now
	return now, true
}
