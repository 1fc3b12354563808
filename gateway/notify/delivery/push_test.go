package delivery_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/pushtest"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests are about pushes: who gets them, how often, what they say, and what follows a refusal.

// phone gives a person a device with a push service of its own. The service is on loopback, so the person is made an
// operator.
func (f *fixture) phone(email string) *pushtest.Service {
	f.Edit(func(t *config.Tenant) {
		user := config.Find(t.Users, email)
		user.Role = config.Admin
		user.Operator = true
	})
	service := pushtest.New(f.t, f.dispatcher.PushKey())
	id, userID := notify.NewDeviceID(), f.As(email).User.ID
	f.Write(func(tx *store.Tx) error {
		return tx.InsertDevice(f.t.Context(), store.InsertDeviceParams{
			TenantID: f.ID, ID: id, UserID: userID, Name: "Safari on iPhone", CookieHash: id, EndpointHash: id,
			SealedSubscription: assert.Must(notify.SealSubscription(f.DB.Keys, service.Subscription(), f.ID, userID, id)),
		})
	})
	return service
}

func (f *fixture) approversDevices() []identity.Device {
	return assert.Must(f.Identity.Devices(f.t.Context(), f.As(querytest.Approver), ""))
}

func TestAPushGoesToThoseWhoCanApproveNow(t *testing.T) {
	f := newFixture(t)
	approver, backup, other := f.phone(querytest.Approver), f.phone(querytest.Bystander), f.phone(querytest.Admin)
	f.setBackups("quotes", querytest.Bystander)
	r := f.Bot.Call("payments", "quote", `{"customer":"Ada Lovelace"}`)
	f.after(time.Second)
	push := approver.Got(1)
	assert.Equal(t, push.Title, "Approval needed: quote on payments")
	assert.Equal(t, push.Body, "support-bot asks, for Support. Risk: medium.")
	assert.Equal(t, push.Path, "/requests/"+r.ID)
	assert.Equal(t, push.Header.Get("Urgency"), "high")
	assert.Equal(t, push.TTL, r.ExpiresAt.Sub(f.DB.Now()).Truncate(time.Second))
	omits(t, push.Plain, "Lovelace")

	f.after(time.Hour)
	f.after(time.Second)
	reminder := approver.Got(2)
	assert.Equal(t, reminder.Title, "Still waiting: quote on payments")
	assert.Equal(t, reminder.AnnouncedAt > push.AnnouncedAt, true, "a reminder is news")
	assert.Equal(t, reminder.Header.Get("Authorization"), push.Header.Get("Authorization"), "the token is reused")
	backup.Got(0)

	f.after(time.Hour)
	f.after(time.Second)
	assert.Equal(t, backup.Got(1).Title, "Escalated: quote on payments")
	approver.Got(3)
	other.Got(0)
	assert.Equal(t, len(f.Events(audit.Filter{Event: notify.Sent})), 3, "one record for each kind, not for each device")

	f.Deny(querytest.Bystander, r.ID, "Ada has left")
	f.after(5 * time.Second)
	ended := approver.Got(4)
	assert.Equal(t, ended.Title, "Denied by Design: quote on payments")
	assert.Equal(t, ended.AnnouncedAt, 0, "an end is no news")
	assert.Equal(t, ended.Header.Get("Topic"), push.Header.Get("Topic"))
	assert.Equal(t, ended.Header.Get("Urgency"), "normal")
	omits(t, ended.Plain, "Ada")
	assert.Equal(t, backup.Got(2).Title, "Denied by you: quote on payments")
	other.Got(0)
}

func TestAPushSaysHowARequestEnded(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	unannounced := f.Bot.Refund(amount(1))
	f.withdraw(unannounced)
	f.after(time.Minute)
	phone.Got(0)

	approved := f.Bot.Refund(amount(2))
	f.after(time.Second)
	f.Approve(querytest.Second, approved.ID, 0)
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(2).Title, "Approved by Treasurer: refund on payments")

	withdrawn := f.Bot.Refund(amount(3))
	f.after(time.Second)
	assert.Equal(t, phone.Got(3).Waiting, 1, "after a decision, the next request does not wait")
	f.withdraw(withdrawn)
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(4).Title, "Withdrawn: refund on payments")

	expired := f.Bot.Refund(amount(4))
	f.after(time.Minute)
	f.after(expired.ExpiresAt.Sub(f.DB.Now()))
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(6).Title, "Expired: refund on payments")
}

