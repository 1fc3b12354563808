package archive_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/archive"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/insight"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// A fixture is one tenant's log, and a folder for its archive.
type fixture struct {
	*gatewaytest.Tenant
	t      *testing.T
	signer *proof.Signer
	folder string
}

var quiet = slog.New(slog.DiscardHandler)

func newFixture(t *testing.T) *fixture {
	f := &fixture{Tenant: gatewaytest.New(t), t: t, folder: t.TempDir()}
	f.restart()
	return f
}

// restart replaces the Signer, which then remembers nothing but what is stored.
func (f *fixture) restart() { f.signer = assert.Must(proof.NewSigner(f.DB, quiet)) }

// calls records n calls, and packs the log.
func (f *fixture) calls(n int) {
	events := make([]audit.Event, n)
	for i := range events {
		events[i] = audit.Event{Event: audit.ToolStarted, AgentID: "agt_1", Tool: "balance", CallID: store.NewID("call")}
	}
	f.Record(events...)
	assert.NoError(f.t, f.DB.PackLogs(f.t.Context()))
}

// consent records the approval of a request.
func (f *fixture) consent(request string) {
	statement := `{"decision":"approve","tenantId":"` + f.ID + `","userId":"usr_1","validity":"once","requests":[` +
		`{"id":"` + request + `","agentId":"agt_1","server":"payments","tool":"refund","argumentsDigest":"sha256:00"}]}`
	f.Record(audit.Event{
		Event: audit.Approved, UserID: "usr_1", AgentID: "agt_1", Server: "payments", Tool: "refund", ConfirmationID: request,
		Consent: &audit.Consent{ID: "con_" + request, Method: config.Manual, Statement: statement},
	})
}

// fill writes 700 records on one day, of which 101 and 602 are consents, and 300 more on the next. It returns the time
// of the later ones.
func (f *fixture) fill() time.Time {
	f.calls(100)
	f.consent("req_1")
	f.calls(500)
	f.consent("req_2")
	f.calls(98)
	f.Clock.Advance(24 * time.Hour)
	f.calls(299)
	f.consent("req_3")
	return f.DB.Now()
}

func (f *fixture) countInsights() {
	assert.NoError(f.t, insight.New(f.DB, f.Cache, quiet).CatchUp(f.t.Context()))
}

// try archives in files of 300 records, and calls each step after each file.
func (f *fixture) try(before time.Time, steps ...func()) (archive.Result, error) {
	f.countInsights()
	options := archive.Options{Before: before, Folder: f.folder, FileRecords: 300, Done: func(archive.File) {
		for _, step := range steps {
			step()
		}
	}}
	return archive.Run(f.t.Context(), f.DB, f.signer, access.Command(f.ID, "ops"), options)
}

func (f *fixture) archive(before time.Time) archive.Result {
	f.t.Helper()
	result, err := f.try(before)
	assert.NoError(f.t, err)
	return result
}

func (f *fixture) files() []string { return assert.Must(proof.ListArchive(f.folder)) }

func (f *fixture) check(check proof.ArchiveCheck, paths ...string) (proof.Stretch, error) {
	check.Pinned = f.signer.Key()
	var files []proof.ArchiveFile
	for _, path := range paths {
		file, err := proof.DescribeArchiveFile(path)
		if err != nil {
			return proof.Stretch{}, err
		}
		files = append(files, file)
	}
	return check.Verify(f.t.Context(), files)
}

func (f *fixture) export(e proof.Export) string {
	f.t.Helper()
	e.TenantID = f.ID
	e.Format = proof.JSONLines
	var text strings.Builder
	assert.NoError(f.t, f.signer.Export(f.t.Context(), &text, e))
	return text.String()
}

var ledger = proof.Export{Ledger: true, Filter: audit.Filter{Event: audit.Approved}}

func (f *fixture) verify() error { return errOf(f.signer.Verify(f.t.Context(), f.ID)) }

func (f *fixture) status() proof.ChainStatus {
	return assert.Must(proof.NewChainMonitor(f.DB, f.signer).Status(f.t.Context(), f.ID))
}

// tamper runs SQL that the append-only tables would refuse.
func (f *fixture) tamper(statements string, args ...any) {
	f.t.Helper()
	storetest.Unguard(f.t, f.DB.Dir)
	assert.NoError(f.t, storetest.Tamper(f.t, f.DB.Dir, statements, args...))
}

// firstStored returns the first record that the database still has a row for.
func (f *fixture) firstStored() int64 {
	return assert.Must(f.DB.Read.ListEventsAfter(f.t.Context(), f.ID, 0))[0].Seq
}

func errOf[T any](_ T, err error) error { return err }

// refused checks that there is an error with some words.
func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %q", words)
	}
	assert.Contains(t, err.Error(), words...)
}
