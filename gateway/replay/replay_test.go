package replay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/replay"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// A shop has the low tools read and refund, the high tool wipe, and two agents with a user each.
type shop struct {
	*gatewaytest.Tenant
	t          testing.TB
	admin      *config.User
	ann, bruno access.Principal
}

func newShop(t testing.TB) *shop {
	t.Helper()
	s := &shop{Tenant: gatewaytest.New(t), t: t}
	s.admin = s.AddUser("admin@example.com", config.Admin)
	s.AddUser("controller@example.com", config.Manager, "finance")
	s.AddUser("treasurer@example.com", config.Manager, "finance")
	s.AddServer(&config.Server{
		Name: "shop", Catalog: gatewaytest.Catalog("read", "refund", "wipe"),
		Tools: map[string]config.ToolRule{"re*": {Risk: config.Low}, "wipe": {Risk: config.High}},
	})
	s.ann = s.Principal(s.AddAgent("ann-bot", s.AddUser("ann@example.com", config.Employee)))
	s.bruno = s.Principal(s.AddAgent("bruno-bot", s.AddUser("bruno@example.com", config.Employee)))
	return s
}

func event(name string, p access.Principal, tool string) audit.Event {
	e := audit.ByAgent(name, p)
	e.Server = "shop"
	e.Tool = tool
	return e
}

// passed records calls that needed no approval. Their arguments are captured, unless they are empty.
func (s *shop) passed(calls int, p access.Principal, tool, arguments string) {
	s.t.Helper()
	keeper := capture.NewKeeper(s.DB, config.DefaultLimits())
	s.Write(func(tx *store.Tx) error {
		for range calls {
			call := capture.Call{TenantID: s.ID, AgentID: p.Agent.ID, ID: store.NewID("call"), KeepFor: replay.DefaultPeriod}
			for _, name := range []string{audit.ToolStarted, audit.ToolExecuted} {
				e := event(name, p, tool)
				e.CallID = call.ID
				assert.NoError(s.t, audit.Append(tx, e))
			}
			if arguments != "" {
				assert.NoError(s.t, keeper.Keep(s.t.Context(), tx, call, capture.Arguments, []byte(arguments)))
			}
		}
		return nil
	})
}

// question asks what an edit of the configuration would have done.
func (s *shop) question(edit func(*config.Tenant)) replay.Question {
	s.t.Helper()
	present := assert.Must(s.Snapshot().Normalized())
	draft := present.Clone()
	edit(draft)
	return replay.Question{Before: present, After: snapshot.Unsaved(draft), Period: replay.DefaultPeriod}
}

func (s *shop) ask(actor access.Actor, question replay.Question) *replay.Report {
	s.t.Helper()
	report, err := replay.Run(s.t.Context(), s.DB, actor, question)
	assert.NoError(s.t, err)
	return report
}

func (s *shop) replay(edit func(*config.Tenant)) *replay.Report {
	s.t.Helper()
	return s.ask(s.Actor(s.admin), s.question(edit))
}

func policyOn(tool, when string, confirmation config.Confirmation) *config.Policy {
	return &config.Policy{
		Name: "on " + tool, Server: "shop", Tools: []string{tool}, When: when, Confirmation: confirmation,
		Approvers: []config.Approver{"group:finance"},
	}
}

func adding(p *config.Policy) func(*config.Tenant) {
	return func(t *config.Tenant) { t.Policies = append(t.Policies, p) }
}

func rows(list []replay.Row) string {
	text := ""
	for _, row := range list {
		text += fmt.Sprintf("%s: %s; ", row.Name, row.Counts)
	}
	return text
}

func TestAConditionIsJudgedOnKeptArgumentsAndTheRestAreCountedApart(t *testing.T) {
	s := newShop(t)
	s.passed(3, s.ann, "refund", `{"amount":5000}`)
	s.passed(600, s.ann, "refund", `{"amount":5}`)
	s.passed(1, s.bruno, "refund", `{"amount":"much"}`) // in doubt, so it would be held
	s.passed(4, s.bruno, "refund", "")
	s.passed(9, s.bruno, "read", "")

	report := s.replay(adding(policyOn("refund", "args.amount > 1000", config.FourEyes)))
	assert.Equal(t, report.Opening(), "This can affect 1 tool, which had 608 calls in the last 30 days.")
	assert.Equal(t, report.InForce.Total, replay.Counts{MoreHolds: 4})
	assert.Equal(t, rows(report.InForce.ByTool), "refund on shop: 4 more holds; ")
	assert.Equal(t, rows(report.InForce.ByPerson), "ann@example.com: 3 more holds; bruno@example.com: 1 more hold; ")
	assert.Equal(t, rows(report.InForce.ByApprover), "group:finance: 4 more holds; ")
	assert.Equal(t, fmt.Sprint(report.NotKept), "[{shop refund 4}]")
	assert.Equal(t, report.IfEnforced, nil)

	read := s.Events(audit.Filter{Event: replay.ArgumentsRead})
	assert.Equal(t, len(read), 1)
	assert.Equal(t, fmt.Sprint(read[0].UserID, read[0].Tool, read[0].Count), fmt.Sprint(s.admin.ID, "refund", 604))
}

