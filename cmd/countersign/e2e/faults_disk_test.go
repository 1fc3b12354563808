//go:build faults && linux

package e2e

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test fills the disk under a running gateway.

const diskSize = 128 << 20

// A smallDisk is a tmpfs on an installation's data folder, which something else can fill.
type smallDisk struct {
	t      *testing.T
	filler *os.File
}

func mountSmallDisk(in *installation) smallDisk {
	in.t.Helper()
	assert.NoError(in.t, os.Mkdir(in.data, 0o700))
	if err := unix.Mount("tmpfs", in.data, "tmpfs", 0, "size=128m,mode=0700"); err != nil {
		in.t.Fatalf("this test mounts a small tmpfs on its own temporary folder, which needs root: %v", err)
	}
	in.t.Cleanup(func() { assert.NoError(in.t, unix.Unmount(in.data, unix.MNT_DETACH)) })
	filler, err := os.OpenFile(filepath.Join(in.data, "filler"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	assert.NoError(in.t, err)
	in.t.Cleanup(func() { _ = filler.Close() })
	return smallDisk{in.t, filler}
}

func (d smallDisk) fillToTheLastByte() {
	d.t.Helper()
	if _, err := io.CopyN(d.filler, letters{}, diskSize); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
}

// leave fills the disk until only some bytes are free.
func (d smallDisk) leave(free int64) {
	d.t.Helper()
	var disk unix.Statfs_t
	assert.NoError(d.t, unix.Fstatfs(int(d.filler.Fd()), &disk))
	_, err := io.CopyN(d.filler, letters{}, int64(disk.Bavail)*disk.Bsize-free) //nolint:gosec // the disk is small
	assert.NoError(d.t, err)
}

var (
	revokeForm = regexp.MustCompile(`(/grants/[^/"]+/revoke)`)
	nonceInput = regexp.MustCompile(`name="form_nonce" value="([^"]+)"`)
)

func TestFaultAFullDiskRefusesCallsAndLetsPeopleSayNo(t *testing.T) {
	t.Run("capture stops first", captureStopsBeforeCallsDo)
	in := installFrom(t, shippedBinary)
	disk := mountSmallDisk(in)
	var runs atomic.Int32
	r := newRig(in, func(a arrival) {
		runs.Add(1)
		a.done()
	})
	r.serve()
	approver := r.enrol(controller)
	var requests []string
	for _, note := range []string{"a", "b", "c"} {
		requests = append(requests, r.call(r.usual, "refund", note).expect(t, held).request)
	}
	boxed := r.call(r.busy, "refund", "boxed").expect(t, held).request
	approver.post("/requests/"+boxed+"/approve", map[string][]string{"validity": {"15m"}}).accepted()
	awaitRefusal := func() {
		eventually(t, "the disk to be named", func() bool {
			return r.call(r.usual, "balance", "").has("disk is nearly full")
		})
		before := runs.Load()
		r.call(r.busy, "refund", "boxed").expect(t, "disk is nearly full")
		assert.Equal(t, runs.Load(), before, "runs")
	}

	disk.leave(8 << 20)
	awaitRefusal()
	approver.deny(requests[0], "nearly full").accepted()

	// Whatever filled the disk goes on, and takes each byte that comes free.
	disk.fillToTheLastByte()
	approver = &person{in: in, client: r.visitor().client, secret: approver.secret, spent: approver.spent}
	approver.signIn(controller)
	disk.fillToTheLastByte()
	// A browser's form has a nonce, which takes two more writes.
	nonce := firstGroup(nonceInput, []byte(approver.get("/requests/"+requests[1]).is(http.StatusOK)))
	approver.post("/requests/"+requests[1]+"/deny", url.Values{"reason": {"full"}, "form_nonce": {nonce}}).accepted()
	disk.fillToTheLastByte()
	approver.post(firstGroup(revokeForm, []byte(approver.get("/grants").is(http.StatusOK))), nil).accepted()
	awaitRefusal()

	r.process.stop()
	disk.fillToTheLastByte()
	r.serve()
	disk.fillToTheLastByte()
	approver.deny(requests[2], "after a restart").accepted()
	awaitRefusal()

	disk.fillToTheLastByte()
	r.run("pause", "--reason", "on a full disk")

	assert.NoError(t, disk.filler.Truncate(0))
	eventually(t, "the pause to be named", func() bool { return r.call(r.usual, "balance", "").has("on a full disk") })
	r.run("unpause")
	eventually(t, "calls to run again", func() bool { return r.call(r.usual, "balance", "").has(ran) })
	for note, reason := range map[string]string{"a": "nearly full", "b": "full", "c": "after a restart"} {
		r.call(r.usual, "refund", note).expect(t, `"approval_status":"denied"`).expect(t, reason)
	}
	r.call(r.busy, "refund", "boxed").expect(t, `"approval_status":"revoked"`)
	r.call(r.busy, "refund", "boxed").expect(t, held)

	// The reserve is back, and a disk that fills all at once is no different.
	eventually(t, "the reserve to be laid down again", func() bool {
		reserve, err := os.Stat(filepath.Join(in.data, "reserve"))
		return err == nil && reserve.Size() == diskSize/32
	})
	last := r.call(r.usual, "refund", "d").expect(t, held).request
	disk.fillToTheLastByte()
	approver.deny(last, "at once").accepted()
	r.run("audit", "verify")
	assert.Equal(t, len(r.log().where("event", "mcp.tool.started")), int(runs.Load()), "runs on record")
}
