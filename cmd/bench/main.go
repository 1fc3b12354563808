// Bench compares a Countersign binary with a bare reverse proxy, both in front of one stub MCP server.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

func main() {
	rounds := flag.Int("rounds", 7, "rounds of each measure")
	length := flag.Duration("time", 3*time.Second, "length of one side of a round")
	connections := flag.Int("connections", 32, "connections for the throughput rounds")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] COUNTERSIGN_BINARY")
		flag.PrintDefaults()
	}
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch role := os.Getenv(roleVariable); {
	case role != "":
		err = servePeer(ctx, role, flag.Arg(0))
	case flag.NArg() != 1 || *rounds < 1 || *length <= 0 || *connections < 1:
		flag.Usage()
		os.Exit(2)
	default:
		err = bench(ctx, flag.Arg(0), plan{*rounds, *length, *connections})
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type plan struct {
	rounds      int
	length      time.Duration
	connections int
}

func bench(ctx context.Context, binary string, p plan) (err error) {
	// The system's temporary folder is often in memory, where a durable write costs nothing.
	dir, err := os.MkdirTemp(filepath.Dir(binary), "bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	stub, err := startPeer(ctx, stubRole, "")
	if err != nil {
		return err
	}
	defer stub.stop()
	proxy, err := startPeer(ctx, proxyRole, stub.url)
	if err != nil {
		return err
	}
	defer proxy.stop()
	installed := installation{binary: binary, dir: dir}
	token, err := installed.configure(ctx, stub.url)
	if err != nil {
		return err
	}
	gateway, err := start(installed.command(ctx, "serve", "--listen", "127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer gateway.stop()

	fmt.Printf("%s/%s, %d cores, %s; %d rounds of %v a side\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), p.rounds, p.length)
	bare, ours := newTarget(proxy.url, token, p.connections), newTarget(gateway.url, token, p.connections)
	for _, m := range []measure{
		{fmt.Sprintf("Calls a second at %d connections", p.connections), p.connections, sample.callsPerSecond},
		{"Median latency at one connection, in µs", 1, sample.medianMicroseconds},
	} {
		if err := m.compare(ctx, p, bare, ours); err != nil {
			return err
		}
	}

	gateway.stop()
	if err := installed.checkLog(ctx, ours.calls.Load()); err != nil {
		return err
	}
	fmt.Printf("\nEvery reply was checked. Each of the gateway's %d calls has both its audit records, and the chain verifies.\n", ours.calls.Load())
	return nil
}

// A measure is one figure, taken under one load.
type measure struct {
	title       string
	connections int
	figure      func(sample) float64
}

// compare prints each round's figures and their medians. Round 0 warms up and does not count.
func (m measure) compare(ctx context.Context, p plan, bare, ours *target) error {
	const row = "%8v %10.0f %12.0f %8.2f\n"
	fmt.Printf("\n%s\n%8s %10s %12s %8s\n", m.title, "round", "proxy", "countersign", "ratio")
	var proxy, gateway, ratios []float64
	for round := range p.rounds + 1 {
		order, figures := []*target{bare, ours}, map[*target]float64{}
		if round%2 == 1 {
			slices.Reverse(order)
		}
		for _, side := range order {
			taken, err := side.load(ctx, m.connections, p.length)
			if err != nil {
				return err
			}
			figures[side] = m.figure(taken)
		}
		if round > 0 {
			ratio := figures[ours] / figures[bare]
			proxy, gateway, ratios = append(proxy, figures[bare]), append(gateway, figures[ours]), append(ratios, ratio)
			fmt.Printf(row, round, figures[bare], figures[ours], ratio)
		}
	}
	fmt.Printf(row, "median", median(proxy), median(gateway), median(ratios))
	return nil
}

func median[T float64 | time.Duration](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
