package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// This file keeps replicas that share a PostgreSQL database in touch. Each one writes a heartbeat every second, and
// sends the signals of its commits to the others with NOTIFY. Commits that have signals are numbered, so that a
// replica can tell when it has missed a notification.

const (
	heartbeatEvery = time.Second
	// maxMissedHeartbeats is how many heartbeats a replica writes before it removes another that has written none.
	// Counting needs no clocks that agree, and does not count an outage of the database, in which nobody can write.
	maxMissedHeartbeats = 15

	// maxNotification is the most bytes that are sent in one NOTIFY.
	maxNotification = 7000
)

// ErrWentBack means that the database no longer has commits that this process has seen.
// What the process has in memory is then wrong.
var ErrWentBack = errors.New(
	"the database has lost commits, as by a restore or a failover to a standby that lagged: start this replica again",
)

// Join registers this process as a replica that serves at a public URL. With SQLite it is the only one.
func (s *Store) Join(ctx context.Context, publicURL string) error {
	return s.WriteShared(ctx, func(tx *Tx) error {
		if s.postgres == nil {
			if err := tx.forgetReplicas(ctx); err != nil {
				return fmt.Errorf("removing earlier replicas: %w", err)
			}
		}
		if err := tx.execAtCommit(setPublicURL, publicURL); err != nil {
			return fmt.Errorf("storing the public URL: %w", err)
		}
		return tx.beat(ctx, s.Replica)
	})
}

// RunBackground does the store's background work for a serving process, until ctx ends. With PostgreSQL it keeps in
// touch with the other replicas, and with SQLite it watches the disk. After an error the process must stop serving.
func (s *Store) RunBackground(ctx context.Context, log *slog.Logger) (fatal error) {
	if s.postgres == nil {
		s.watchDisk(ctx, log)
		return nil
	}
	monitor := &replicaMonitor{Store: s}
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listening.Go(func() {
		Every(ctx, heartbeatEvery, func() {
			if err := monitor.listen(ctx); ctx.Err() == nil {
				log.WarnContext(ctx, "not listening to other replicas: polling instead", "error", err)
			}
		})
	})
	Every(ctx, heartbeatEvery, func() {
		err := monitor.heartbeat(ctx)
		if errors.Is(err, ErrWentBack) || errors.Is(err, ErrKeyRotated) {
			fatal = err
			stop()
		} else if err != nil && ctx.Err() == nil {
			log.ErrorContext(ctx, "cannot reach the database", "error", err)
		}
	})
	return fatal
}

// A replicaMonitor is what one replica knows of the others.
type replicaMonitor struct {
	*Store
	// received is the number of the last commit whose signals have reached this replica.
	received atomic.Int64
	// highest is the greatest commit number that was known at any heartbeat.
	highest int64
	// missed counts this replica's heartbeats since each replica's last one. The key is the replica's whole row,
	// which changes with each of its heartbeats, so the count then starts again.
	missed map[Replica]int
}

// heartbeat records that this replica is alive, and removes the replicas that have stopped doing so.
// If a notification was lost, it wakes every watcher. It returns ErrWentBack if the commit number has gone down.
func (m *replicaMonitor) heartbeat(ctx context.Context) error {
	missed := map[Replica]int{}
	m.highest = max(m.highest, m.received.Load())
	var stored int64 // the number of the last commit that had signals
	err := m.WriteShared(ctx, func(tx *Tx) error {
		if err := tx.beat(ctx, m.Replica); err != nil {
			return fmt.Errorf("writing the heartbeat: %w", err)
		}
		replicas, err := tx.listReplicas(ctx)
		if err != nil {
			return fmt.Errorf("listing the replicas: %w", err)
		}
		for _, replica := range replicas {
			missed[replica] = m.missed[replica] + 1
			if missed[replica] <= maxMissedHeartbeats {
				continue
			}
			if err := tx.forgetReplica(ctx, replica.ID); err != nil {
				return fmt.Errorf("removing a silent replica: %w", err)
			}
		}
		installation, err := tx.GetInstallation(ctx)
		if err != nil {
			return fmt.Errorf("reading the commit number: %w", err)
		}
		stored = installation.Signals
		return nil
	})
	if err != nil {
		m.missed = nil
		return err
	}
	if stored < m.highest {
		return ErrWentBack
	}
	m.missed = missed
	m.highest = stored
	previous := m.received.Swap(stored)
	if previous != stored {
		m.signals.wakeAll()
	}
	return nil
}

// broadcast returns the statement that sends a commit's signals to every replica. The notification is the commit's
// number, its replica and its topics, separated by spaces. If that is too long, it is only the number.
func (s *Store) broadcast(topics []string) statement {
	rest := " " + s.Replica + " " + strings.Join(topics, " ")
	if len(rest) > maxNotification {
		rest = ""
	}
	const notify = `WITH counted AS (UPDATE installation SET signals = signals + 1 RETURNING signals)
		SELECT pg_notify('countersign ' || current_schema(), signals::text || $1) FROM counted`
	return statement{notify, []any{rest}}
}

// listen wakes watchers for other processes' commits, until the connection fails.
func (m *replicaMonitor) listen(ctx context.Context) error {
	conn, err := connectSession(ctx, m.postgres)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	const subscribe = `SELECT pg_advisory_lock_shared(` + servingLock + `);
		DO $$ BEGIN EXECUTE format('LISTEN %I', 'countersign ' || current_schema()); END $$`
	if _, err := conn.Exec(ctx, subscribe); err != nil {
		return err
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		m.receive(notification.Payload)
	}
}

// receive wakes the watchers of the topics in a notification from broadcast. If the notification has none, or an
// earlier one was lost, anything may have changed, so it wakes every watcher.
func (m *replicaMonitor) receive(payload string) {
	fields := strings.Fields(payload)
	if len(fields) < 2 {
		m.signals.wakeAll()
		return
	}
	number, _ := strconv.ParseInt(fields[0], 10, 64)
	sender, topics := fields[1], fields[2:]
	previous := m.received.Swap(number)
	if number > previous+1 {
		m.signals.wakeAll()
		return
	}
	if sender == m.Replica {
		return // The writer has woken this process's watchers already.
	}
	for _, topic := range topics {
		m.Signal(Topic(topic))
	}
}
