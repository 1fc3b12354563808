//go:build !linux

package store

import "syscall"

// limitRetransmission leaves other systems to their own limit.
func limitRetransmission(string, string, syscall.RawConn) error { return nil }
