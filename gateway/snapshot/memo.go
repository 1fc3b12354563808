package snapshot

import "sync"

// Memo returns a value that follows from a snapshot's configuration alone, and works it out only once for each key.
// The key should be of a type of the caller's own, and there must be a bounded number of them. Nobody may change the
// value. It must not depend on the time or on sign-ons, since neither makes a new configuration.
func Memo[T any](s *Snapshot, key any, compute func() T) T {
	once, known := s.memos.Load(key)
	if !known {
		once, _ = s.memos.LoadOrStore(key, sync.OnceValue(compute))
	}
	return once.(func() T)()
}
