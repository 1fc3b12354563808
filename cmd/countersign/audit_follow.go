package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
)

// This file runs audit export --follow.

const (
	// followInterval is how often the log is looked at for new records.
	followInterval = 200 * time.Millisecond
	// followGrace is how long the output has, after a signal, to take the rest of a line.
	followGrace = 2 * time.Second
)

// follow prints a log as it grows. It returns nil on a signal, and when the program that reads its output has ended.
func follow(ctx context.Context, signer *proof.Signer, out io.Writer, export proof.Export) error {
	signal.Ignore(syscall.SIGPIPE) // A write to a closed pipe then fails, instead of killing the process.
	wait := func() bool {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(followInterval):
			file, isFile := out.(*os.File)
			return !isFile || !readerHasLeft(file)
		}
	}
	ended := make(chan error, 1)
	go func() { ended <- signer.Follow(ctx, out, export, wait) }()

	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
		select {
		case err = <-ended:
		case <-time.After(followGrace):
			return errors.New("interrupted while nothing was reading the output, so its last line may be cut short")
		}
	}
	switch {
	case errors.Is(err, syscall.EPIPE):
		return nil
	case errors.As(err, new(proof.ReplacedError)):
		return fmt.Errorf("%w. The records after a restored backup's last one are new, whatever their numbers: "+
			"follow again from the event installation.restored", err)
	case audit.IsArchived(err):
		return fmt.Errorf("%w. Take them from the archive's files, and follow again after the last of them", err)
	default:
		return err
	}
}
