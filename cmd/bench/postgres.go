package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/store"
)

// This file measures calls and decisions on PostgreSQL: on loopback, further away, and with two replicas.

const (
	postgresRoundTrip   = time.Millisecond
	postgresConnections = 64

	// Held calls and decisions are timed one at a time, and then several at a time.
	heldAlone, heldTogether = 40, 200
	heldConnections         = 16

	secondTenant = "second"
)

// A deployment is an installation on PostgreSQL, with two tenants and one or more replicas.
type deployment struct {
	*installation
	// first and second have a caller of that tenant at each replica.
	first, second []*target
	stop          func()
}

// postgres has three installations, so that the background work of one replica never holds a lock of another side.
func (b *bench) postgres(ctx context.Context) error {
	server, stopServer, err := startPostgres(ctx, "near", "far", "pair")
	if err != nil {
		return err
	}
	defer stopServer()
	proxy, err := startDelayProxy(ctx, server.Host, postgresRoundTrip)
	if err != nil {
		return err
	}
	defer proxy.stop()
	distant := server
	distant.Host = proxy.address

	near, err := b.deploy(ctx, "near", server, 1)
	if err != nil {
		return err
	}
	defer near.stop()
	far, err := b.deploy(ctx, "far", distant, 1)
	if err != nil {
		return err
	}
	defer far.stop()
	pair, err := b.deploy(ctx, "pair", distant, 2)
	if err != nil {
		return err
	}
	defer pair.stop()

	if err := b.compareDeployments(ctx, near, far, pair); err != nil {
		return err
	}
	fmt.Printf("\nMedian round trip to PostgreSQL, in ms\n%12s %10s %10s\n", "", "idle", "under load")
	if err := near.printRoundTrip(ctx, "loopback"); err != nil {
		return err
	}
	if err := far.printRoundTrip(ctx, "1 ms away"); err != nil {
		return err
	}
	fmt.Printf("\nHeld calls and decisions, at one replica\n%-24s %12s %10s %10s %10s\n",
		"", "connections", "a second", "median ms", "99th ms")
	if err := near.timeHeldCalls(ctx, "loopback"); err != nil {
		return err
	}
	if err := far.timeHeldCalls(ctx, "1 ms away"); err != nil {
		return err
	}

	var total int64
	for _, d := range []*deployment{near, far, pair} {
		d.stop()
		first, second := callsOf(d.first), callsOf(d.second)
		if err := d.checkLog(ctx, first); err != nil {
			return err
		}
		if err := d.checkLog(ctx, second, "--tenant", secondTenant); err != nil {
			return err
		}
		total += first + second
	}
	fmt.Printf("\nEvery reply was checked. Each of the %d passed calls has both its audit records, "+
		"and the chains verify.\n", total)
	return nil
}

// compareDeployments prints the calls a second. It has six sides, so it halves both the rounds and their length.
func (b *bench) compareDeployments(ctx context.Context, near, far, pair *deployment) error {
	short := *b
	short.rounds = max(1, b.rounds/2)
	short.length = b.length / 2
	title := fmt.Sprintf("Calls a second on PostgreSQL at %d connections", postgresConnections)
	sides := []*target{mixOf("loopback", near.first...), mixOf("1 ms away", far.first...)}
	if err := short.compare(ctx, title, postgresConnections, sample.callsPerSecond, sides); err != nil {
		return err
	}
	sides = []*target{
		mixOf("1/1", far.first...),
		mixOf("2/1", pair.first...),
		mixOf("1/2", far.first[0], far.second[0]),
		mixOf("2/2", pair.first[0], pair.first[1], pair.second[0], pair.second[1]),
	}
	title = "The same, 1 ms away, by replicas/tenants"
	return short.compare(ctx, title, postgresConnections, sample.callsPerSecond, sides)
}

// mixOf returns a side whose connections are shared out evenly among some targets.
func mixOf(name string, parts ...*target) *target { return &target{name: name, parts: parts} }

func callsOf(targets []*target) (calls int64) {
	for _, t := range targets {
		calls += t.calls.Load()
	}
	return calls
}

