//go:build postgres

package store

// TenantConnections is exported for tests.
const TenantConnections = tenantConnections

// Queued returns how many jobs wait for the transaction's writer.
func (tx *Tx) Queued() int { return len(tx.writer.jobs) }
