package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file measures audit archive on a long log, beside a gateway that serves calls.

// archivedRecords is the length of that log. It is built anew each time, because archiving uses it up.
const archivedRecords = 1_000_000

// archive prints what archiving the whole log costs, what it does to calls, and the sizes before and after.
func (b *bench) archive(ctx context.Context) error {
	own := *b
	own.keep = "archive"
	own.records = archivedRecords
	in, length, err := own.withLog(ctx)
	if err != nil {
		return err
	}
	defer in.stop()
	if err := in.serve(ctx); err != nil {
		return err
	}
	caller := in.caller(0, "echo")
	idle, err := pacedCalls(ctx, caller, time.After(3*time.Second))
	if err != nil {
		return err
	}
	before := folderMebibytes(in.data(), "countersign.db")

	fmt.Printf("\nArchiving %d records\n%-28s %8s %8s %16s %10s\n", length, "", "s", "CPU s",
		"CPU µs a record", "peak MiB")
	folder := filepath.Join(in.dir, "files")
	in.env = append(in.env, "COUNTERSIGN_TO="+folder)
	ended := make(chan time.Time)
	var group errgroup.Group
	group.Go(func() error {
		defer close(ended)
		return in.readLog(ctx, "audit archive --before 2999-01-01", length)
	})
	beside, callErr := pacedCalls(ctx, caller, ended)
	if err := errors.Join(callErr, group.Wait()); err != nil {
		return err
	}
	fmt.Printf("Database: %.1f MiB before, %.1f MiB after. Files: %.1f MiB.\n",
		before, folderMebibytes(in.data(), "countersign.db"), folderMebibytes(folder, ".zst"))
	fmt.Printf("%-28s %8s %8s %8s\n", "A call, in ms", "median", "p99", "longest")
	printLatencies("before archiving", idle)
	printLatencies("while archiving", beside)
	return nil
}

// pacedCalls makes up to 50 calls a second until it is told to stop, and returns how long each took.
func pacedCalls(ctx context.Context, caller *target, stop <-chan time.Time) ([]time.Duration, error) {
	var latencies []time.Duration
	for {
		sent := time.Now()
		if err := caller.call(ctx); err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Since(sent))
		select {
		case <-stop:
			return latencies, nil
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func printLatencies(name string, latencies []time.Duration) {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	fmt.Printf("%-28s %8.1f %8.1f %8.1f\n",
		name, ms(median(latencies)), ms(percentile99(latencies)), ms(slices.Max(latencies)))
}

// folderMebibytes adds up the sizes of the files in a folder whose names have an ending.
func folderMebibytes(dir, ending string) (total float64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasSuffix(entry.Name(), ending) {
			total += float64(info.Size()) / (1 << 20)
		}
	}
	return total
}