func TestARequestThatIsOlderThanTheDeviceIsEndedThereToo(t *testing.T) {
	f := newFixture(t)
	older := f.Bot.Refund(amount(1))
	f.after(time.Minute)
	phone := f.phone(querytest.Approver)
	newer := f.Bot.Refund(amount(2))
	f.after(time.Second)
	assert.Equal(t, phone.Got(1).Waiting, 2)

	f.Deny(querytest.Second, newer.ID, "")
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(2).Path, "/requests/"+older.ID)
	f.Approve(querytest.Second, older.ID, 0)
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(3).Title, "Approved by Treasurer: refund on payments")
}

func TestTheFirstOfTwoApprovalsEndsOnlyThatPersonsNotification(t *testing.T) {
	f := newFixture(t)
	first, second := f.phone(querytest.Approver), f.phone(querytest.Second)
	f.Edit(func(t *config.Tenant) {
		p := config.Find(t.Policies, "large refunds")
		p.Confirmation = config.Confirm
		p.Approvers = []config.Approver{querytest.Second}
	})
	r := f.Bot.Refund(amount(5000))
	f.after(time.Second)
	f.Approve(querytest.Approver, r.ID, 0)
	f.after(5 * time.Second)
	assert.Equal(t, first.Got(2).Title, "Approved by you: refund on payments")
	second.Got(1)

	f.Approve(querytest.Second, r.ID, 0)
	f.after(5 * time.Second)
	first.Got(2)
	assert.Equal(t, second.Got(2).Waiting, 0)
}

func TestATabThatHasClearedTheNotificationSavesThePush(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	actor, device := f.As(querytest.Approver), f.approversDevices()[0]
	r := f.Bot.Refund(amount(1))
	f.after(time.Second)
	update := assert.Must(f.dispatcher.TabUpdate(t.Context(), actor, device))
	assert.Equal(t, update.Pushed && !update.EndQueued, true)
	assert.Equal(t, update.Notification.AnnouncedAt, phone.Got(1).AnnouncedAt, "so a device sounds once for both")

	f.Approve(querytest.Approver, r.ID, 0)
	assert.Equal(t, assert.Must(f.dispatcher.TabUpdate(t.Context(), actor, device)).EndQueued, true)
	assert.NoError(t, f.dispatcher.SkipEndedPush(t.Context(), actor, device))
	f.after(time.Minute)
	phone.Got(1)
}

func TestACallThatWasDeniedStaysOutOfNotifications(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	f.Deny(querytest.Second, f.Bot.Refund(amount(1)).ID, "")
	f.Bot.Refund(amount(1))
	f.after(10 * time.Minute)
	again := f.Bot.Refund(amount(1))
	f.Bot.Call("payments", "quote", amount(1))
	f.after(time.Second)
	assert.Equal(t, phone.Got(1).Waiting, 1)

	f.after(time.Hour)
	f.after(time.Second)
	assert.Equal(t, phone.Got(2).Path, "/requests/"+again.ID)
}

func TestABurstFromManyAgentsIsAFewPushes(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	var ids []string
	for i := range 60 {
		ids = append(ids, f.NewAgent(fmt.Sprint("bot-", i), querytest.Requester).Refund(amount(i)).ID)
		f.after(2 * time.Second)
	}
	f.after(2 * time.Minute)
	last := phone.Got(5)
	assert.Equal(t, last.Path, "/requests/"+ids[59])
	assert.Contains(t, last.Body, "60 requests wait for you.")

	for _, id := range ids {
		f.Deny(querytest.Second, id, "")
		f.after(2 * time.Second)
	}
	f.after(5 * time.Second)
	assert.Equal(t, phone.Got(7).Waiting, 0)
}

func TestAPushServicesRefusalsAreHonoured(t *testing.T) {
	// Each refusal is followed by no attempt for quiet, and then by so many pushes.
	for name, c := range map[string]struct {
		status     int
		retryAfter string
		quiet      time.Duration
		delivered  int
		forgotten  bool
	}{
		"429 with a time": {status: 429, retryAfter: "600", quiet: 599 * time.Second, delivered: 1},
		"429":             {status: 429, quiet: 29 * time.Second, delivered: 1},
		"503":             {status: 503, quiet: time.Second, delivered: 1},
		"413":             {status: 413, quiet: time.Hour},
		"403":             {status: 403, quiet: time.Hour},
		"a redirect":      {status: 307, quiet: time.Hour},
		"404":             {status: 404, quiet: time.Hour, forgotten: true},
		"410":             {status: 410, quiet: time.Hour, forgotten: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			phone := f.phone(querytest.Approver)
			phone.Next(status(c.status, "", "Retry-After", c.retryAfter, "Location", phone.Subscription().Endpoint))
			f.Bot.Refund(amount(1))
			f.after(time.Second)
			f.after(c.quiet)
			assert.Equal(t, phone.Attempts(), 1)
			if c.forgotten {
				assert.Equal(t, len(f.approversDevices()), 0)
				assert.Equal(t, len(f.Events(audit.Filter{Event: identity.DeviceRemoved})), 1)
				return
			}
			assert.Contains(t, f.approversDevices()[0].Problem, fmt.Sprint(c.status))
			f.after(time.Second)
			phone.Got(c.delivered)

			f.after(time.Minute)
			f.Bot.Refund(amount(2))
			f.after(time.Second)
			assert.Equal(t, phone.Got(c.delivered+1).Waiting, 2)
			assert.Equal(t, f.approversDevices()[0].Problem, "")
		})
	}
}

