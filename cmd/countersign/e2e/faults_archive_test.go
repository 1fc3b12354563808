//go:build faults && linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This file adds kills of archiving and of packing to the crash test, and gives its checks the archived records too.

// archiveEvery is in how many rounds the log is archived once.
const archiveEvery = 4

// archiving is what the crash test knows of its runs of audit archive.
type archiving struct {
	// took is how long the last run that was not killed took.
	took time.Duration
	// These count runs that were killed: with no new file, with a file that the log did not start after yet, and later.
	early, between, late, finished int
}

// packing is what the crash test knows of the starts that it has killed while blocks were due to be packed.
type packing struct {
	// delay follows the moment of the commit: it grows after a kill that came before it, and else it shrinks.
	delay         time.Duration
	before, after int
}

func (c *crashRig) archiveFolder() string { return filepath.Join(c.home, "archive") }

func (c *crashRig) archiveFiles() []string {
	return assert.Must(filepath.Glob(filepath.Join(c.archiveFolder(), "*.jsonl.zst")))
}

func (c *crashRig) archiveCommand() []string {
	return []string{"audit", "archive", "--before", "2999-01-01", "--to", c.archiveFolder()}
}

// archiveAndKill archives all that it may in some rounds, beside the gateway under load. One run in five may finish.
func (c *crashRig) archiveAndKill(round int, random *rand.Rand) {
	if round%archiveEvery != 2 {
		return
	}
	a := &c.archiving
	const countStarts = `SELECT COUNT(*) FROM archives`
	files, starts, began := len(c.archiveFiles()), c.number(countStarts), time.Now()
	run := c.start(c.archiveCommand()...)
	hasEnded := func() bool { return run.endsWithin(100 * time.Microsecond) }
	switch round / archiveEvery % 5 {
	case 0:
		<-run.ended
		a.took = time.Since(began)
	case 1:
		run.endsWithin(time.Duration(random.Int64N(int64(a.took))))
	case 2: // while the file is read back, or the start is moved
		for waiting := true; waiting; {
			waiting = len(c.archiveFiles()) == files && !hasEnded()
		}
		run.endsWithin(time.Duration(random.Int64N(int64(a.took / 20))))
	default: // while the record of that is signed, or the records are deleted
		for waiting := true; waiting; {
			waiting = run.output.String() == "" && !hasEnded()
		}
		run.endsWithin(time.Duration(random.Int64N(int64(a.took / 200))))
	}
	_ = run.cmd.Process.Kill() // It may have ended.
	<-run.ended
	switch {
	case run.cmd.ProcessState.Exited():
		assert.Equal(c.t, run.cmd.ProcessState.ExitCode(), 0, "the exit code of audit archive")
		a.finished++
	case c.number(countStarts) > starts:
		a.late++
	case len(c.archiveFiles()) > files:
		a.between++
	default:
		a.early++
	}
}

// endsWithin waits for the process to end, but no longer than a limit.
func (p *process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// packAndKill runs while the gateway is down. A gateway packs as soon as it starts, so if a block is due, this starts
// one and kills it near that commit.
func (c *crashRig) packAndKill() {
	p := &c.packing
	isDue := func() bool { return c.number(`SELECT MAX(seq) / 256 - MIN(seq) / 256 FROM events`) > 0 }
	for tries := 0; tries < 3 && isDue(); tries++ {
		p.delay = max(p.delay, 20*time.Millisecond)
		starting := c.start("serve", "--listen", "127.0.0.1:0")
		<-time.After(p.delay)
		starting.kill()
		if isDue() {
			p.before++
			p.delay += p.delay / 5
		} else {
			p.after++
			p.delay -= p.delay / 5
		}
	}
}

// log returns the records of the archive's files, and then those that remain. It fails unless each is there once.
func (c *crashRig) log() records {
	remaining := c.installation.log()
	start := assert.Must(strconv.Atoi(remaining[0]["seq"]))
	decoder := assert.Must(zstd.NewReader(nil))
	defer decoder.Close()
	var all records
	for _, path := range c.archiveFiles() {
		if len(all)+1 == start {
			break // A run was killed before it moved the start past this file.
		}
		for line := range bytes.Lines(assert.Must(decoder.DecodeAll(assert.Must(os.ReadFile(path)), nil))) {
			var fields map[string]any
			reader := json.NewDecoder(bytes.NewReader(line))
			reader.UseNumber()
			assert.NoError(c.t, reader.Decode(&fields))
			record := map[string]string{}
			for _, name := range []string{"seq", "event", "result", "callId", "confirmationId", "clientName"} {
				if fields[name] != nil {
					record[name] = fmt.Sprint(fields[name])
				}
			}
			all = append(all, record)
		}
	}
	all = slices.Concat(all, remaining)
	for i, record := range all {
		if record["seq"] != strconv.Itoa(i+1) {
			c.t.Fatalf("record %s is in the place of %d", record["seq"], i+1)
		}
	}
	return all
}

// checkArchives lets a last run finish. It asserts that the files verify and join on, and that the ledger is whole.
func (c *crashRig) checkArchives() {
	c.run(c.archiveCommand()...)
	assert.Contains(c.t, c.run("audit", "verify", "--archive", c.archiveFolder()), "It joins on")
	whole, files := c.log(), len(c.archiveFiles())
	assert.Equal(c.t, len(whole.where("event", "audit.archived")), files, "files on record")
	assert.Equal(c.t, len(assert.Must(os.ReadDir(c.archiveFolder()))), files, "files in the folder, drafts included")
	consents := whole.where("event", "approval.approved").column("seq")
	assert.Equal(c.t, c.installation.log("--ledger").column("seq"), consents, "the ledger")
	ledger := c.write("ledger.jsonl", c.run("audit", "export", "--ledger", "--format", "jsonl"))
	c.run("audit", "verify", "--ledger", ledger)

	a, p := c.archiving, c.packing
	c.t.Logf("archiving: %d runs killed with no new file, %d before the start moved, %d after, %d finished; %d records",
		a.early, a.between, a.late, a.finished, len(whole))
	c.t.Logf("packing: %d starts killed before its commit, %d after", p.before, p.after)
	if *kills >= 100 && (a.between == 0 || a.late == 0 || p.before == 0 || p.after == 0) {
		c.t.Error("the kills never fell on both sides of the commits of archiving and of packing")
	}
}
