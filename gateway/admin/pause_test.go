package admin_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check who may start and end a pause, and that nothing else ends one.

func pausesOf(tenant *config.Tenant) string {
	var all []string
	for _, p := range tenant.Pauses {
		all = append(all, p.Key()+": "+p.Reason)
	}
	return strings.Join(all, "; ")
}

func (f *fixture) pauses() string { return pausesOf(&f.Snapshot().Tenant) }

func TestOneAdminPausesWithoutAStepUpAndEndsItWithOne(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	f.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	ctx := t.Context()
	_, err := f.Pause(ctx, f.as("controller@example.com"), "", "mine")
	assert.Equal(t, fault.CodeOf(err), fault.Forbidden)

	stale := f.as("ops@example.com")
	stale.SteppedUpAt = time.Time{}
	assert.Must(f.Pause(ctx, stale, "PayMents", " A key\r\n\thas  leaked\n"))
	assert.Must(f.Pause(ctx, stale, "", "Maintenance"))
	assert.Equal(t, f.pauses(), "*: Maintenance; payments: A key has leaked")
	_, err = f.Unpause(ctx, stale, "", "")
	assert.Equal(t, fault.CodeOf(err), fault.StepUp)

	result := assert.Must(f.Unpause(ctx, f.as("ops@example.com"), "", ""))
	assert.Equal(t, result.Before.Reason+", "+result.Pauses[0].Server, "Maintenance, payments")
	assert.Equal(t, f.pauses(), "payments: A key has leaked")
	started := f.Events(audit.Filter{Event: "pause.started", Server: "payments"})[0]
	assert.Equal(t, started.UserName+": "+started.Reason, "Operations: A key has leaked")
	assert.Equal(t, f.Events(audit.Filter{Event: "pause.ended"})[0].Subject, "pause of all servers")
}

func TestPausingAgainKeepsTheTimeAndUnpausingAgainChangesNothing(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	since := assert.Must(f.Pause(ctx, f.actor, "", "first")).Pauses[0].Since
	f.Clock.Advance(time.Hour)
	before := f.state()
	assert.Must(f.Pause(ctx, access.Command(f.ID, "ada"), "", "first"))
	assert.Equal(t, f.state(), before)
	pause := assert.Must(f.Pause(ctx, access.Command(f.ID, "ada"), "", "second")).Pauses[0]
	assert.Equal(t, pause.By+": "+pause.Reason, "ada: second")
	assert.Equal(t, pause.Since.Equal(since), true)
	assert.Equal(t, f.Events(audit.Filter{Event: "pause.updated"})[0].Reason, "second")

	assert.Must(f.Unpause(ctx, f.actor, "", ""))
	before = f.state()
	assert.Equal(t, assert.Must(f.Unpause(ctx, f.actor, "", "")).Before == nil, true)
	assert.Equal(t, f.state(), before)
}

func TestAPauseRefusesBadInput(t *testing.T) {
	f := newFixture(t)
	f.apply(example, flags{})
	for _, c := range []struct{ server, reason, want string }{
		{"paymnts", "why", `no server named "paymnts"; did you mean "payments"?`},
		{" ", "why", "no server named"},
		{"*", "why", "no server named"},
		{"", "", "needs a reason"},
		{"", " \n\u200b", "needs a reason"},
		{"", strings.Repeat("é", admin.MaxPauseReason+1), "301 characters"},
		{"", "\x1b[2J", "control character"},
		{"", "a\u202eb", "control character"},
		{"", "\xff", "not UTF-8"},
	} {
		_, err := f.Pause(t.Context(), f.actor, c.server, c.reason)
		assert.Contains(t, err.Error(), c.want)
	}
	assert.Equal(t, f.pauses(), "")
	assert.Must(f.Pause(t.Context(), f.actor, "", strings.Repeat("é", admin.MaxPauseReason)))
}

func TestNoChangeOfConfigurationEndsAPause(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.apply(example, flags{})
	exported := f.export()
	assert.Must(f.Pause(ctx, f.actor, "", "all"))
	assert.Must(f.Pause(ctx, f.actor, "files", "one"))
	const both = "*: all; files: one"
	assert.Equal(t, f.export(), exported)
	assert.Equal(t, f.apply(example, flags{prune: true}), "")
	f.apply(f.edited("trust_annotations: true", "trust_annotations: false"), flags{prune: true})
	assert.Equal(t, f.pauses(), both)

	removeFiles := func(d *admin.Draft) { d.Servers = []*config.Server{config.Find(d.Servers, "payments")} }
	assert.NoError(t, f.change(f.actor, removeFiles))
	f.apply(example, flags{prune: true})
	assert.Equal(t, f.pauses(), both, "after the server was removed and added again")

	assert.NoError(t, f.change(f.actor, removeFiles))
	assert.Must(f.Unpause(ctx, f.actor, "Files", ""))
	assert.Equal(t, f.pauses(), "*: all")
}

func TestAgreeingToAnOlderReferralLeavesPausesAlone(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.apply(example, flags{})
	f.AddUser("second@example.com", config.Admin)
	f.EnrolEverybody()
	f.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	assert.Must(f.Pause(ctx, f.actor, "files", "ended since"))
	err := f.change(f.as("ops@example.com"), func(d *admin.Draft) { d.Policies = nil })
	referred, _ := errors.AsType[admin.ReferredError](err)
	assert.Must(f.Unpause(ctx, f.actor, "files", ""))
	assert.Must(f.Pause(ctx, f.actor, "payments", "begun since"))
	assert.NoError(t, f.change(f.as("second@example.com"), func(d *admin.Draft) { d.Agree(referred.ID) }))
	assert.Equal(t, len(f.Snapshot().Policies), 0)
	assert.Equal(t, f.pauses(), "payments: begun since")
}

func TestARestoreEndsNoPause(t *testing.T) {
	tenant := gatewaytest.New(t)
	ctx := t.Context()
	service := admin.New(tenant.DB, tenant.Cache, nil)
	root := access.Command(tenant.ID, "root")
	tenant.AddServer(&config.Server{Name: "ended"})
	tenant.AddServer(&config.Server{Name: "reworded"})
	assert.Must(service.Pause(ctx, root, "ended", "old"))
	assert.Must(service.Pause(ctx, root, "reworded", "old"))
	backup := takeBackup(t, tenant)
	tenant.AddServer(&config.Server{Name: "later"})
	assert.Must(service.Unpause(ctx, root, "ended", ""))
	for _, server := range []string{"", "reworded", "later"} {
		assert.Must(service.Pause(ctx, root, server, "new"))
	}

	r := restoreOver(t, tenant, backup, tenant.DB)
	assert.Equal(t, pausesOf(&r.tenant.Tenant), "*: new; ended: old; later: new; reworded: new")
	assert.Contains(t, strings.Join(r.KeptStopped, "\n"),
		"calls to all servers: stay paused", "calls to the server ended: are paused, as they were at the backup")
}
