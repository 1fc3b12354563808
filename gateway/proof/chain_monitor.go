package proof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file checks the hash chain of each tenant's log while the gateway runs, so that the console can say whether
// the log is intact. A short log is checked on demand, and a long one in the background.

// A ChainStatus says how far a tenant's log has been verified, and what was found.
type ChainStatus struct {
	// Verified is the last record that has been checked, and Length is the last that the log has.
	Verified, Length int64
	// Archive is the part of the log that is no longer in the database.
	Archive audit.Archive
	// Since is when the first record was checked.
	Since time.Time
	// Signed is the latest checkpoint, if there is one.
	Signed Checkpoint
	// Broken is nil unless a record is altered or missing.
	Broken *audit.BrokenError
}

const (
	// maxRecordsPerStatus is how many records one call of Status verifies: all of a short log, or what a longer one
	// has gained since the last call. Anything more is left to Run.
	maxRecordsPerStatus = 2048
	// maxKeptPerStatus is the same for the records that are kept from the archived part, which are larger.
	maxKeptPerStatus = 256

	// A long log is verified again from its start after reverifyAfterPerRecord for each record that it has, or after
	// reverifyAfterAtMost if that is sooner.
	reverifyAfterPerRecord = 10 * time.Millisecond
	reverifyAfterAtMost    = 24 * time.Hour
)

// errStatusLimit ends a walk that has verified as many records as one call of Status may.
var errStatusLimit = errors.New("enough records for one status")

// A ChainMonitor remembers how far each tenant's log has been verified. It is safe for concurrent use.
type ChainMonitor struct {
	db       *store.Store
	signer   *Signer
	progress sync.Map // from a tenant's id to its *chainProgress
	// unfinished carries the ids of the tenants whose logs Run must verify.
	unfinished chan string
}

// NewChainMonitor returns a monitor that has verified nothing yet. Call Run, or long logs are never verified in full.
func NewChainMonitor(db *store.Store, signer *Signer) *ChainMonitor {
	return &ChainMonitor{db: db, signer: signer, unfinished: make(chan string, 16)}
}

// chainProgress is the state of the verification of one tenant's log.
type chainProgress struct {
	mu sync.Mutex
	// head is the last record that was verified, and since is when the first one was.
	head  audit.Head
	since time.Time
	// furthest is the highest record number that was ever verified. A log that is now shorter has lost its end.
	furthest int64
	// The kept records were verified at keptAt, when keptThrough was the last archived one. keptErr is what was found.
	keptAt      time.Time
	keptThrough int64
	keptErr     error
}

// isStale reports whether it is time to verify the log again from its start. The caller holds the lock.
func (p *chainProgress) isStale(now time.Time) bool {
	// The age is negative if the clock has been set back.
	age := now.Sub(p.since).Abs()
	return age > min(reverifyAfterAtMost, time.Duration(p.furthest)*reverifyAfterPerRecord)
}

// isKeptDue reports whether it is time to verify the kept records again. The caller holds the lock.
func (p *chainProgress) isKeptDue(now time.Time, start Start) bool {
	limit := min(reverifyAfterAtMost, time.Duration(start.Kept.Count)*reverifyAfterPerRecord)
	return p.keptThrough != start.Seq || now.Sub(p.keptAt).Abs() > limit
}

// noteKept remembers what verifying the kept records found, unless they could not be read. The caller holds the lock.
func (p *chainProgress) noteKept(now time.Time, start Start, err error) {
	if err == nil || isBroken(err) {
		p.keptAt = now
		p.keptThrough = start.Seq
		p.keptErr = err
	}
}

func (m *ChainMonitor) progressOf(tenantID string) *chainProgress {
	progress, _ := m.progress.LoadOrStore(tenantID, &chainProgress{})
	return progress.(*chainProgress)
}

// Run verifies the logs that Status found too long to finish, until the context ends. It does no work for a log whose
// status nobody asks for.
func (m *ChainMonitor) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case tenantID := <-m.unfinished:
			m.verifyToEnd(ctx, tenantID)
		}
	}
}

