package store

import "context"

// This file gives the package's external tests access to some of its parts.

// MaxMissedHeartbeats is exported for tests.
const MaxMissedHeartbeats = maxMissedHeartbeats

// Heartbeat returns the function that Attend would call once a second.
func Heartbeat(s *Store) func(context.Context) error { return (&replicaMonitor{Store: s}).heartbeat }

// Listen receives other replicas' signals as Attend does, but without the heartbeat that makes up for lost ones.
func Listen(ctx context.Context, s *Store) error { return (&replicaMonitor{Store: s}).listen(ctx) }

// ParsePostgres is exported for tests.
var ParsePostgres = parsePostgres

// PackedBlocks returns the numbers of a tenant's packed blocks.
func (s *Store) PackedBlocks(ctx context.Context, tenantID string) (numbers []int64, err error) {
	blocks, err := s.Read.listBlocks(ctx, tenantID, 0, 1<<40)
	for _, b := range blocks {
		numbers = append(numbers, b.Block)
	}
	return numbers, err
}

// PretendFreeSpace makes packing and shrinking see this many free bytes on a large disk.
func (s *Store) PretendFreeSpace(free int64) {
	s.diskSpace = func(string) (int64, int64, error) { return free, 1 << 40, nil }
}

// ServingLock is exported for tests.
const ServingLock = servingLock

// OverwritesDeleted reports whether SQLite's writer has secure_delete fully on.
func (s *Store) OverwritesDeleted(ctx context.Context) (bool, error) {
	var setting int
	err := s.Write(ctx, func(tx *Tx) error { return tx.db.QueryRowContext(ctx, `PRAGMA secure_delete`).Scan(&setting) })
	return setting == 1, err
}
