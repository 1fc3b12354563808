package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
)

// OpenPrevious opens other data of the same installation, such as the data that a restore replaces. If a rotation lies
// between the two, that data's key must be in its folder. It does not upgrade that data. The result is only for
// reading: it must not be given to Write.
func (s *Store) OpenPrevious(ctx context.Context, at Location) (*Store, error) {
	d, err := connectExisting(ctx, at)
	if err != nil {
		return nil, err
	}
	previous := &Store{
		Read:     New(d.readers),
		Dir:      at.Dir,
		database: d,
		clock:    clock{system: s.clock.system},
	}
	previous.Keys, err = s.keysOfPrevious(ctx, previous)
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return previous, nil
}

// keysOfPrevious returns the keys of other data, if that belongs to this store's installation.
func (s *Store) keysOfPrevious(ctx context.Context, previous *Store) (*Keys, error) {
	check, err := previous.Read.getKeyCheck(ctx)
	if err != nil {
		return nil, fmt.Errorf("the database cannot be read: %w", err)
	}
	if check == s.Keys.check() {
		return s.Keys, nil
	}
	keys, found := findKey(previous.Dir, check)
	if !found {
		return nil, fmt.Errorf("the database was written with another key than the backup, "+
			"and that key (fingerprint %s) is not in %s", fingerprintOf(check), previous.Dir)
	}
	// Data that has the first key has never been rotated, and its format may lack the column for the history.
	if bytes.Equal(keys.master, s.Keys.history.First) {
		return keys, nil
	}
	history, err := previous.Read.getKeyHistory(ctx)
	if err == nil {
		err = keys.readHistory(history)
	}
	if err != nil || !bytes.Equal(keys.history.First, s.Keys.history.First) {
		return nil, errors.New("the database was written with another key than the backup, and no rotation links them")
	}
	return keys, nil
}

// connectExisting connects to a location's database without creating or migrating it.
func connectExisting(ctx context.Context, at Location) (*database, error) {
	if at.Postgres != "" {
		return connectPostgres(ctx, at.Postgres)
	}
	path := filepath.Join(at.Dir, DatabaseFile)
	if sizeOf(path) == 0 {
		return nil, fmt.Errorf("%s holds no database", at.Dir)
	}
	return connectSQLite(path)
}
