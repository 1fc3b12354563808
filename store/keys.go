package store

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/chacha20poly1305"
)

// This file derives other keys from the master key, and encrypts stored secrets.

const keySize = 32

// Keys are the keys derived from the master key.
type Keys struct {
	master  []byte
	aead    cipher.AEAD
	history keyHistory
}

// A keyHistory is what an installation keeps from its earlier master keys. It is stored sealed under the present one.
type keyHistory struct {
	// First is the master key that the installation started with.
	First []byte `json:"first"`
	// HashKeys has a random key for each rotation, oldest first.
	HashKeys [][]byte `json:"hashKeys"`
	// Retired has the fingerprints of the master keys that have been replaced.
	Retired []string `json:"retired"`
}

const keyHistoryPlace = "key history"

// newKeys returns the keys for a master key of keySize bytes, as they are before any rotation.
func newKeys(master []byte) *Keys {
	aead, err := chacha20poly1305.NewX(keyedHash(master, "seal"))
	if err != nil {
		panic(err) // A SHA-256 sum has the size of this cipher's key.
	}
	return &Keys{master: master, aead: aead, history: keyHistory{First: master}}
}

// readHistory takes in a database's sealed_key_history, which is empty before the first rotation.
func (k *Keys) readHistory(sealed []byte) error {
	if len(sealed) == 0 {
		return nil
	}
	text, err := k.Open(sealed, keyHistoryPlace)
	if err != nil {
		return err
	}
	var history keyHistory
	if err := json.Unmarshal(text, &history); err != nil {
		return fmt.Errorf("reading the key's history: %w", err)
	}
	k.history = history
	return nil
}

// successor returns the keys as they are after a rotation to another master key.
func (k *Keys) successor(master []byte) *Keys {
	next := newKeys(master)
	next.history = keyHistory{
		First:    k.history.First,
		HashKeys: append(slices.Clone(k.history.HashKeys), randomKey()),
		Retired:  append(slices.Clone(k.history.Retired), k.Fingerprint()),
	}
	return next
}

// Derive returns a 32-byte key that serves one purpose only. It changes when the master key is rotated.
func (k *Keys) Derive(purpose string) []byte { return keyedHash(k.master, purpose) }

// DeriveLasting is Derive for a key that no rotation changes, because it is known elsewhere or names stored rows.
// Whoever has had the installation's first master key can derive it for good.
func (k *Keys) DeriveLasting(purpose string) []byte { return keyedHash(k.history.First, purpose) }

// HashCredential returns a keyed hash, in hex, under which a credential is stored. A rotation cannot know the
// credential, so it hashes the stored hash once more, with a new key. An earlier master key can then not make one.
func (k *Keys) HashCredential(text string) string {
	hash := hex.EncodeToString(k.DeriveLasting(text))
	for _, key := range k.history.HashKeys {
		hash = hashAgain(key, hash)
	}
	return hash
}

func hashAgain(key []byte, hash string) string { return hex.EncodeToString(keyedHash(key, hash)) }

func keyedHash(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// Seal encrypts a value for one place, such as a tenant, a table and a row. It opens nowhere else.
// A column that stores the result must be listed in sealedColumns.
func (k *Keys) Seal(value []byte, place ...string) []byte {
	nonce := make([]byte, k.aead.NonceSize(), k.aead.NonceSize()+len(value)+k.aead.Overhead())
	rand.Read(nonce)
	return k.aead.Seal(nonce, nonce, value, []byte(strings.Join(place, "\x00")))
}

// Open decrypts what Seal made for the same place.
func (k *Keys) Open(sealed []byte, place ...string) ([]byte, error) {
	if size := k.aead.NonceSize(); len(sealed) >= size {
		nonce, ciphertext := sealed[:size], sealed[size:]
		value, err := k.aead.Open(nil, nonce, ciphertext, []byte(strings.Join(place, "\x00")))
		if err == nil {
			return value, nil
		}
	}
	return nil, fmt.Errorf("cannot decrypt %s: the key is wrong or the value was altered", strings.Join(place, "/"))
}

// NewTenantSecret returns the sealed secret for a new tenant's row.
func (k *Keys) NewTenantSecret(tenantID string) []byte {
	return k.Seal(randomKey(), tenantID, "secret")
}

// TenantSecret opens a tenant's secret.
func (k *Keys) TenantSecret(t Tenant) ([]byte, error) { return k.Open(t.SealedSecret, t.ID, "secret") }

// check is what a database stores to recognize its key.
func (k *Keys) check() string { return hex.EncodeToString(k.Derive("key check")) }

// Fingerprint names the master key in messages and file names. It is no secret.
func (k *Keys) Fingerprint() string { return fingerprintOf(k.check()) }

// fingerprintOf returns the fingerprint of the key that has this check.
func fingerprintOf(check string) string { return check[:min(len(check), 16)] }

// Replaces reports whether other is a key that this installation has rotated away from.
func (k *Keys) Replaces(other *Keys) bool {
	return slices.Contains(k.history.Retired, other.Fingerprint())
}

func randomKey() []byte {
	key := make([]byte, keySize)
	rand.Read(key)
	return key
}
