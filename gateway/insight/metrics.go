package insight

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file serves the running totals as Prometheus metrics.

// Metrics returns the handler of /metrics, for all tenants. Every label is a fixed word or a name in the present
// configuration, so an agent cannot add series.
func (s *Service) Metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{s},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: 4, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelError),
	}))
	return mux
}

var (
	toolLabels = []string{"tenant", "server", "tool"}
	gateLabels = []string{"tenant", "server", "tool", "policy"}
)

// describe returns the description of a metric. Its labels are those in labels, followed by more.
func describe(name, help string, labels []string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc("countersign_"+name, help, slices.Concat(labels, more), nil)
}

// A counter is a Prometheus counter that is read from a Tally. Counts has the Count for each value of its last label,
// or under "" if it has no such label.
type counter struct {
	desc   *prometheus.Desc
	counts map[string]Count
}

var (
	gateCounters = []counter{
		{describe("requests_held_total", "Requests that had to wait for a person.", gateLabels), map[string]Count{"": Held}},
		{
			describe(
				"requests_admin_fallback_total",
				"Held requests that went to the admins because nobody else was named.",
				gateLabels,
			),
			map[string]Count{"": Fallback},
		},
		{
			describe("requests_repeated_total", "Requests opened by a call whose last request had expired.", gateLabels),
			map[string]Count{"": Repeated},
		},
		{
			describe("request_outcomes_total", "Held requests, by how their wait ended.", gateLabels, "outcome"),
			map[string]Count{"approved": Approved, "denied": Denied, "expired": Expired, "covered": Covered, "dropped": Dropped},
		},
		{
			describe("approvals_instant_total", "Approvals given within 30 seconds.", gateLabels),
			map[string]Count{"": Instant},
		},
		{
			describe("approvals_abandoned_total", "Approvals that expired because the agent did not come back.", gateLabels),
			map[string]Count{"": Abandoned},
		},
		{
			describe("executions_total", "Gated calls that ran, by what let them.", gateLabels, "authority"),
			map[string]Count{"once": RanOnce, "grant": RanByGrant},
		},
	}
	callCounter = counter{
		describe("calls_total", "Tool calls, gated or not, by how they ended.", toolLabels, "result"),
		callEndings,
	}

	pendingDesc = describe("requests_pending", "Requests that are waiting for a person.", gateLabels)
	waitDesc    = describe("decision_seconds", "Time from a request's opening to its approval or denial.", gateLabels)
	recentDesc  = describe(
		"decision_24h_seconds",
		"The median and 95th percentile of the time to decision, over the last 24 hours.",
		gateLabels,
		"percentile",
	)

	pausedDesc       = describe("paused", "Whether a pause stops the server's calls.", nil, "tenant", "server")
	tenantPausedDesc = describe("tenant_paused", "Whether the whole tenant is paused.", nil, "tenant")

	latencyDesc   = describe("call_seconds", "Time that a server took to answer a tool call.", toolLabels)
	anomaliesDesc = describe("anomalies_total", "Anomalies raised.", nil, "tenant", "kind")
	behindDesc    = describe(
		"insights_behind_records",
		"Records of the log that these metrics do not count yet.",
		nil,
		"tenant",
	)

	// Each bound is on a step of the Histogram, so the buckets are exact.
	waitBounds    = []float64{5, 15, 30, 60, 300, 900, 3600, 4 * 3600, 24 * 3600}
	latencyBounds = []float64{.005, .025, .1, .25, 1, 2.5, 10, 60, 600}
)

// A collector reads the metrics from the database at each scrape. It implements prometheus.Collector.
type collector struct{ *Service }

// Describe sends nothing, since the series come and go with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends the metrics of every tenant. If any cannot be read, the whole scrape fails.
func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	tenants, err := c.cache.All(ctx)
	failures := []error{err}
	for _, tenant := range tenants {
		if !tenant.Deleted {
			failures = append(failures, c.collect(ctx, tenant, out))
		}
	}
	if err := errors.Join(failures...); err != nil {
		c.log.ErrorContext(ctx, "could not read the metrics", "error", err)
		out <- prometheus.NewInvalidMetric(behindDesc, errors.New("the database cannot be read: see the gateway's log"))
	}
}

