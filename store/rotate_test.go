package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover the rotation of the key, and backups without it.

func TestARotationKnowsEverySealedColumn(t *testing.T) {
	db := assert.Must(store.Open(t.Context(), store.Location{Dir: t.TempDir()}, time.Now))
	defer db.Close()
	// These need no line in sealedColumns.
	others := map[string]string{
		"installation.sealed_key_history": "written anew",
		"submissions.sealed_answer":       "erased",
		"passkeys.credential_id":          "not sealed",
		"spent_challenges.nonce":          "not sealed",
		"insight_series.tally":            "not sealed",
		"insight_marks.tally":             "not sealed",
	}
	known := store.SealedColumns()
	for column, key := range assert.Must(store.ColumnsThatMayBeSealed(t.Context(), db)) {
		listed, isKnown := known[column]
		if others[column] == "" && (!isKnown || listed != key) {
			t.Errorf("add %s, with its key %q, to sealedColumns; or to this test, if it is not sealed", column, key)
		}
		delete(known, column)
	}
	assert.Equal(t, len(known), 0, fmt.Sprint("the columns that do not exist: ", known))
}

// A keyed is a closed installation with sealed values of many sizes.
type keyed struct {
	t  *testing.T
	at store.Location
	// first is the key that it started with.
	first *store.Keys
}

const keyedValues = 50

func capturedValue(i int) []byte { return bytes.Repeat([]byte{byte(i & 0xff)}, i*i*i) }

func capturePlace(i int) []string { return []string{"0", "capture", fmt.Sprint(i), "result"} }

func newKeyed(t *testing.T) *keyed {
	t.Helper()
	k := &keyed{t: t, at: storetest.Location(t, t.TempDir())}
	k.with(func(db *store.Store) {
		k.first = db.Keys
		fill(t, db)
		assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error {
			for i := range keyedValues {
				row := store.InsertCaptureParams{TenantID: "0", CallID: fmt.Sprint(i), Part: "result"}
				row.Sealed = db.Keys.Seal(capturedValue(i), capturePlace(i)...)
				assert.NoError(t, tx.InsertCapture(t.Context(), row))
			}
			omitted := store.InsertCaptureParams{TenantID: "0", CallID: "none", Omission: "large", Sealed: []byte{}}
			assert.NoError(t, tx.InsertCapture(t.Context(), omitted))
			return tx.InsertRecoveryCode(t.Context(), "0", "ada", db.Keys.HashCredential("her code"))
		}))
	})
	return k
}

// with opens the installation for a while.
func (k *keyed) with(do func(*store.Store)) {
	k.t.Helper()
	db, err := store.Open(k.t.Context(), k.at, time.Now)
	assert.NoError(k.t, err)
	do(db)
	assert.NoError(k.t, db.Close())
}

// rotate runs a rotation that adds one record to the log "rotations".
func (k *keyed) rotate(r store.Rotation) (store.Rotated, error) {
	db, err := store.OpenAlone(k.t.Context(), k.at, time.Now)
	if err != nil {
		return store.Rotated{}, err
	}
	r.Record = func(tx *store.Tx) error {
		tx.Append(store.Entry{TenantID: "rotations", Fields: []byte(`{"rotated":true}`)})
		return nil
	}
	done, err := db.RotateKey(k.t.Context(), r)
	return done, errors.Join(err, db.Close())
}

// expectWhole checks that all opens, and returns the key's fingerprint and the number of rotations on record.
func (k *keyed) expectWhole() (fingerprint string, rotations int) {
	k.t.Helper()
	ctx := k.t.Context()
	k.with(func(db *store.Store) {
		expectFilled(k.t, db)
		for i := range keyedValues {
			value, err := db.Keys.Open(k.sealed(db, i), capturePlace(i)...)
			assert.NoError(k.t, err)
			assert.Equal(k.t, bytes.Equal(value, capturedValue(i)), true, "a captured value")
		}
		hasCode := assert.Must(db.Read.HasRecoveryCode(ctx, "0", "ada", db.Keys.HashCredential("her code")))
		assert.Equal(k.t, hasCode, true, "the recovery code works")
		assert.Equal(k.t, string(db.Keys.DeriveLasting("signing")), string(k.first.Derive("signing")))
		fingerprint = db.Keys.Fingerprint()
		rotations = len(assert.Must(db.Read.ListEvents(ctx, "rotations", 1, 1000)))
	})
	return fingerprint, rotations
}

