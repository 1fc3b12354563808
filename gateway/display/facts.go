package display

import (
	"cmp"
	"slices"
)

// This file chooses the facts for the top of a page, and says first what they do not cover.

// maxFacts is how many facts fit on a phone's first screen.
const maxFacts = 4

func sortFacts(facts []Fact) {
	slices.SortStableFunc(facts, func(a, b Fact) int { return cmp.Compare(b.Rank, a.Rank) })
}

// limitFacts sorts a reading's facts, and replaces those beyond the limit with their number.
func (r *Reading) limitFacts() {
	sortFacts(r.Facts)
	if extra := len(r.Facts) - maxReadingFacts; extra > 0 {
		r.Facts = r.Facts[:maxReadingFacts]
		r.addFact(Notable, "%s not listed", counted(extra, "more fact is", "more facts are"))
	}
}

// facts returns all the facts of the call, the most important first.
func (cr *callReading) facts() []Fact {
	var facts []Fact
	if cr.invisible > 0 {
		characters := counted(cr.invisible, "invisible or direction-changing character",
			"invisible or direction-changing characters")
		facts = append(facts, Fact{Grave, say("%s, shown by code", characters)})
	}
	for _, n := range cr.read {
		facts = append(facts, n.reading.Facts...)
	}
	sortFacts(facts)
	if cr.Disagreement == nil {
		return facts
	}
	// It is second at most, so that it always fits. It is not always first, or it would hide a worse fact in a list.
	at := 0
	if len(facts) > 0 && facts[0].Rank >= Grave {
		at = 1
	}
	return slices.Insert(facts, at, Fact{Grave, cr.disagreement()})
}

// disagreement says how the arguments differ from the tool's schema.
func (cr *callReading) disagreement() Text {
	if cr.Disagreement.Unchecked {
		return say("Not checked against the tool's schema: its patterns are too costly to run on these arguments")
	}
	var parts []Text
	for _, phrase := range cr.Disagreement.Phrases() {
		var part Text
		if phrase.Path != "" {
			part = shorten(phrase.Path, 0, len(phrase.Path), nil, inPhrase)
		}
		parts = append(parts, append(part, Span{Words, phrase.Words}))
	}
	return say("Disagrees with the tool's schema: %s", joined("; ", parts...))
}

// topFacts returns the facts that fit. Partial is whether the page leaves some of the arguments out.
func (cr *callReading) topFacts(partial bool) (facts []Fact, incomplete bool) {
	facts = cr.facts()
	gaps := cr.gaps()
	if partial {
		gaps = append(gaps, say("Too large for one page: some of it is only in the raw JSON"))
	}
	if len(gaps) == 0 && len(facts) <= maxFacts {
		return facts, false
	}
	if extra := len(facts) - (maxFacts - 1); extra > 0 {
		facts = facts[:maxFacts-1]
		for _, n := range cr.read {
			n.reading.RepeatFacts = true
		}
		gaps = append(gaps, say("%s with the arguments below", counted(extra, "more fact is", "more facts are")))
	}
	return slices.Insert(facts, 0, Fact{Unread, joined(". ", gaps...)}), true
}

// gaps says what the readers did not read or could not list. It names the first such value, and counts the others.
func (cr *callReading) gaps() []Text {
	var first Text
	others := cr.unread
	for _, n := range cr.read {
		switch {
		case len(n.reading.GaveUp) == 0 && n.reading.Omitted == 0:
		case first != nil:
			others++
		case len(n.reading.GaveUp) > 0:
			first = say("Could not read all of %s: %s", n.shortName(), n.reading.GaveUp)
		default:
			first = say("The reading of %s leaves out %s", n.shortName(), counted(n.reading.Omitted, "line", "lines"))
		}
	}
	switch {
	case first == nil && others == 0:
		return nil
	case first == nil:
		return []Text{say("%s not read: the call is too large", counted(others, "value was", "values were"))}
	case others == 0:
		return []Text{first}
	default:
		return []Text{first, say("%s not read in full", counted(others, "other value was", "other values were"))}
	}
}

// shortName quotes the node's name, or that of the list that it is in.
func (n *node) shortName() Text {
	for n.parent.isList() {
		n = n.parent
	}
	return n.label.line(summaryNameBytes)
}
