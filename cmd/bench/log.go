package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file builds a long log, and measures the commands that read all of it.

const (
	// logSpan is the period that the log's records are spread over.
	logSpan        = 30 * 24 * time.Hour
	callsPerCommit = 2000
	// An agent calls one tool this often before another takes its turn.
	callsInARow = 40
	// One call in consentEvery comes with a consent, for the ledger.
	consentEvery = 500
)

// withLog returns the kept installation, not yet serving, with a log of at least the wanted length.
func (b *bench) withLog(ctx context.Context) (in *installation, length int64, err error) {
	in, err = b.install(ctx, b.keep, holding(b.pending, 0))
	if err != nil {
		return nil, 0, err
	}
	usualPercent := debug.SetGCPercent(1000)
	defer debug.SetGCPercent(usualPercent)
	var behind atomic.Int64 // the part of logSpan that is still to be written
	// The store's time never goes back, so it must not see the present first.
	behind.Store(int64(logSpan))
	clock := func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	err = in.open(ctx, clock, func(db *store.Store, cache *snapshot.Cache, tenant *snapshot.Snapshot) error {
		signer, err := proof.NewSigner(db, slog.Default())
		if err != nil {
			return err
		}
		// Insights, checkpoints and packing keep up with the writing, as they do in a running gateway.
		// That way they read the records while those are still in the page cache.
		insights := insight.New(db, cache, slog.Default())
		written := make(chan struct{}, 1)
		group, writing := errgroup.WithContext(ctx)
		group.Go(func() error {
			for range written {
				if _, err := signer.Sign(writing, tenant.ID); err != nil {
					return err
				}
				if err := insights.CatchUp(writing); err != nil {
					return err
				}
				if err := db.PackLogs(writing); err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() (err error) {
			defer close(written)
			for {
				select {
				case written <- struct{}{}:
				default:
				}
				length, err = audit.Length(writing, db, tenant.ID)
				if err != nil || length >= b.records {
					return err
				}
				behind.Store(int64(float64(logSpan) * (1 - float64(length)/float64(b.records))))
				if err := db.Write(writing, func(tx *store.Tx) error { return appendCalls(tx, tenant) }); err != nil {
					return err
				}
			}
		})
		if err := group.Wait(); err != nil {
			return err
		}
		return db.ShrinkFile(ctx)
	})
	if err != nil {
		in.stop()
	}
	return in, length, err
}

// appendCalls records calls of any tool by any agent, as the gateway would have.
func appendCalls(tx *store.Tx, tenant *snapshot.Snapshot) error {
	decider := tenant.UserByEmail(approver)
	var agent *config.Agent
	var tool string
	for i := range callsPerCommit {
		if i%callsInARow == 0 {
			agent = tenant.Agents[rand.N(len(tenant.Agents))] //nolint:gosec // any spread will do
			tool = otherTool(1 + rand.N(usual.tools-1))       //nolint:gosec // any spread will do
		}
		p, _ := tenant.Requester(agent.ID)
		e := audit.ByAgent(audit.ToolStarted, p)
		e.ClientID = "tok_" + agent.ID[4:]
		e.ClientName = "bench"
		e.CallID = store.NewID("call")
		e.Server = "stub"
		e.Tool = tool
		e.RiskLevel = "high"
		e.Policy = "echo"
		e.PolicyVersion = 1
		e.InputHash = tenant.Hash([]byte(e.CallID))
		e.InputSummary = "text: string (17)"
		e.Authority = audit.NoneNeeded
		e.Result = "running"
		if err := audit.Append(tx, e); err != nil {
			return err
		}

		e.Event = audit.ToolExecuted
		e.Result = "succeeded"
		e.DurationMS = int64(1 + i%50)
		if err := audit.Append(tx, e); err != nil {
			return err
		}
		if i%consentEvery != 0 {
			continue
		}

		e.Event = audit.Approved
		e.Result = "approved"
		e.CallID = ""
		e.ConfirmationID = store.NewID("req")
		statement, err := json.Marshal(audit.Statement{
			Decision: audit.Approve, Tenant: tenant.ID, Approver: decider.ID,
			Requests: []audit.Subject{{ID: e.ConfirmationID, Agent: e.AgentID, Server: e.Server, Tool: e.Tool}},
		})
		if err != nil {
			return err
		}
		e.Consent = &audit.Consent{
			ID:              store.NewID("con"),
			RequesterUserID: e.UserID,
			Method:          config.TOTP,
			ExpiresAt:       tx.Now,
			RunBy:           tx.Now,
			Statement:       string(statement),
		}
		e.UserID, e.UserName = decider.ID, decider.DisplayName()
		if err := audit.Append(tx, e); err != nil {
			return err
		}
	}
	return nil
}

// buildLog only builds the log, so that a later run of pages or export with -keep can start at once.
func (b *bench) buildLog(ctx context.Context) error {
	in, length, err := b.withLog(ctx)
	if err == nil {
		in.stop()
		fmt.Printf("\nThe log has %d records.\n", length)
	}
	return err
}

// export runs the commands that read the whole log.
func (b *bench) export(ctx context.Context) error {
	in, length, err := b.withLog(ctx)
	if err != nil {
		return err
	}
	defer in.stop()
	fmt.Printf("\nReading %d records, two commands at a time\n%-28s %8s %8s %16s %10s\n", length, "", "s", "CPU s",
		"CPU µs a record", "peak MiB")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for _, command := range []string{"audit verify", "audit export --format csv", "audit export --format jsonl"} {
		group.Go(func() error { return in.readLog(ctx, command, length) })
	}
	return group.Wait()
}

// readLog runs a command that reads the whole log, and prints its time and its peak memory.
func (in *installation) readLog(ctx context.Context, command string, length int64) error {
	var lines lineCount
	var complaint strings.Builder
	cmd := in.command(ctx, strings.Fields(command)...)
	began := time.Now()
	cmd.Stdout, cmd.Stderr = &lines, &complaint
	if err := cmd.Start(); err != nil {
		return err
	}
	// Memory is sampled while it runs, because the peak that Wait reports would include this process's own.
	most := 0.0
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		if now, err := mebibytes(cmd.Process.Pid, peak); err == nil {
			most = now
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("countersign %s: %w\n%s", command, err, &complaint)
			}
			if strings.Contains(command, "export") && int64(lines) < length {
				return fmt.Errorf("countersign %s wrote %d lines for %d records", command, lines, length)
			}
			cpu := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			fmt.Printf("%-28s %8.1f %8.1f %16.1f %10.0f\n", command, time.Since(began).Seconds(), cpu,
				cpu*1e6/float64(length), most)
			return nil
		}
	}
}

// A lineCount is a writer that only counts lines.
type lineCount int64

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
