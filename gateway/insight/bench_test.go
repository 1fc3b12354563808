package insight_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// BenchmarkReadings measures the pages for 500 gated tools that are each used on each of 35 days. Their cost grows
// with the tools in use, and not with the log.
func BenchmarkReadings(b *testing.B) {
	f := querytest.New(b, &url.URL{Scheme: "http", Host: "localhost"})
	tools := make([]string, 500)
	for i := range tools {
		tools[i] = fmt.Sprint("tool", i)
	}
	f.AddServer(&config.Server{Name: "many", Catalog: gatewaytest.Catalog(tools...)})
	random := rand.New(rand.NewPCG(1, 2))
	for range 35 {
		f.Clock.Advance(day)
		f.Write(func(tx *store.Tx) error {
			for i := range 2 * len(tools) {
				e := audit.Event{
					TenantID:   f.ID,
					Server:     "many",
					Tool:       tools[i/2],
					Event:      audit.ToolExecuted,
					Result:     "succeeded",
					DurationMS: random.Int64N(2000),
				}
				assert.NoError(b, audit.Append(tx, e))
				e.Event = audit.Approved
				e.ConfirmationID = "req"
				e.WaitedMS = new(random.Int64N(time.Hour.Milliseconds()))
				assert.NoError(b, audit.Append(tx, e))
			}
			return nil
		})
	}
	began := time.Now()
	assert.NoError(b, f.Insights.CatchUp(b.Context()))
	folded := 35 * 4 * float64(len(tools)) / time.Since(began).Seconds()

	b.Run("figures", func(b *testing.B) {
		for b.Loop() {
			assert.Must(
				f.Insights.Overview(b.Context(), f.As(viewer), insight.Series{}, assert.Must(insight.PeriodNamed("30d"))),
			)
		}
		b.ReportMetric(folded, "records-folded/s")
	})
	b.Run("review", func(b *testing.B) {
		for b.Loop() {
			assert.Must(f.Insights.Review(b.Context(), f.As(viewer), search.Query{}))
		}
	})
}
