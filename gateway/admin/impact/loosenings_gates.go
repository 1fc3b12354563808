package impact

import (
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/guard"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file turns the differences of a looser gate into fingerprints. Referrals store them, so neither the values
// that go into a fingerprint nor their order may change.

// A gateFingerprinter lists how gates differ between two configurations.
// GateDiffs decides which gates are looser, and a gateFingerprinter is asked only about those.
//
// Each difference has a fingerprint of its own. So a pending change has the same fingerprints after an unrelated change
// to the same gate, and new ones if it would now do something else.
type gateFingerprinter struct {
	comparison
	// byDemandPair remembers the differences between two demands, which many tools share.
	byDemandPair map[string][]string
}

func newGateFingerprinter(before, after *snapshot.Snapshot) gateFingerprinter {
	return gateFingerprinter{comparison: newComparison(before, after), byDemandPair: map[string][]string{}}
}

// differences returns the differences of a gate that has become looser. There is always at least one.
func (g gateFingerprinter) differences(diff GateDiff) []string {
	server := g.to.Server(diff.Server)
	oldServer := g.from.servers[server.ID]
	found := fingerprints{config.Fingerprint("server", server.ID)}
	if diff.Tool == "" {
		return append(found, readingDifferences(oldServer, server)...)
	}
	before, after := oldServer.Tool(diff.Tool), server.Tool(diff.Tool)
	if after.Waives && (isClosed(before) || !before.Waives) {
		found.add("observed")
	}
	if isClosed(before) {
		return append(found, g.wholeGate(after))
	}
	found.addIfChanged("risk", before.Risk, after.Risk)
	found.addIfChanged("connection", connectionOf(oldServer), connectionOf(server))
	found.addIfChanged("definition", before.Fingerprint(), after.Fingerprint())
	found.addIfChanged("effects", before.Effects, after.Effects)
	found.addIfChanged("affects", before.Affects, after.Affects)
	found.addIfChanged("destructive", before.Destructive, after.Destructive)
	found.addIfChanged("reversible", before.Reversible, after.Reversible)
	found.addIfChanged("summary", before.Summary, after.Summary)
	found.addIfChanged("display", before.Display, after.Display)
	found.addIfChanged("preview", before.Preview, after.Preview)
	found.addIfChanged("pin", oldServer.Pin, server.Pin)
	found.addEach("scope", droppedScopes(before, after))
	for kind := range before.Bind {
		found.addEach("bind "+kind, without(before.Bind[kind], after.Bind[kind]))
	}
	found.addGuardrails(before.Before(), after.Before())
	found.addGuardrails(before.After(), after.After())

	conditions := conditionsOf(before, after)
	for _, change := range g.requesterChanges(conditions) {
		found.add("requester", change.fact, change.whose, change.value, conditions)
	}
	for _, c := range policy.Cases(before.Rules(), after.Rules()) {
		found = append(found, g.verdictDifferences(c.From, c.To)...)
	}
	return found
}

// wholeGate fingerprints all of the gate of a tool that agents could not call before, since there is nothing to
// compare it with.
func (g gateFingerprinter) wholeGate(tool *snapshot.Tool) string {
	var verdicts fingerprints
	for _, c := range policy.Cases(tool.Rules(), tool.Rules()) {
		verdicts = append(verdicts, g.wholeVerdict(c.To))
	}
	slices.Sort(verdicts)
	return config.Fingerprint("opened",
		tool.Target(), connectionOf(tool.Server), tool.Class, settingsOf(tool.After()), verdicts)
}

// wholeVerdict fingerprints all that a verdict asks, for a call that was refused before.
func (g gateFingerprinter) wholeVerdict(v policy.Verdict) string {
	var demands fingerprints
	for _, d := range v.Demands {
		demands.add(d.When, d.Confirmation, g.demandDifferences(policy.Demand{}, d))
	}
	slices.Sort(demands)
	return config.Fingerprint("verdict", v.Terms, demands)
}

// verdictDifferences compares what one kind of call needs before and after.
func (g gateFingerprinter) verdictDifferences(before, after policy.Verdict) []string {
	if g.verdictLoosenings(before, after) == nil {
		return nil
	}
	if before.Refuses() {
		return []string{g.wholeVerdict(after)}
	}
	var found fingerprints
	for _, asked := range before.Demands {
		stillAsked := func(other policy.Demand) bool { return g.demandLoosenings(asked, other) == nil }
		if slices.ContainsFunc(after.Demands, stillAsked) {
			continue
		}
		// A demand is compared with what its own policy asks afterwards. If that policy no longer applies,
		// every remaining demand takes its place, and it matters that all of those are still there.
		successors := after.Demands
		own := slices.IndexFunc(after.Demands, func(d policy.Demand) bool { return d.PolicyID == asked.PolicyID })
		if own >= 0 {
			successors = after.Demands[own : own+1]
		}
		var remaining fingerprints
		for _, other := range successors {
			remaining.add(other.PolicyID, other.When)
			found = append(found, g.demandDifferences(asked, other)...)
			if other.Confirmation != asked.Confirmation {
				found.add("confirmation",
					asked.PolicyID, asked.Confirmation, other.Confirmation, after.Confirmation())
			}
		}
		slices.Sort(remaining)
		found.add("demand", asked.PolicyID, asked.When, remaining)
	}
	if after.Holds() && g.termsLoosenings(before.Terms, after.Terms) != nil {
		found.addIfChanged("validity", before.Terms.Validity, after.Terms.Validity)
		found.addIfChanged("decide within", before.Terms.DecideWithin, after.Terms.DecideWithin)
		found.addIfChanged("use within", before.Terms.UseWithin, after.Terms.UseWithin)
		found.addIfChanged("use by deadline", before.Terms.UseByDeadline, after.Terms.UseByDeadline)
	}
	return found
}

// demandDifferences returns one fingerprint for each person and each step-up method that a demand accepts and did not
// accept before. The zero Demand accepts nobody.
func (g gateFingerprinter) demandDifferences(before, after policy.Demand) []string {
	if !after.Confirmation.Holds() {
		return nil
	}
	key := config.Fingerprint(before, after)
	if known, ok := g.byDemandPair[key]; ok {
		return known
	}
	var found fingerprints
	for _, waited := range slices.Compact([]config.Duration{0, after.EscalateAfter}) {
		var was approvers
		if before.Confirmation != "" {
			was = g.from.approversOf(before, waited)
		}
		is := g.to.approversOf(after, waited)
		for _, user := range is.others.notIn(was.others) {
			found.add("approver", before.PolicyID, after.PolicyID, waited, [2]string{user.ID, user.Email})
		}
		for _, user := range is.own.notIn(was.own) {
			found.add("own approver", before.PolicyID, after.PolicyID, waited, [2]string{user.ID, user.Email})
		}
	}
	for _, method := range after.Methods {
		if !slices.Contains(before.Methods, method) {
			found.add("method", before.PolicyID, after.PolicyID, method)
		}
	}
	slices.Sort(found)
	g.byDemandPair[key] = found
	return found
}

// readingDifferences compares the gate of a server's prompts and resources.
func readingDifferences(before, after *snapshot.Server) []string {
	var found fingerprints
	if !offersReading(before) {
		found.add("opened", connectionOf(after), after.Resources, after.Prompts, settingsOf(after.ReadGuards()))
		return found
	}
	found.addIfChanged("connection", connectionOf(before), connectionOf(after))
	for pattern := range before.Resources {
		found.addEach("resource "+pattern, without(before.Resources[pattern], after.Resources[pattern]))
	}
	for pattern := range before.Prompts {
		found.addEach("prompt "+pattern, without(before.Prompts[pattern], after.Prompts[pattern]))
	}
	found.addGuardrails(before.ReadGuards(), after.ReadGuards())
	return found
}

// fingerprints is a list of fingerprints. Each method adds one for each difference that it is given.
type fingerprints []string

func (f *fingerprints) add(values ...any) { *f = append(*f, config.Fingerprint(values...)) }

func (f *fingerprints) addEach(kind string, values []string) {
	for _, value := range values {
		f.add(kind, value)
	}
}

func (f *fingerprints) addIfChanged(kind string, before, after any) {
	if config.Fingerprint(before) != config.Fingerprint(after) {
		f.add(kind, before, after)
	}
}

// addGuardrails adds the guardrails that are removed or added, and the order of the others if that changes.
func (f *fingerprints) addGuardrails(before, after guard.Chain) {
	was, is := settingsOf(before), settingsOf(after)
	removed, added := without(was, is), without(is, was)
	f.addEach("guardrail removed", removed)
	f.addEach("guardrail added", added)
	f.addIfChanged("guardrail order", without(was, removed), without(is, added))
}