func (k *keyed) sealed(db *store.Store, i int) []byte {
	return assert.Must(db.Read.GetCapture(k.t.Context(), "0", fmt.Sprint(i), "result"))
}

func (k *keyed) keyFile() string { return filepath.Join(k.at.Dir, store.KeyFile) }

func fingerprintAt(path string) string { return assert.Must(store.ReadKey(path)).Fingerprint() }

// keyFileOf writes a key of one repeated byte outside any data folder.
func keyFileOf(t *testing.T, digits string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	assert.NoError(t, os.WriteFile(path, []byte(strings.Repeat(digits, 32)), 0o600))
	return path
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	assert.Contains(t, err.Error(), parts...)
}

func TestARotationLeavesNothingThatTheOldKeyOpens(t *testing.T) {
	k := newKeyed(t)
	var ciphertexts [][]byte
	k.with(func(db *store.Store) {
		for i := range keyedValues {
			ciphertexts = append(ciphertexts, k.sealed(db, i))
		}
		for _, tenant := range assert.Must(db.Read.ListTenants(t.Context())) {
			ciphertexts = append(ciphertexts, tenant.SealedSecret)
		}
		// This connection does not overwrite what it deletes, so the values stay in the file's free pages.
		assert.NoError(t, storetest.Tamper(t, k.at.Dir, `CREATE TABLE copies AS SELECT * FROM captures; DROP TABLE copies`))
	})
	done, err := k.rotate(store.Rotation{})
	assert.NoError(t, err)
	assert.Equal(t, done.Values, int64(len(ciphertexts)))
	assert.Equal(t, fingerprintAt(done.KeyPath), done.New)
	assert.Equal(t, fingerprintAt(done.OldKeyPath), k.first.Fingerprint())
	for _, name := range assert.Must(filepath.Glob(filepath.Join(k.at.Dir, store.DatabaseFile+"*"))) {
		content := assert.Must(os.ReadFile(name))
		for i, old := range ciphertexts {
			if bytes.Contains(content, old[:16]) || bytes.Contains(content, old[len(old)-16:]) {
				t.Fatalf("%s still has the old value %d", name, i)
			}
		}
	}
	k.with(func(db *store.Store) {
		_, err := k.first.Open(k.sealed(db, 3), capturePlace(3)...)
		expectError(t, err, "cannot decrypt")
		assert.Equal(t, db.Keys.HashCredential("planted") == k.first.HashCredential("planted"), false)
		assert.Equal(t, bytes.Equal(db.Keys.Derive("cookies"), k.first.Derive("cookies")), false)
	})

	again := assert.Must(k.rotate(store.Rotation{}))
	fingerprint, rotations := k.expectWhole()
	assert.Equal(t, fingerprint, again.New)
	assert.Equal(t, rotations, 2)
	for _, used := range []string{again.KeyPath, again.OldKeyPath, done.OldKeyPath} {
		_, err := k.rotate(store.Rotation{To: assert.Must(store.ReadKey(used))})
		expectError(t, err, fingerprintAt(used), "give")
	}
}

