// Bench measures a Countersign binary from outside, in front of a stub MCP server.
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
	"strconv"
	"strings"
	"time"
)

// A bench is one run: its flags, and a folder that is removed afterwards.
type bench struct {
	binary, scratch string

	rounds, connections          int
	length                       time.Duration
	other, otherToken, otherTool string
	waiting, pending, samples    int
	records                      int64
	keep                         string
	people, servers              int
}

// A measure is one thing that -measures can ask for.
type measure struct {
	name string
	take func(*bench, context.Context) error
}

var measures = []measure{
	{"calls", (*bench).calls},
	{"policies", (*bench).policies},
	{"large", (*bench).large},
	{"memory", (*bench).memory},
	{"prompt", (*bench).prompt},
	{"changes", (*bench).changes},
	{"storage", (*bench).storage},
	{"log", (*bench).buildLog},
	{"pages", (*bench).pages},
	{"export", (*bench).export},
	{"archive", (*bench).archive},
	{"company", (*bench).company},
	{"postgres", (*bench).postgres},
	{"mask", (*bench).mask},
	{"pace", (*bench).pace},
}

func main() {
	var b bench
	var known []string
	for _, m := range measures {
		known = append(known, m.name)
	}
	names := flag.String("measures", "calls", "all, or some of these with commas between: "+strings.Join(known, ", "))
	stubPort := flag.Int("stub", 0,
		"only serve the stub, on this `port` of 127.0.0.1, for another gateway to stand in front of")
	flag.IntVar(&b.rounds, "rounds", 7, "rounds of each comparison")
	flag.DurationVar(&b.length, "time", 3*time.Second, "length of one side of a round")
	flag.IntVar(&b.connections, "connections", 32, "connections for the throughput rounds")
	flag.StringVar(&b.other, "other", "", "the MCP `URL` of another running gateway, as one more side of calls")
	flag.StringVar(&b.otherToken, "other-token", "", "its bearer token")
	flag.StringVar(&b.otherTool, "other-tool", "echo", "its name for the stub's echo")
	flag.IntVar(&b.waiting, "waiting", 5000, "waiting callers, for memory")
	flag.IntVar(&b.pending, "pending", 10_000, "pending requests, for prompt, changes and pages")
	flag.IntVar(&b.samples, "samples", 200, "requests to time, for prompt")
	flag.Int64Var(&b.records, "records", 5_000_000, "records in the log, for log, pages and export")
	flag.StringVar(&b.keep, "keep", "", "a `folder` to keep that log in, and to reuse it from")
	flag.IntVar(&b.people, "people", 2000, "people, each with an agent, for company")
	flag.IntVar(&b.servers, "servers", 100, "servers, for company")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] COUNTERSIGN_BINARY")
		flag.PrintDefaults()
	}
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	role := os.Getenv(roleVariable)
	allPositive := min(b.rounds, b.connections, b.waiting, b.pending, b.samples, b.people, b.servers) > 0 &&
		b.length > 0 && b.records > 0
	switch {
	case role != "":
		err = servePeer(ctx, role, flag.Arg(0), 0)
	case *stubPort != 0:
		err = servePeer(ctx, stubRole, strconv.Itoa(usual.tools), *stubPort)
	case flag.NArg() != 1 || !allPositive:
		flag.Usage()
		os.Exit(2)
	default:
		err = b.run(ctx, flag.Arg(0), *names)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// choose returns the measures in a list of names with commas between them.
func choose(names string) (chosen []measure, err error) {
	for name := range strings.SplitSeq(strings.ToLower(names), ",") {
		name = strings.TrimSpace(name)
		if name == "all" {
			return measures, nil
		}
		i := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no measure %q: -help lists them", name)
		}
		chosen = append(chosen, measures[i])
	}
	return chosen, nil
}

// run takes the named measures of a binary, one after another.
func (b *bench) run(ctx context.Context, binary, names string) (err error) {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	b.binary, err = filepath.Abs(binary)
	if err != nil {
		return err
	}
	// The scratch folder is beside the binary. The system's temporary folder is often in memory,
	// where a durable write costs nothing.
	b.scratch, err = os.MkdirTemp(filepath.Dir(b.binary), "bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if b.keep == "" {
		b.keep = filepath.Join(b.scratch, "log")
	}
	b.keep, err = filepath.Abs(b.keep)
	if err != nil {
		return err
	}

	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, m := range chosen {
		began := time.Now()
		if err := m.take(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		fmt.Printf("(%s took %v)\n", m.name, time.Since(began).Round(time.Second))
	}
	return nil
}

func median[T float64 | time.Duration](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
