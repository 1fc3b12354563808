package store

import "context"

// MissedBeats is exported for tests.
const MissedBeats = missedBeats

// Beater returns the heartbeat that Attend would give the store once a second.
func Beater(s *Store) func(context.Context) error { return (&crew{Store: s}).beat }
