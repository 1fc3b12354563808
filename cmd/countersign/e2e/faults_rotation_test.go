//go:build faults && linux

package e2e

import (
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This file adds rotations of the key, most of them killed, to the crash test. The calls that the last crash left
// unfinished go on under whichever key the data then has, so the test's checks hold across the rotations too.

// rotateEvery is after how many kills of the gateway a rotation follows.
const rotateEvery = 4

// rotations is what the crash test knows of its rotations.
type rotations struct {
	publicKey, fingerprint string
	// took is how long the last one that was not killed took.
	took time.Duration
	// unsettled is set from a rotation until the gateway has started again.
	unsettled bool
	// These count rotations that were killed before their commit, were killed after it, and were left to finish.
	undone, killedLate, finished int
	wasKilled                    bool
}

// rotateAndKill starts a rotation in some rounds, while the gateway is down. It lets one in five finish.
func (c *crashRig) rotateAndKill(round int, random *rand.Rand) {
	if round%rotateEvery != 0 {
		return
	}
	r := &c.rotations
	if round == 0 {
		r.publicKey = c.run("audit", "key")
		r.fingerprint = c.run("key", "fingerprint")
	}
	newKeys := func() []string { return assert.Must(filepath.Glob(filepath.Join(c.data, "countersign.key.new-*"))) }
	leftOver, began := newKeys(), time.Now()
	rotation := c.start("key", "rotate")
	hasEnded := func() bool {
		select {
		case <-rotation.ended:
			return true
		default:
			return false
		}
	}
	switch round / rotateEvery % 5 {
	case 0:
		<-rotation.ended
		r.took = time.Since(began)
	case 1, 3:
		<-time.After(time.Duration(random.Int64N(int64(r.took))))
	default:
		// The commit and the steps around it are short, and the new key's file shows when they begin.
		for slices.Equal(newKeys(), leftOver) && !hasEnded() {
			<-time.After(100 * time.Microsecond)
		}
		<-time.After(time.Duration(random.Int64N(int64(r.took / 10))))
	}
	_ = rotation.cmd.Process.Kill() // It may have ended.
	<-rotation.ended
	r.wasKilled = !rotation.cmd.ProcessState.Exited()
	if !r.wasKilled {
		assert.Equal(c.t, rotation.cmd.ProcessState.ExitCode(), 0, "the exit code of a rotation")
	}
	r.unsettled = true
}

// afterRotation runs once the gateway serves again. The approver's session must have ended just if the key has changed.
func (c *crashRig) afterRotation() {
	r := &c.rotations
	if !r.unsettled {
		return
	}
	r.unsettled = false
	fingerprint := c.run("key", "fingerprint")
	changed := fingerprint != r.fingerprint
	r.fingerprint = fingerprint
	signedOut := c.approver.get("/account").status == http.StatusSeeOther
	assert.Equal(c.t, signedOut, changed, "the session has ended")
	switch {
	case !changed:
		assert.Equal(c.t, r.wasKilled, true, "a rotation that changed nothing was killed")
		r.undone++
		return
	case r.wasKilled:
		r.killedLate++
	default:
		r.finished++
	}
	// The clock is the real one, and the test cannot wait half a minute for each new code.
	c.sql(`UPDATE authenticator_apps SET spent_step = 0`)
	c.approver.spent = time.Time{}
	c.approver.signIn(controller)
}

// checkRotations asserts that each change of the key is on record once, and that the first public key still verifies.
func (c *crashRig) checkRotations() {
	r := &c.rotations
	c.run("audit", "verify", "--public-key", r.publicKey)
	recorded := len(c.log().where("event", "installation.key_rotated"))
	assert.Equal(c.t, recorded, r.killedLate+r.finished, "rotations on record")
	c.run("key", "rotate") // It fails if any value is under another key than the present one.
	c.t.Logf("rotations: %d killed before their commit, %d after it, %d finished", r.undone, r.killedLate, r.finished)
	if *kills >= 100 && (r.undone == 0 || r.killedLate == 0) {
		c.t.Error("the kills never fell both before a rotation's commit and after it")
	}
}