// collect sends the metrics of one tenant.
func (c collector) collect(ctx context.Context, snap *snapshot.Snapshot, out sink) error {
	c.foldOnce(ctx, snap.ID)
	tools, err := c.configured(ctx, snap, ByTool, time.Time{})
	if err != nil {
		return err
	}
	gates, err := c.configured(ctx, snap, ByGate, time.Time{})
	if err != nil {
		return err
	}
	recent, err := c.configured(ctx, snap, ByGate, last24Hours.start(c.db.Now()))
	if err != nil {
		return err
	}
	raised, err := c.db.Read.CountAnomaliesByKind(ctx, snap.ID)
	if err != nil {
		return fmt.Errorf("counting anomalies: %w", err)
	}
	behind, err := c.uncountedRecords(ctx, snap.ID)
	if err != nil {
		return err
	}

	for _, row := range tools {
		labels := []string{snap.Name, row.Server, row.Tool}
		out.count(callCounter, row, labels)
		out.histogram(latencyDesc, row.Latencies, latencyBounds, labels)
	}
	for _, row := range gates {
		labels := []string{snap.Name, row.Server, row.Tool, row.Policy}
		for _, counter := range gateCounters {
			out.count(counter, row, labels)
		}
		out.gauge(pendingDesc, float64(row.Counts[Held]-row.Sum(Approved, Denied, Expired, Covered, Dropped)), labels...)
		out.histogram(waitDesc, row.Waits, waitBounds, labels)
	}
	for _, row := range recent {
		if row.Waits.Len() > 0 {
			out.gauge(recentDesc, row.Waits.Percentile(50).Seconds(), snap.Name, row.Server, row.Tool, row.Policy, "50")
			out.gauge(recentDesc, row.Waits.Percentile(95).Seconds(), snap.Name, row.Server, row.Tool, row.Policy, "95")
		}
	}
	anomalies := map[string]int64{}
	for _, row := range raised {
		anomalies[row.Kind] = row.Anomalies
	}
	for _, kind := range AnomalyKinds {
		count := anomalies[string(kind)]
		out <- prometheus.MustNewConstMetric(anomaliesDesc, prometheus.CounterValue, float64(count), snap.Name, string(kind))
	}
	out.gauge(behindDesc, float64(behind), snap.Name)
	if err := c.collectObserved(ctx, snap, out); err != nil {
		return err
	}
	out.gauge(tenantPausedDesc, oneIfPaused(snap.OwnPause("")), snap.Name)
	for _, server := range snap.Servers {
		out.gauge(pausedDesc, oneIfPaused(snap.PauseFor(server.Name)), snap.Name, server.Name)
	}
	return c.collectFeeds(ctx, snap, out)
}

func oneIfPaused(pause *config.Pause) float64 {
	if pause == nil {
		return 0
	}
	return 1
}

// configured is Service.rows without the series of tools and policies that no longer exist.
func (c collector) configured(
	ctx context.Context,
	snap *snapshot.Snapshot,
	kind Kind,
	since time.Time,
) ([]*Row, error) {
	rows, err := c.rows(ctx, snap.ID, kind, since)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(rows, func(r *Row) bool {
		return snap.Server(r.Server).Tool(r.Tool) == nil || r.Policy != "" && config.Find(snap.Policies, r.Policy) == nil
	}), nil
}

// A sink is the channel to which a scrape sends its metrics.
type sink chan<- prometheus.Metric

func (out sink) count(c counter, row *Row, labels []string) {
	for word, count := range c.counts {
		values := labels
		if word != "" {
			values = append(slices.Clip(labels), word)
		}
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(row.Counts[count]), values...)
	}
}

func (out sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (out sink) histogram(desc *prometheus.Desc, h Histogram, bounds []float64, labels []string) {
	buckets := map[float64]uint64{}
	for _, bound := range bounds {
		buckets[bound] = uint64(h.Within(time.Duration(bound * float64(time.Second)))) //nolint:gosec // a count
	}
	count := uint64(h.Len()) //nolint:gosec // a count
	out <- prometheus.MustNewConstHistogram(desc, count, h.Total().Seconds(), buckets, labels...)
}