func TestASlowPushServiceDelaysNoOtherAndIsSentToOnce(t *testing.T) {
	f := newFixture(t)
	slow, quick := f.phone(querytest.Approver), f.phone(querytest.Second)
	arrived, release := make(chan struct{}), make(chan struct{})
	slow.Next(func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	})
	f.Bot.Refund(amount(1))
	f.Clock.Advance(time.Second)
	done := make(chan error)
	go func() { done <- f.dispatcher.Deliver(t.Context()) }()
	<-arrived
	quick.Await(1)
	assert.NoError(t, f.replica().Deliver(t.Context()))
	close(release)
	assert.NoError(t, <-done)
	assert.Equal(t, slow.Attempts()+quick.Attempts(), 2)
	assert.Equal(t, f.replica().PushKey(), f.dispatcher.PushKey())
}

func TestOnlyAnOperatorsPushReachesAPrivateAddress(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	f.Edit(func(t *config.Tenant) { config.Find(t.Users, querytest.Approver).Operator = false })
	f.Bot.Refund(amount(1))
	f.after(time.Second)
	assert.Equal(t, phone.Attempts(), 0)
	assert.Equal(t, f.approversDevices()[0].Problem, "it has a private address")
}

func TestNoPushIsTriedForALapsedPerson(t *testing.T) {
	f := newFixture(t)
	f.phone(querytest.Approver)
	// An operator is never paused. So a push that is tried shows here as the refusal of its private address.
	f.Edit(func(t *config.Tenant) {
		user := config.Find(t.Users, querytest.Approver)
		user.Operator = false
		t.SignOn = &config.SignOn{Issuer: "https://id.example.com", ClientID: "gate"}
		t.ProviderAccounts = []*config.ProviderAccount{{UserID: user.ID, Issuer: t.SignOn.Issuer, Subject: "1"}}
	})
	f.Bot.Refund(amount(1))
	f.after(time.Second)
	assert.Equal(t, f.approversDevices()[0].Problem, "")

	f.Edit(func(t *config.Tenant) { t.ProviderAccounts[0].AdmittedAt = f.DB.Now() })
	f.Bot.Refund(amount(2))
	f.after(time.Second)
	assert.Equal(t, f.approversDevices()[0].Problem, "it has a private address")
}

func TestTheLongestNamesFitAPush(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	long := strings.Repeat(`"`, config.MaxNameLength)
	tool := strings.Repeat("t", 128)
	f.Edit(func(t *config.Tenant) {
		config.Find(t.Servers, "payments").Catalog = gatewaytest.Catalog(tool)
		config.Find(t.Users, querytest.Requester).Name = long
		config.Find(t.Users, querytest.Second).Name = long
	})
	r := f.NewAgent(long, querytest.Requester).Call("payments", tool, `{}`)
	f.after(time.Second)
	f.Deny(querytest.Second, r.ID, "")
	f.after(5 * time.Second)
	phone.Got(2)
}

func TestADeviceIsTestedOnlyByItsPersonAndNotTooOften(t *testing.T) {
	f := newFixture(t)
	phone := f.phone(querytest.Approver)
	id := f.approversDevices()[0].ID
	test := func(actor access.Actor) string { return fmt.Sprint(f.dispatcher.TestDevice(t.Context(), actor, id)) }
	assert.Contains(t, test(f.As(querytest.Admin)), "no such device")
	assert.Equal(t, test(f.As(querytest.Approver)), "<nil>")
	assert.Equal(t, phone.Got(1).Title, "A test from Countersign")
	assert.Contains(t, test(f.As(querytest.Approver)), "Try again later")

	f.Clock.Advance(time.Second)
	phone.Next(status(403, `{"reason":"BadJwtToken"}`))
	assert.Contains(t, test(f.As(querytest.Approver)), "403 Forbidden", "BadJwtToken")
}
