package replay

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// This file words a report, for the command and the console alike.

// A Section is one comparison of a report, with the sentence that sums it up.
type Section struct {
	Headline string
	Lists    []List
}

// A List is the rows of a comparison under one heading. It has at least one.
type List struct {
	Heading string
	Rows    []Row
	// RepeatsTotal is whether its only row has the counts that the headline has given already.
	RepeatsTotal bool
}

// Opening says which calls were replayed.
func (r *Report) Opening() string {
	tools := counted(int64(r.AffectedTools), "tool")
	switch {
	case r.AffectedTools == 0:
		return "This affects no tool, so no call would have gone differently."
	case r.Unfinished:
		return fmt.Sprintf("This can affect %s. Only the newest records were searched, and they have %s to %s.",
			tools, counted(r.Calls, "call"), pronoun(r.AffectedTools))
	default:
		return fmt.Sprintf("This can affect %s, which had %s in the last %s.", tools, counted(r.Calls, "call"), r.period())
	}
}

// Sections returns the comparisons. There are none if no call could be judged.
func (r *Report) Sections() []Section {
	if r.Calls == r.Unread+r.notKeptCalls() {
		return nil
	}
	if r.IfEnforced == nil {
		return []Section{r.InForce.section("It would have meant ")}
	}
	return []Section{
		r.InForce.section("With observe mode as it is set, it would have meant "),
		r.IfEnforced.section("With everything enforced, both before and after, it would have meant "),
	}
}

func (c Comparison) section(lead string) Section {
	s := Section{Headline: lead + c.Total.String() + "."}
	add := func(heading string, rows []Row) {
		if len(rows) > 0 {
			repeatsTotal := len(rows) == 1 && rows[0].Counts == c.Total
			s.Lists = append(s.Lists, List{Heading: heading, Rows: rows, RepeatsTotal: repeatsTotal})
		}
	}
	add("By tool", c.ByTool)
	add("By person", c.ByPerson)
	add("By approver", c.ByApprover)
	return s
}

// Notes returns a sentence for each kind of call that is in no comparison.
func (r *Report) Notes() []string {
	var notes []string
	if len(r.NotKept) > 0 {
		notes = append(notes, fmt.Sprintf("Counted apart: %s, for which a condition needs arguments that were not kept "+
			"(%s). To keep those of later calls, turn on the server's capture.",
			counted(r.notKeptCalls(), "call"), r.notKeptTools()))
	}
	if r.Unread > 0 {
		notes = append(notes, fmt.Sprintf("Not judged yet: %s, for which a condition needs the arguments. "+
			"Reading arguments takes a passkey or a code.", counted(r.Unread, "call")))
	}
	if r.ByRemovedAgents > 0 {
		notes = append(notes, fmt.Sprintf("Left out: %s by agents that no longer exist.", counted(r.ByRemovedAgents, "call")))
	}
	if !r.ArchivedUntil.IsZero() {
		until := r.ArchivedUntil.Format("2 Jan 2006, 15:04 MST")
		notes = append(notes, fmt.Sprintf("Left out: the calls up to %s, whose records are archived.", until))
	}
	return notes
}

// String lists the counts that are not zero, as in "12 more holds, 1 fewer refusal".
func (c Counts) String() string {
	var parts []string
	add := func(calls int64, noun, rest string) {
		if calls > 0 {
			parts = append(parts, counted(calls, noun)+rest)
		}
	}
	add(c.MoreHolds, "more hold", "")
	add(c.FewerHolds, "fewer hold", "")
	add(c.MoreRefusals, "more refusal", "")
	add(c.FewerRefusals, "fewer refusal", "")
	add(c.OtherApproval, "hold", " for a different approval")
	if len(parts) == 0 {
		return "no change"
	}
	return strings.Join(parts, ", ")
}

func (r *Report) notKeptCalls() (calls int64) {
	for _, tool := range r.NotKept {
		calls += tool.Calls
	}
	return calls
}

// notKeptTools names the few tools with the most calls whose arguments were not kept.
func (r *Report) notKeptTools() string {
	const maxNamed = 3
	var names []string
	for _, tool := range r.NotKept[:min(maxNamed, len(r.NotKept))] {
		names = append(names, fmt.Sprintf("%s to %s on %s", humanize.Comma(tool.Calls), tool.Tool, tool.Server))
	}
	if len(r.NotKept) > maxNamed {
		names = append(names, "the rest to "+counted(int64(len(r.NotKept)-maxNamed), "other tool"))
	}
	return strings.Join(names, ", ")
}

func (r *Report) period() string {
	const day = 24 * time.Hour
	if period := time.Duration(r.Period); period%day == 0 {
		return counted(int64(period/day), "day")
	}
	return r.Period.String()
}

func pronoun(n int) string {
	if n == 1 {
		return "it"
	}
	return "them"
}

func counted(n int64, noun string) string { return english.Plural(int(n), noun, "") }