func TestEachStepOfARotationMayFail(t *testing.T) {
	k := newKeyed(t)
	var steps []string
	assert.Must(k.rotate(store.Rotation{}.WithSteps(func(name string, do func() error) error {
		steps = append(steps, name)
		return do()
	})))
	assert.Equal(t, len(steps), 9, fmt.Sprint("the steps ", steps))
	key, rotations := k.expectWhole()
	for i, failing := range steps {
		for _, isDone := range []bool{false, true} {
			_, err := k.rotate(store.Rotation{}.WithSteps(func(name string, do func() error) error {
				if name != failing {
					return do()
				}
				if isDone {
					assert.NoError(t, do())
				}
				return errors.New("the disk has failed")
			}))
			expectError(t, err, "the disk has failed")
			// The first step is the commit, and the next three are inside it.
			committed := i == 0 && isDone || i > 3
			what := fmt.Sprintf("%s (done: %t): %v", failing, isDone, err)
			keyNow, rotationsNow := k.expectWhole()
			assert.Equal(t, keyNow != key, committed, "the key has changed after "+what)
			assert.Equal(t, rotationsNow == rotations+1, committed, "it is on record after "+what)
			assert.Equal(t, fingerprintAt(k.keyFile()), keyNow, "the key file after "+what)
			assert.Equal(t, committed && strings.Contains(err.Error(), "nothing has changed"), false, what)
			key, rotations = keyNow, rotationsNow
		}
	}
	assert.Must(k.rotate(store.Rotation{}))
	assert.Items(t, "new keys that are left", assert.Must(filepath.Glob(k.keyFile()+".new-*")))
}

func TestAPanicUndoesARotation(t *testing.T) {
	k := newKeyed(t)
	_, err := k.rotate(store.Rotation{}.WithSteps(func(name string, do func() error) error {
		if name == "recording the rotation" {
			panic("a fault in the code")
		}
		return do()
	}))
	expectError(t, err, "a fault in the code", "nothing has changed")
	fingerprint, _ := k.expectWhole()
	assert.Equal(t, fingerprint, k.first.Fingerprint())
}

func TestARotationNamesAValueThatItCannotDecrypt(t *testing.T) {
	k := newKeyed(t)
	move := func(from, to string) {
		assert.NoError(t, storetest.Tamper(t, k.at.Dir, `UPDATE captures SET call_id = $1 WHERE call_id = $2`, to, from))
	}
	move("7", "altered")
	const row = "captures.sealed where tenant_id = '0' AND call_id = 'altered' AND part = 'result'"
	_, err := k.rotate(store.Rotation{})
	expectError(t, err, row, "nothing has changed")
	move("altered", "7")
	fingerprint, _ := k.expectWhole()
	assert.Equal(t, fingerprint, k.first.Fingerprint())

	move("7", "altered")
	done := assert.Must(k.rotate(store.Rotation{KeepUnreadable: true}))
	assert.Items(t, "unreadable", done.Unreadable.Rows, row)
	move("altered", "7")
	k.with(func(db *store.Store) { assert.Must(k.first.Open(k.sealed(db, 7), capturePlace(7)...)) })
}

func TestAReadOnlyKeyFileIsRotatedToAGivenKey(t *testing.T) {
	k := newKeyed(t)
	assert.NoError(t, os.Chmod(k.keyFile(), 0o400))
	_, err := k.rotate(store.Rotation{})
	assert.Equal(t, errors.Is(err, store.ErrKeyReadOnly), true, fmt.Sprint(err))

	// The second rotation comes before the operator has replaced the file.
	var given string
	for _, digits := range []string{"ab", "cd"} {
		given = keyFileOf(t, digits)
		done := assert.Must(k.rotate(store.Rotation{To: assert.Must(store.ReadKey(given))}))
		fingerprint, _ := k.expectWhole()
		assert.Equal(t, fingerprint, fingerprintAt(given))
		assert.Equal(t, fingerprintAt(done.KeyPath), fingerprint)
		assert.Equal(t, fingerprintAt(k.keyFile()), k.first.Fingerprint(), "the read-only file")
	}
	assert.NoError(t, os.Chmod(given, 0o400))
	assert.NoError(t, os.Rename(given, k.keyFile()))
	k.expectWhole()
	assert.Items(t, "new keys that are left", assert.Must(filepath.Glob(k.keyFile()+".new-*")))
}

