package approval

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file stores and reads a request's payloads: the data that is kept encrypted, and erased after a time.

// The kinds of sealed payload that a request has. The others are in attachment.go.
const (
	argumentsPayload = "arguments" // a salt, then the canonical arguments
	replyPayload     = "reply"     // the server's JSON-RPC response
	roundPayload     = "round"     // what continues a call that awaits input
)

const saltSize = 32

// ReplyKept is how long a call's result is kept for its requester.
const ReplyKept = 24 * time.Hour

// salted returns the arguments payload, and the digest of it that approvers sign.
func salted(arguments []byte) (payload []byte, digest string) {
	payload = make([]byte, saltSize, saltSize+len(arguments))
	rand.Read(payload)
	payload = append(payload, arguments...)
	sum := sha256.Sum256(payload)
	return payload, "sha256:" + hex.EncodeToString(sum[:])
}

// storePayload encrypts and stores a payload, to be erased at the given time.
func (c change) storePayload(ctx context.Context, r *Request, kind string, value []byte, until time.Time) error {
	return c.putPayload(ctx, r, kind, value, store.Millis(until.Add(c.tx.ClockLag())))
}

// putPayload is storePayload with the time of erasure as it is stored.
func (c change) putPayload(ctx context.Context, r *Request, kind string, value []byte, eraseAt int64) error {
	err := c.PutPayload(ctx, store.PutPayloadParams{
		TenantID: r.TenantID, RequestID: r.ID, Kind: kind, EraseAt: eraseAt,
		Sealed: c.keys.Seal(value, r.TenantID, r.ID, kind),
	})
	if err != nil {
		return fmt.Errorf("storing a payload: %w", err)
	}
	return c.countTowardQuota(ctx, r, kind, int64(len(value)))
}

// payload returns a decrypted payload, or nil if it has been erased.
func (db records) payload(ctx context.Context, r *Request, kind string) ([]byte, error) {
	sealed, err := db.sealedPayload(ctx, r, kind)
	if sealed == nil {
		return nil, err
	}
	return db.keys.Open(sealed, r.TenantID, r.ID, kind)
}

// sealedPayload returns a payload as it is stored, or nil if it has been erased.
func (db records) sealedPayload(ctx context.Context, r *Request, kind string) ([]byte, error) {
	if sealed, ok := r.payloads[kind]; ok {
		return sealed, nil
	}
	if sealed, ok := db.ahead.payloads[r.ID]; ok && kind == db.ahead.payloadKind {
		return sealed, nil
	}
	sealed, err := db.GetPayload(ctx, r.TenantID, r.ID, kind)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading a payload: %w", err)
	}
	return sealed, nil
}

// arguments returns a request's canonical arguments, or nil if they have been erased.
func (db records) arguments(ctx context.Context, r *Request) ([]byte, error) {
	payload, err := db.payload(ctx, r, argumentsPayload)
	if payload == nil {
		return nil, err
	}
	return payload[saltSize:], nil
}

// reply returns the server's stored response, or nil if it has been erased.
func (db records) reply(ctx context.Context, r *Request) (*wire.Message, error) {
	loaded, err := db.reserveReply(ctx, r)
	if err != nil {
		return nil, err
	}
	defer loaded()
	kept, err := db.payload(ctx, r, replyPayload)
	if kept == nil {
		return nil, err
	}
	return wire.Parse(kept)
}
