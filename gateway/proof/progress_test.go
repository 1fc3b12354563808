package proof_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestVerifyingAndExportingReportTheirProgress(t *testing.T) {
	f := newFixture(t)
	f.add(audit.Event{Event: "one"}, audit.Event{Event: "two"}, audit.Event{Event: "three"})
	reports := map[string]string{}
	note := func(step string, done, total int64) { reports[step] += fmt.Sprintf(" %d/%d", done, total) }

	for _, format := range []proof.Format{proof.CSV, proof.JSONLines} {
		clear(reports)
		export := proof.Export{TenantID: f.ID, Format: format, Progress: note}
		assert.NoError(t, f.signer.Export(t.Context(), io.Discard, export))
		assert.Equal(t, reports["exporting the log"], " 0/2 1/2 2/2")
	}
	f.DB.Progress = note
	assert.Must(f.signer.Verify(t.Context(), f.ID))
	assert.Equal(t, reports["verifying the log"], " 1/3 2/3 3/3")
	assert.Equal(t, reports["verifying the log's index"], " 0/2 1/2 2/2")
}