// verifyToEnd verifies the rest of a log, or all of it if the last result is stale. Until it ends, Status reports
// that last result. It returns no error: the next call of Status continues where this stopped, and reports the cause.
func (m *ChainMonitor) verifyToEnd(ctx context.Context, tenantID string) {
	start, err := m.signer.Start(ctx, tenantID)
	if err != nil {
		return
	}
	progress := m.progressOf(tenantID)
	progress.mu.Lock()
	now := m.db.Now()
	from := progress.head
	since := progress.since
	if progress.isStale(now) || from.Seq < start.Seq {
		from = start.Head
		since = now
	}
	isKeptDue := progress.isKeptDue(now, start)
	progress.mu.Unlock()

	if isKeptDue {
		err := m.signer.verifyKept(ctx, start)
		progress.mu.Lock()
		progress.noteKept(now, start, err)
		progress.mu.Unlock()
	}
	end, _ := audit.Walk(ctx, m.db, tenantID, from, func(at audit.Head, _ string) error {
		progress.mu.Lock()
		defer progress.mu.Unlock()
		if at.Seq > progress.head.Seq {
			progress.head = at
		}
		return nil
	})

	progress.mu.Lock()
	defer progress.mu.Unlock()
	progress.head = end
	progress.since = since
	progress.furthest = max(progress.furthest, end.Seq)
}

// Status verifies a bounded number of a tenant's records and its latest checkpoint, and asks Run to do what is left.
// A broken log is reported in the result, not as an error. The caller must have checked who is asking.
func (m *ChainMonitor) Status(ctx context.Context, tenantID string) (ChainStatus, error) {
	progress := m.progressOf(tenantID)
	progress.mu.Lock()
	defer progress.mu.Unlock()

	for {
		status, err := m.statusFromStart(ctx, tenantID, progress)
		if !audit.IsArchived(err) { // Otherwise the start has moved meanwhile.
			return status, err
		}
	}
}

// statusFromStart does the work of Status. The caller holds the lock of progress.
func (m *ChainMonitor) statusFromStart(
	ctx context.Context, tenantID string, progress *chainProgress,
) (ChainStatus, error) {
	start, err := m.signer.Start(ctx, tenantID)
	if broken, ok := errors.AsType[*audit.BrokenError](err); ok {
		return ChainStatus{Broken: broken}, nil
	}
	if err != nil {
		return ChainStatus{}, err
	}
	signed, checkpointErr := m.signer.Confirm(ctx, tenantID)
	length, err := audit.Length(ctx, m.db, tenantID)
	if err != nil {
		return ChainStatus{}, fmt.Errorf("reading the length of the log: %w", err)
	}
	walkErr := m.verifySome(ctx, start, progress, length)
	keptErr := m.verifyFewKept(ctx, start, progress)

	status := ChainStatus{
		Verified: progress.head.Seq,
		Length:   max(length, progress.head.Seq),
		Archive:  start.Archive,
		Since:    progress.since,
		Signed:   signed,
	}
	failure := cmp.Or(keptErr, walkErr, checkpointErr, start.checkFollowed(length))
	if broken, ok := errors.AsType[*audit.BrokenError](failure); ok {
		status.Broken = broken
	} else if failure != nil {
		return status, fmt.Errorf("verifying the log: %w", failure)
	} else if length < progress.furthest {
		const cause = "is missing: the log was longer when it was last checked"
		status.Broken = &audit.BrokenError{Seq: length + 1, Cause: cause}
	}
	progress.furthest = max(progress.furthest, progress.head.Seq)
	return status, nil
}

// verifyFewKept verifies the kept records if they are few. Otherwise it leaves them to Run, and returns what that last
// found. The caller holds the lock of progress.
func (m *ChainMonitor) verifyFewKept(ctx context.Context, start Start, progress *chainProgress) error {
	if start.Kept.Count <= maxKeptPerStatus {
		return m.signer.verifyKept(ctx, start)
	}
	if progress.isKeptDue(m.db.Now(), start) {
		m.askRun(start.TenantID)
	}
	return progress.keptErr
}

// askRun asks Run to verify a tenant's log.
func (m *ChainMonitor) askRun(tenantID string) {
	select {
	case m.unfinished <- tenantID:
	default: // The queue is full. A later call asks again.
	}
}

// verifySome advances progress by at most maxRecordsPerStatus records. The caller holds its lock.
func (m *ChainMonitor) verifySome(ctx context.Context, start Start, progress *chainProgress, length int64) error {
	now := m.db.Now()
	if length-start.Seq <= maxRecordsPerStatus || progress.since.IsZero() || progress.head.Seq < start.Seq {
		progress.head = start.Head
		progress.since = now
	}
	last := progress.head.Seq + maxRecordsPerStatus
	if progress.head.Seq > start.Seq && last < length {
		// The rest is left to Run. Only the next record is checked, because that is the bad one if Run found a break.
		last = progress.head.Seq + 1
	}
	head, err := audit.Walk(ctx, m.db, start.TenantID, progress.head, func(at audit.Head, _ string) error {
		if at.Seq == last {
			return errStatusLimit
		}
		return nil
	})
	progress.head = head

	reachedLimit := errors.Is(err, errStatusLimit)
	if reachedLimit || progress.isStale(now) {
		m.askRun(start.TenantID)
	}
	if reachedLimit {
		return nil
	}
	return err
}
