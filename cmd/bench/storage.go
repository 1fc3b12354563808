package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file measures how much is stored for a call that needs no approval.

const (
	storedCalls = 20_000
	// packingTime is long enough for the gateway's job, which runs every second, to pack the calls' records.
	packingTime = 5 * time.Second
)

// A traffic is who makes the calls, and whether each begins a trace of its own.
type traffic struct {
	name   string
	agents int
	traced bool
}

// storage prints the growth of a backup, and of the database itself, for each call.
func (b *bench) storage(ctx context.Context) error {
	const manyAgents = 100
	in, err := b.launch(ctx, "storage", holding(manyAgents*requestsPerAgent, 0))
	if err != nil {
		return err
	}
	defer in.stop()
	before, err := in.backupSize(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nGrowth of a backup over %d calls\n%-40s %12s\n", storedCalls, "", "bytes a call")
	for _, t := range []traffic{
		{name: "One agent", agents: 1},
		{name: "100 agents, in random order", agents: manyAgents},
		{name: "The same, each call with its own trace", agents: manyAgents, traced: true},
	} {
		if err := in.makeCalls(ctx, t, b.connections); err != nil {
			return err
		}
		time.Sleep(packingTime)
		after, err := in.backupSize(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%-40s %12d\n", t.name, (after-before)/storedCalls)
		before = after
	}
	return nil
}

// makeCalls makes storedCalls calls, each with other arguments.
func (in *installation) makeCalls(ctx context.Context, t traffic, connections int) error {
	var made atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range connections {
		group.Go(func() error {
			for id := made.Add(1); id <= storedCalls; id = made.Add(1) {
				caller := in.caller(mathrand.N(t.agents), "echo") //nolint:gosec // any spread will do
				if t.traced {
					ids := make([]byte, 24)
					rand.Read(ids)
					caller.header.Set("Traceparent", fmt.Sprintf("00-%x-%x-01", ids[:16], ids[16:]))
				}
				if err := caller.echo(ctx, id, rand.Text()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (in *installation) backupSize(ctx context.Context) (int64, error) {
	path := filepath.Join(in.dir, "backup")
	if _, err := in.run(ctx, "backup", path); err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), os.Remove(path)
}
