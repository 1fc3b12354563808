package main

import (
	"bufio"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file runs a temporary PostgreSQL, and times the way to it.

// startPostgres starts a server on loopback, with some empty databases. Its URL has no database. The caller stops it.
func startPostgres(ctx context.Context, databases ...string) (server url.URL, stop func(), err error) {
	// The server lasts until the script's input is closed.
	const script = `for name; do createdb "$name" || exit; done
		echo "postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT?sslmode=disable"; cat`
	args := append([]string{"-t", "-o", "fsync=on", "sh", "-c", script, "sh"}, databases...)
	// It is not killed when ctx ends, since it has to remove the server.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "pg_virtualenv", args...) //nolint:gosec // our own names
	// /tmp is often in memory, where a durable write costs nothing. The server's user cannot enter the scratch folder.
	cmd.Env = append(os.Environ(), "TMPDIR=/var/tmp")
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return server, nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return server, nil, err
	}
	if err := cmd.Start(); err != nil {
		return server, nil, fmt.Errorf("this measure needs Debian's postgresql package: %w", err)
	}
	stop = func() {
		_ = input.Close()
		_ = cmd.Wait() // It prints why it failed.
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		address, err := url.Parse(lines.Text())
		if err == nil && strings.HasPrefix(lines.Text(), "postgres://") {
			return *address, stop, nil
		}
	}
	stop()
	return server, nil, fmt.Errorf("PostgreSQL did not start: %s", cmd.ProcessState)
}

// databaseAt returns the URL of one of a server's databases.
func databaseAt(server url.URL, name string) string {
	server.Path = "/" + name
	return server.String()
}

// medianRoundTrip times empty queries to a database, one after another with a pause between, for some time.
func medianRoundTrip(ctx context.Context, database string, length time.Duration) (time.Duration, error) {
	conn, err := pgconn.Connect(ctx, database)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	var times []time.Duration
	for began := time.Now(); len(times) == 0 || time.Since(began) < length; {
		sent := time.Now()
		if err := conn.Ping(ctx); err != nil {
			return 0, err
		}
		times = append(times, time.Since(sent))
		time.Sleep(5 * time.Millisecond)
	}
	return median(times), nil
}