func TestArgumentsAreNotNeededWhereTheRequesterDecides(t *testing.T) {
	s := newShop(t)
	s.passed(2, s.ann, "refund", "")
	s.passed(5, s.bruno, "refund", "")

	report := s.replay(adding(policyOn("refund", `requester.agent == "ann-bot"`, config.Confirm)))
	assert.Equal(t, rows(report.InForce.ByPerson), "ann@example.com: 2 more holds; ")
	assert.Equal(t, len(report.NotKept), 0)

	report = s.replay(adding(policyOn("refund", `has(args.amount) && requester.agent == "ann-bot"`, config.Confirm)))
	assert.Equal(t, report.InForce.Total, replay.Counts{})
	assert.Equal(t, fmt.Sprint(report.NotKept), "[{shop refund 2}]")
	assert.Equal(t, len(s.Events(audit.Filter{Event: replay.ArgumentsRead})), 0)
}

func TestEachCallCountsOnceWhateverItsRecords(t *testing.T) {
	s := newShop(t)
	ofRequest := func(name, id, reason string) audit.Event {
		e := event(name, s.ann, "wipe")
		e.ConfirmationID = id
		e.Reason = reason
		return e
	}
	coveredLater := ofRequest(audit.Covered, "req_2", "")
	coveredLater.WaitedMS = new(int64(7))
	s.Record(
		ofRequest(audit.ToolHeld, "req_1", ""), ofRequest(audit.ToolHeld, "req_1", approval.Repeat),
		ofRequest(audit.Approved, "req_1", ""), ofRequest(audit.ToolStarted, "req_1", ""),
		ofRequest(audit.ToolExecuted, "req_1", ""),
		ofRequest(audit.ToolHeld, "req_2", ""), coveredLater,
		ofRequest(audit.Covered, "req_3", ""), ofRequest(audit.ToolStarted, "req_3", ""),
		ofRequest(audit.ToolRefused, "", "too many calls"), event(audit.PreviewStarted, s.ann, "wipe"),
	)

	report := s.replay(adding(policyOn("wipe", "", config.NoConfirmation)))
	assert.Equal(t, report.InForce.Total, replay.Counts{FewerHolds: 3})
	assert.Equal(t, rows(report.InForce.ByApprover), "admins: 3 fewer holds; ")

	report = s.replay(adding(policyOn("wipe", "", config.FourEyes)))
	assert.Equal(t, report.InForce.Total, replay.Counts{OtherApproval: 3})
	assert.Equal(t, rows(report.InForce.ByApprover), "admins: 3 fewer holds; group:finance: 3 more holds; ")

	tooFew := policyOn("wipe", "", config.FourEyes)
	tooFew.Approvers = []config.Approver{"controller@example.com"}
	assert.Equal(t, s.replay(adding(tooFew)).InForce.Total, replay.Counts{FewerHolds: 3, MoreRefusals: 3})
}

func TestRefusalsByAPolicyCountWithTheirFloods(t *testing.T) {
	s := newShop(t)
	s.AddPolicy(policyOn("read", "", config.NotAllowed))
	refused := event(audit.ToolRefused, s.ann, "read")
	refused.Reason = snapshot.Judge(s.ann, s.Snapshot().Server("shop").Tool("read"), nil).Refusal.Reason
	flood := refused
	flood.Count = 40
	s.Record(refused, flood)

	report := s.replay(func(t *config.Tenant) { t.Policies = nil })
	assert.Equal(t, report.InForce.Total, replay.Counts{FewerRefusals: 41})
}

func TestOnlyThePeriodsCallsByPresentAgentsAreReplayed(t *testing.T) {
	s := newShop(t)
	s.passed(7, s.ann, "read", "")
	s.Clock.Advance(31 * 24 * time.Hour)
	s.passed(2, s.ann, "read", "")
	gone := s.bruno
	gone.Agent = &config.Agent{Meta: config.Meta{ID: "agt_gone"}}
	s.passed(3, gone, "read", "")

	report := s.replay(adding(policyOn("read", "", config.Confirm)))
	assert.Equal(t, report.InForce.Total, replay.Counts{MoreHolds: 2})
	assert.Equal(t, fmt.Sprint(report.Notes()), "[Left out: 3 calls by agents that no longer exist.]")
}