func TestALinkedKeyFileIsRotatedWhereItIs(t *testing.T) {
	k := newKeyed(t)
	vault := t.TempDir()
	target := filepath.Join(vault, "key")
	assert.NoError(t, os.Rename(k.keyFile(), target))
	assert.NoError(t, os.Symlink(target, k.keyFile()))
	done := assert.Must(k.rotate(store.Rotation{}))
	assert.Equal(t, assert.Must(os.Readlink(k.keyFile())), target)
	assert.Equal(t, fingerprintAt(target), done.New)
	assert.Contains(t, string(assert.Must(os.ReadFile(target))), "This key is in use")
	assert.Equal(t, len(assert.Must(os.ReadDir(vault))), 1, "files beside the key, which no sandbox hides")
	k.expectWhole()
}

func TestNobodyWritesWithARotatedKey(t *testing.T) {
	k := newKeyed(t)
	write := func(db *store.Store) error {
		return db.Write(t.Context(), func(tx *store.Tx) error { return tx.DeleteSubmission(t.Context(), "none") })
	}
	k.with(func(db *store.Store) {
		assert.NoError(t, write(db))
		_, err := k.rotate(store.Rotation{})
		expectError(t, err, "would go on using the old key")
		assert.NoError(t, write(db))
	})
	if storetest.Postgres == "" {
		assert.Must(k.rotate(store.Rotation{}.WithSteps(func(_ string, do func() error) error {
			_, err := store.Open(t.Context(), k.at, time.Now)
			expectError(t, err, "is being rotated")
			return do()
		})))
	} else {
		// A process that has no connection for writing holds no lock.
		k.with(func(db *store.Store) {
			assert.Must(k.rotate(store.Rotation{}))
			assert.Equal(t, errors.Is(write(db), store.ErrKeyRotated), true, "a write")
			assert.Equal(t, errors.Is(db.Backup(t.Context(), filepath.Join(t.TempDir(), "b")), store.ErrKeyRotated), true)
			fatal := db.RunBackground(t.Context(), slog.New(slog.DiscardHandler))
			assert.Equal(t, errors.Is(fatal, store.ErrKeyRotated), true, "a replica stops")
		})
	}

	fingerprint, _ := k.expectWhole()
	assert.NoError(t, os.Rename(k.keyFile()+".old-"+k.first.Fingerprint(), k.keyFile()))
	_, err := store.Open(t.Context(), k.at, time.Now)
	expectError(t, err, "has been rotated", "is "+k.first.Fingerprint(), "needs "+fingerprint)
}

func TestABackupWithoutItsKeyNeedsThatKey(t *testing.T) {
	k := newKeyed(t)
	path := filepath.Join(t.TempDir(), "backup")
	k.with(func(db *store.Store) { assert.NoError(t, db.BackupWithoutKey(t.Context(), path)) })
	digits := assert.Must(os.ReadFile(k.keyFile()))[:64]
	var master []byte
	assert.Must(fmt.Sscanf(string(digits), "%x", &master))
	content := assert.Must(os.ReadFile(path))
	assert.Equal(t, bytes.Contains(content, master) || bytes.Contains(content, digits), false, "it has the key")

	restored := &keyed{t: t, at: storetest.Location(t, t.TempDir()), first: k.first}
	restore := func(key *store.Keys) error {
		_, err := store.RestoreWithKey(t.Context(), path, key, restored.at, time.Now, unchanged)
		return err
	}
	wrong := keyFileOf(t, "ab")
	expectError(t, restore(nil), "without its key", k.first.Fingerprint())
	expectError(t, restore(assert.Must(store.ReadKey(wrong))), k.first.Fingerprint(), fingerprintAt(wrong))
	assert.Equal(t, len(assert.Must(os.ReadDir(restored.at.Dir))), 0, "files after the refusals")
	assert.NoError(t, restore(assert.Must(store.ReadKey(k.keyFile()))))
	restored.expectWhole()

	// A key that is linked into the data folder is found, and stays a link.
	restored.at = storetest.Location(t, t.TempDir())
	assert.NoError(t, os.Symlink(k.keyFile(), restored.keyFile()))
	assert.NoError(t, restore(nil))
	assert.Equal(t, assert.Must(os.Readlink(restored.keyFile())), k.keyFile())
	restored.expectWhole()
}