// deploy configures the database with this name, and serves it. The caller stops the deployment.
func (b *bench) deploy(ctx context.Context, name string, server url.URL, replicas int) (*deployment, error) {
	s := holding(heldAlone+heldTogether, 0)
	s.database = databaseAt(server, name)
	in, err := b.install(ctx, "postgres-"+name, s)
	if err != nil {
		return nil, err
	}
	all := []*installation{in}
	d := &deployment{installation: in}
	d.stop = func() {
		for _, replica := range all {
			replica.stop()
		}
	}
	token, err := in.addSecondTenant(ctx)
	for i := 1; i < replicas && err == nil; i++ {
		replica := *in
		replica.dir = fmt.Sprint(in.dir, "-", i)
		all = append(all, &replica)
		err = copyKey(in.data(), replica.data())
	}
	for i := 0; i < len(all) && err == nil; i++ {
		err = all[i].serve(ctx)
	}
	if err != nil {
		d.stop()
		return nil, err
	}
	for _, replica := range all {
		d.first = append(d.first, replica.caller(0, "echo"))
		d.second = append(d.second, newTarget(secondTenant, replica.gateway.url+"/mcp/stub", token, "echo"))
	}
	return d, nil
}

// addSecondTenant adds a tenant that may call the stub's echo, and returns its agent's token.
func (in *installation) addSecondTenant(ctx context.Context) (string, error) {
	yaml := fmt.Sprintf(`
tenant: %s
users:
  - {email: second@example.com, role: admin, scopes: ["stub:*"]}
servers:
  - {name: stub, url: %q}
policies:
  - {name: echo, server: stub, tools: [echo], confirmation: no_confirmation_required}
agents:
  - {name: agent, user: second@example.com, scopes: ["stub:*"], rate_limit: 0}
`, secondTenant, in.stub.url)
	file := filepath.Join(in.dir, "second.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		return "", err
	}
	if _, err := in.run(ctx, "apply", file); err != nil {
		return "", err
	}
	return in.run(ctx, "token", "create", "agent", "--tenant", secondTenant)
}

// copyKey makes the data folder of another replica.
func copyKey(from, to string) error {
	key, err := os.ReadFile(filepath.Join(from, store.KeyFile)) //nolint:gosec // the benchmark's own folder
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, store.KeyFile), key, 0o600) //nolint:gosec // the benchmark's own folder
}

// printRoundTrip prints the round trip that is really achieved, which timers and busy processors lengthen.
func (d *deployment) printRoundTrip(ctx context.Context, label string) error {
	const length = 500 * time.Millisecond
	idle, err := medianRoundTrip(ctx, d.database, length)
	if err != nil {
		return err
	}
	var loaded time.Duration
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		loaded, err = medianRoundTrip(ctx, d.database, length)
		return err
	})
	group.Go(func() error {
		_, err := d.first[0].load(ctx, postgresConnections, length)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%12s %10.2f %10.2f\n", label, milliseconds(idle), milliseconds(loaded))
	return nil
}

var formNonce = regexp.MustCompile(`name="form_nonce" value="([^"]+)"`)

// timeHeldCalls times calls that open a request, the pages of those requests, and the posts that approve them.
func (d *deployment) timeHeldCalls(ctx context.Context, label string) error {
	admin, err := d.enrol(ctx)
	if err != nil {
		return err
	}
	admin.client.Transport = transport
	var agents []*target
	for i := range d.tokens {
		agents = append(agents, d.caller(i, heldTool))
	}
	for _, run := range []struct{ count, connections int }{{heldAlone, 1}, {heldTogether, heldConnections}} {
		paths := make([]string, run.count)
		err := timeEach(ctx, "held call, "+label, run.count, run.connections, func(i int) error {
			id, err := agents[i%len(agents)].hold(ctx)
			paths[i] = "/requests/" + id
			return err
		})
		if err != nil {
			return err
		}
		// A browser posts the nonce of the request's page.
		forms := make([]url.Values, run.count)
		err = timeEach(ctx, "request page, "+label, run.count, run.connections, func(i int) error {
			page, err := admin.read(ctx, paths[i], nil, http.StatusOK)
			if err != nil {
				return err
			}
			nonce := formNonce.FindStringSubmatch(page)
			if nonce == nil {
				return fmt.Errorf("%s has no form", paths[i])
			}
			forms[i] = url.Values{"validity": {"once"}, "form_nonce": {nonce[1]}}
			return nil
		})
		if err != nil {
			return err
		}
		err = timeEach(ctx, "decision, "+label, run.count, run.connections, func(i int) error {
			_, err := admin.read(ctx, paths[i]+"/approve", forms[i], http.StatusSeeOther)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeEach does something a number of times, over some connections at once, and prints its rate and latency.
func timeEach(ctx context.Context, label string, count, connections int, do func(i int) error) error {
	times := make([]time.Duration, count)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connections)
	began := time.Now()
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error {
			sent := time.Now()
			err := do(i)
			times[i] = time.Since(sent)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	fmt.Printf("%-24s %12d %10.0f %10.1f %10.1f\n", label, connections, float64(count)/time.Since(began).Seconds(),
		milliseconds(median(times)), milliseconds(percentile99(times)))
	return nil
}