func TestObserveModeIsComparedAsSetAndAsEnforced(t *testing.T) {
	s := newShop(t)
	s.Edit(func(t *config.Tenant) { t.Servers[0].Mode = config.Observe })
	s.passed(5, s.ann, "wipe", "")
	s.passed(2, s.ann, "refund", "")

	report := s.replay(adding(policyOn("refund", "", config.Confirm)))
	assert.Equal(t, report.InForce.Total, replay.Counts{})
	assert.Equal(t, report.IfEnforced.Total, replay.Counts{MoreHolds: 2})

	report = s.replay(func(t *config.Tenant) { t.Servers[0].Mode = "" })
	assert.Equal(t, rows(report.InForce.ByTool), "wipe on shop: 5 more holds; ")
	assert.Equal(t, report.IfEnforced, nil)
}

func TestAChangeToOnePersonLeavesTheCallsOfOthersAlone(t *testing.T) {
	s := newShop(t)
	s.AddPolicy(policyOn("refund", `"interns" in requester.groups || args.amount > 1000`, config.Confirm))
	s.passed(2, s.ann, "refund", `{"amount":5}`)
	s.passed(6, s.bruno, "refund", "")

	report := s.replay(func(t *config.Tenant) { config.ByID(t.Users, s.ann.User.ID).Groups = []string{"interns"} })
	assert.Equal(t, rows(report.InForce.ByPerson), "ann@example.com: 2 more holds; ")
	assert.Equal(t, len(report.NotKept), 0)
	assert.Equal(t, s.replay(func(*config.Tenant) {}).AffectedTools, 0)
}

func TestLosingAnApproverRefusesTheCallsThatAConditionHolds(t *testing.T) {
	s := newShop(t)
	s.AddPolicy(policyOn("refund", "args.amount > 1000", config.FourEyes))
	s.passed(2, s.ann, "refund", `{"amount":5000}`)
	s.passed(6, s.ann, "refund", `{"amount":5}`)

	report := s.replay(func(t *config.Tenant) { config.Find(t.Users, "treasurer@example.com").Disabled = true })
	assert.Equal(t, report.InForce.Total, replay.Counts{FewerHolds: 2, MoreRefusals: 2})
}

func TestRemovingAnAgentRefusesItsCalls(t *testing.T) {
	s := newShop(t)
	s.passed(2, s.ann, "read", "")
	s.passed(5, s.bruno, "read", "")

	report := s.replay(func(t *config.Tenant) { t.Agents = []*config.Agent{config.Find(t.Agents, "ann-bot")} })
	assert.Equal(t, rows(report.InForce.ByPerson), "bruno@example.com: 5 more refusals; ")
	assert.Equal(t, report.ByRemovedAgents, 0)
}

func TestArgumentsAreReadOnlyAfterAStepUp(t *testing.T) {
	s := newShop(t)
	s.passed(3, s.ann, "refund", `{"amount":5000}`)
	question := s.question(adding(policyOn("refund", "args.amount > 1000", config.Confirm)))
	actor := s.Actor(s.admin)
	s.Clock.Advance(access.StepUpLasts + time.Second)

	report := s.ask(actor, question)
	assert.Equal(t, report.Unread, 3)
	assert.Equal(t, len(report.Sections()), 0)
	assert.Equal(t, len(s.Events(audit.Filter{Event: replay.ArgumentsRead})), 0)

	script := s.Actor(s.admin)
	script.Token = &access.APIToken{}
	for _, refused := range []access.Actor{s.Actor(s.ann.User), script} {
		_, err := replay.Run(t.Context(), s.DB, refused, question)
		assert.Equal(t, fault.CodeOf(err), fault.Forbidden)
	}
}

func TestAQuickReplaySaysThatItHasNotSeenAllCalls(t *testing.T) {
	s := newShop(t)
	s.passed(4000, s.ann, "read", "")
	s.passed(5, s.ann, "refund", fmt.Sprintf(`{"amount":5000,"note":"%0600000d"}`, 0))

	for _, p := range []*config.Policy{
		policyOn("read", "", config.Confirm), policyOn("refund", "args.amount > 1000", config.Confirm),
	} {
		question := s.question(adding(p))
		full := s.ask(s.Actor(s.admin), question)
		question.Quick = true
		quick := s.ask(s.Actor(s.admin), question)
		assert.Equal(t, full.Unfinished, false)
		assert.Equal(t, quick.Unfinished, true)
		assert.Equal(t, quick.InForce.Total.MoreHolds, quick.Calls)
		assert.Equal(t, 0 < quick.Calls && quick.Calls < full.Calls, true, p.Name)
	}
}

func BenchmarkReplay(b *testing.B) {
	const calls = 20_000
	s := newShop(b)
	s.passed(calls, s.ann, "refund", `{"amount":5000,"order":"A-1042","note":"the parcel did not arrive"}`)
	for _, when := range []string{"", "args.amount > 1000"} {
		for _, quick := range []bool{false, true} {
			question := s.question(adding(policyOn("refund", when, config.FourEyes)))
			question.Quick = quick
			b.Run(fmt.Sprintf("calls=%d/condition=%t/quick=%t", calls, when != "", quick), func(b *testing.B) {
				for b.Loop() {
					s.ask(s.Actor(s.admin), question)
				}
			})
		}
	}
}
