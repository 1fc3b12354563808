//go:build postgres

package store_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover the counts of wrong guesses at addresses, which transactions of every scope write.

// guessAt adds one to the count in a slot.
func guessAt(t *testing.T, tx *store.Tx, slot int64) error {
	row, err := tx.GetAddressGuesses(t.Context(), slot, "address")
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return tx.PutAddressGuesses(t.Context(), slot, "address", row.Total+1, 1)
}

// sendStatements sends what a transaction has queued, by asking for an answer.
func sendStatements(t *testing.T, tx *store.Tx) error {
	_, err := tx.ListTenants(t.Context())
	return err
}

func TestTenantsThatWriteTheSameSlotsDoNotDeadlock(t *testing.T) {
	db, _ := storetest.Open(t)
	createTenants(t, db, "a", "b")
	var halfway, commits sync.WaitGroup
	halfway.Add(2)
	for tenantID, slots := range map[string][2]int64{"a": {1, 2}, "b": {2, 1}} {
		commits.Go(func() {
			err := db.WriteTenant(t.Context(), tenantID, func(tx *store.Tx) error {
				err := errors.Join(guessAt(t, tx, slots[0]), sendStatements(t, tx))
				halfway.Done()
				halfway.Wait()
				return errors.Join(err, guessAt(t, tx, slots[1]))
			})
			if err != nil {
				t.Errorf("tenant %s: %v", tenantID, err)
			}
		})
	}
	commits.Wait()
}

func TestAStalledGuessDelaysNoOtherScope(t *testing.T) {
	db, _ := storetest.Open(t)
	createTenants(t, db, "slow", "other")
	ctx := t.Context()
	guess := func(tx *store.Tx) error { return guessAt(t, tx, 1) }
	assert.NoError(t, db.WriteTenant(ctx, "slow", guess))

	stalled, resume := make(chan struct{}), make(chan struct{})
	var commit sync.WaitGroup
	defer commit.Wait()
	defer close(resume)
	commit.Go(func() {
		assert.NoError(t, db.WriteTenant(ctx, "slow", func(tx *store.Tx) error {
			err := errors.Join(guess(tx), sendStatements(t, tx))
			close(stalled)
			<-resume
			return err
		}))
	})
	<-stalled
	finishes(t, "another tenant's guess", func() error { return db.WriteTenant(ctx, "other", guess) })
	finishes(t, "a sign-in", func() error {
		return db.WriteTenant(ctx, "other", func(tx *store.Tx) error { return tx.ForgetAddressGuesses(ctx, 1, "address") })
	})
	assert.NoError(t, db.WriteTenant(ctx, "other", guess))
	finishes(t, "the sweep", func() error {
		return db.WriteShared(ctx, func(tx *store.Tx) error { return tx.SweepAddressGuesses(ctx, 2) })
	})
}

func TestGuessesThatArriveTogetherAreAllCounted(t *testing.T) {
	a, b := replicas(t)
	createTenants(t, a, "tenant")
	const each = 50
	var guessers sync.WaitGroup
	for range each {
		for _, db := range []*store.Store{a, b} {
			guessers.Go(func() {
				assert.NoError(t, db.WriteTenant(t.Context(), "tenant", func(tx *store.Tx) error { return guessAt(t, tx, 1) }))
			})
		}
	}
	guessers.Wait()
	assert.Equal(t, assert.Must(a.Read.GetAddressGuesses(t.Context(), 1, "address")).Total, 2*each)
}
