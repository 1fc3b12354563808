package store

import (
	"crypto/rand"
	"strings"
)

// NewID returns an unguessable id such as "req_5xkqv3…", with 100 random bits.
func NewID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:20])
}
