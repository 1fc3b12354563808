package store

import "context"

// MissedBeats is exported for tests.
const MissedBeats = missedBeats

// Beater returns the heartbeat that Attend would give the store once a second.
func Beater(s *Store) func(context.Context) error { return (&crew{Store: s}).beat }

// Listen is Attend's listening alone, with no heartbeat to make up for it.
func Listen(ctx context.Context, s *Store) error { return (&crew{Store: s}).listen(ctx) }

// ParsePostgres is exported for tests.
var ParsePostgres = parsePostgres
