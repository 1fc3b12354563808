package proof_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover exports in JSON Lines, and their verification.

// signed starts the last member of a line that has a checkpoint.
const signed = `,"checkpoint":`

// export returns the fixture's log in JSON Lines.
func (f *fixture) export(e proof.Export) string {
	var out strings.Builder
	e.TenantID, e.Format = f.ID, proof.JSONLines
	if err := f.signer.Export(f.t.Context(), &out, e); err != nil {
		f.t.Fatal(err)
	}
	return out.String()
}

// verify checks the export that the lines make up.
func verify(check proof.ExportCheck, lines ...string) error {
	return errOf(check.Verify(strings.NewReader(strings.Join(lines, ""))))
}

func TestEachLineHashesToItsHash(t *testing.T) {
	f := newFixture(t)
	f.add(audit.Event{Event: "one", Reason: "two\nlines \xff", After: []byte(`{"a":1,"hash":"x"}`)},
		audit.Event{Event: "two", After: []byte(`{"a":1,"hash":"x"}`)})
	lines := slices.Collect(strings.Lines(f.export(proof.Export{})))
	for _, line := range lines {
		cut := strings.LastIndex(line, `,"hash":"`)
		if !strings.HasPrefix(line[cut:], fmt.Sprintf(`,"hash":"%x"`, sha256.Sum256([]byte(line[:cut]+"}")))) {
			t.Errorf("%s does not hash to itself", line)
		}
	}
	if err := verify(proof.ExportCheck{}, lines...); err != nil || len(lines) != 2 {
		t.Errorf("%d lines: %v", len(lines), err)
	}
}

func TestAnExportShowsEveryChange(t *testing.T) {
	f := newFixture(t)
	f.calls(5)
	l := slices.Collect(strings.Lines(f.export(proof.Export{})))
	check := proof.ExportCheck{Pinned: f.signer.Key()}
	if err := verify(check, "\uFEFF", strings.ReplaceAll(strings.Join(l, "\n"), "\n", "\r\n")); err != nil {
		t.Fatal(err)
	}
	brokenAt(t, verify(check, l[0], l[1], strings.Replace(l[2], "refund", "payout", 1), l[3], l[4]), 3, "altered")
	brokenAt(t, verify(check, l[0], l[1], l[3], l[4]), 3, "missing")
	brokenAt(t, verify(check, l[0], l[2], l[1], l[3], l[4]), 2, "missing")
	brokenAt(t, verify(check, l[0], l[1], l[1], l[2], l[3], l[4]), 2, "repeated")
	brokenAt(t, verify(check, l[1:]...), 1, "missing")
	brokenAt(t, verify(check, l[:4]...), 5, "without a checkpoint")
	brokenAt(t, verify(check, l[0], l[1][:90]), 2, "cannot be read")
	brokenAt(t, verify(check, strings.Replace(l[0], "}\n", `,"result":"failed"}`+"\n", 1)), 1, "cannot be read")
	brokenAt(t, verify(check), 1, "missing")
	brokenAt(t, verify(proof.ExportCheck{Pinned: newFixture(t).signer.Key()}, l...), 5, "another installation")

	f.rewrite(2, 5)
	unsigned := f.export(proof.Export{})
	brokenAt(t, verify(check, unsigned), 6, "without a checkpoint")
	_, signature, _ := strings.Cut(l[4], signed)
	brokenAt(t, verify(check, strings.TrimSuffix(unsigned, "}\n"), signed, signature), 1, "up to 5, has been rewritten")
}

func TestResumedExportsVerifyAloneAndTogether(t *testing.T) {
	f := newFixture(t)
	f.calls(3)
	first := f.export(proof.Export{})
	early := f.sign()
	f.calls(300)
	second := f.export(proof.Export{Filter: audit.Filter{After: 3}})
	late := f.sign()
	both := []proof.Checkpoint{early, late}
	for _, err := range []error{
		verify(proof.ExportCheck{Kept: both}, first, second),
		verify(proof.ExportCheck{After: 3, Kept: both}, second),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	brokenAt(t, verify(proof.ExportCheck{Kept: both}, first), 4, "cut off")
	brokenAt(t, verify(proof.ExportCheck{Kept: both}, first), 4, "or the export is older")
	brokenAt(t, verify(proof.ExportCheck{After: 2}, second), 3, "missing")
	refused(t, verify(proof.ExportCheck{After: 4, Kept: both}, second), "before this export starts")
	refused(t, f.signer.CanResume(t.Context(), f.ID, audit.Filter{After: 304}), "ends at record 303")
	if rest := f.export(proof.Export{Filter: audit.Filter{After: 303}}); rest != "" {
		t.Errorf("after the end: %s", rest)
	}
}

func TestEachLineOfALedgerIsSigned(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.calls(2)
		f.add(f.consent())
	}
	l := slices.Collect(strings.Lines(f.export(proof.Export{Ledger: true, Filter: audit.Filter{Event: audit.Approved}})))
	check := proof.ExportCheck{Ledger: true, Pinned: f.signer.Key()}
	if err := verify(check, l...); err != nil || len(l) != 3 {
		t.Fatalf("%d lines: %v", len(l), err)
	}
	brokenAt(t, verify(check, l[1], l[0], l[2]), 3, "out of order")
	brokenAt(t, verify(check, l[0], strings.Replace(l[1], "con_1", "con_2", 1), l[2]), 6, "altered")
	bare, _, _ := strings.Cut(l[0], signed)
	brokenAt(t, verify(check, bare, "}\n", l[1]), 3, "no checkpoint")
}

// A heapGauge notes the most memory that is live while it is written to.
type heapGauge struct {
	writes, bytes int
	most          uint64
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (g *heapGauge) Write(p []byte) (int, error) {
	g.bytes += len(p)
	if g.writes%200 == 0 {
		g.most = max(g.most, liveHeap())
	}
	g.writes++
	return len(p), nil
}

func TestExportsAndTheirCheckStream(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.add(slices.Repeat([]audit.Event{{Event: audit.ToolRefused, Reason: strings.Repeat("no ", 400)}}, 1000)...)
	}
	for _, format := range []proof.Format{proof.CSV, proof.JSONLines} {
		before, gauge := liveHeap(), &heapGauge{}
		r, w := io.Pipe()
		go func() {
			export := proof.Export{TenantID: f.ID, Format: format}
			w.CloseWithError(f.signer.Export(t.Context(), io.MultiWriter(w, gauge), export))
		}()
		if format == proof.CSV {
			assert.Must(io.Copy(io.Discard, r))
		} else if found := assert.Must(proof.ExportCheck{}.Verify(r)); found.Records != 10_000 {
			t.Errorf("verified %d records", found.Records)
		}
		if gauge.bytes < 12<<20 || gauge.most > before+3<<20 {
			t.Errorf("%s: the heap went from %d to %d bytes, for %d written", format, before, gauge.most, gauge.bytes)
		}
	}
}
