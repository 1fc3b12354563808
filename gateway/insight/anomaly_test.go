package insight_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/notify/courier"
	"github.com/countersign-mcp/countersign/gateway/report/reporttest"
)

// works makes a call at 09:00, 11:00, 13:00 and 15:00 of so many days.
func (o *office) works(bot *reader, days int) {
	for range days {
		for range 4 {
			bot.call("read", job{})
			o.Clock.Advance(2 * time.Hour)
		}
		o.Clock.Advance(16 * time.Hour)
	}
}

func (r *reader) repeats(times int) {
	for range times {
		r.call("read", job{})
	}
}

// raised lists the kinds so far, the newest first.
func (o *office) raised() string {
	check(o.Insights.CatchUp(o.t.Context()))
	all, _, err := o.Insights.Anomalies(o.t.Context(), o.As(admin), 0)
	check(err)
	var kinds []string
	for _, a := range all {
		kinds = append(kinds, string(a.Kind))
	}
	return strings.Join(kinds, " ")
}

func TestANewAgentRaisesNothing(t *testing.T) {
	o := newOffice(t)
	bot := o.newReader()
	o.works(bot, 6)
	o.Clock.Advance(17 * time.Hour)
	bot.repeats(40)
	bot.call("search", job{})
	equal(t, "raised", o.raised(), "")
}

func TestASteadyAgentRaisesNothing(t *testing.T) {
	o := newOffice(t)
	bot := o.newReader()
	for range 5 { // weeks, each with a weekend, and a batch on two of its days
		for range 2 {
			bot.repeats(31)
			o.works(bot, 2)
		}
		o.works(bot, 1)
		o.Clock.Advance(2*day + 10*time.Minute)
	}
	equal(t, "raised", o.raised(), "")
}

func TestOneEpisodeRaisesOne(t *testing.T) {
	o := newOffice(t)
	bot := o.newReader()
	o.works(bot, 8)
	bot.repeats(29)
	equal(t, "just under the rate", o.raised(), "")
	for range 3 {
		bot.repeats(31)
		equal(t, "in a burst of three hours", o.raised(), "rate")
		o.Clock.Advance(time.Hour)
	}
	for range 18 { // from noon to five in the morning
		bot.call("read", job{})
		o.Clock.Advance(time.Hour)
	}
	equal(t, "after a night's work", o.raised(), "hours rate")

	o.Clock.Advance(3 * time.Hour)
	o.works(bot, 2)
	bot.call("search", job{})
	bot.call("search", job{})
	equal(t, "after a new scope", o.raised(), "scope hours rate")
	bot.repeats(30)
	equal(t, "after another burst", o.raised(), "rate scope hours rate")
	o.scrape(`countersign_anomalies_total{kind="rate",tenant="default"} 2`)
	equal(t, "recent", must(o.Insights.RecentAnomalies(t.Context(), o.As(admin))), 2)
}

func TestARequestShowsItsAgentsAnomaliesToThoseItConcerns(t *testing.T) {
	o := newOffice(t)
	o.works(o.newReader(), 8)
	first, others := o.Bot.Refund(o.fresh()), o.PartnerBot.Call("payments", "quote", o.fresh())
	around := func(email, id string) (text string) {
		for _, a := range must(o.Insights.Around(t.Context(), o.As(email), id)) {
			text += a.Headline() + ". " + a.Detail
		}
		return text
	}
	equal(t, "its approver", around(approver, first.ID), "support-bot used a scope for the first time. It had never made a call that needs payments:write.")
	equal(t, "a bystander", around(reporttest.Bystander, first.ID), "")
	equal(t, "another agent's request", around(approver, others.ID), "")
	o.pass(2 * day)
	equal(t, "two days later", around(approver, o.Bot.Refund(o.fresh()).ID), "")
	_, _, err := o.Insights.Anomalies(t.Context(), o.As(approver), 0)
	equal(t, "the list, for a manager", fault.CodeOf(err), fault.Forbidden)
}

func TestAChannelThatAsksHearsOfAnAnomalyOnce(t *testing.T) {
	o := newOffice(t)
	var heard []string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		heard = append(heard, r.URL.Path+" "+string(must(io.ReadAll(r.Body))))
	}))
	defer hook.Close()
	o.Edit(func(t *config.Tenant) {
		for name, topic := range map[string]config.Topic{"asks": config.Anomalies, "other": config.Referrals} {
			channel := &config.Channel{Name: name, Type: config.Webhook, Alerts: []config.Topic{topic}}
			channel.URL.Value, channel.AllowPrivate = hook.URL+"/"+name, true
			t.Channels = append(t.Channels, channel)
		}
	})
	bot := o.newReader()
	o.works(bot, 8)
	for range 2 {
		bot.call("search", job{})
		o.raised()
		check(courier.New(o.DB, o.Cache, &url.URL{Scheme: "http", Host: "localhost"}, quiet).Deliver(t.Context()))
		o.Clock.Advance(2 * time.Hour)
	}
	if len(heard) != 1 || !strings.HasPrefix(heard[0], "/asks") || !strings.Contains(heard[0], "support-bot used a scope for the first time") {
		t.Errorf("the channels heard %q", heard)
	}
}
