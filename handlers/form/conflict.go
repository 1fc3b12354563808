package form

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file handles two people who edit the same item at the same time.

// checkUnchanged returns an error if the form's item has been changed or removed since the form was opened.
func (f Form) checkUnchanged(tenant *snapshot.Snapshot, posted url.Values) error {
	if f.Values == nil {
		return nil
	}
	current, err := f.Open(tenant)
	if err != nil {
		return err
	}
	if current.Get(Seen) == posted.Get(Seen) {
		return nil
	}
	return mergeForReview(current, posted)
}

// mergeForReview returns the form with both people's edits, and marks the fields on which they disagree.
// The merged form is shown and not saved, because each edit may be right only without the other.
func mergeForReview(current, posted url.Values) *Rejection {
	opened, _ := url.ParseQuery(posted.Get(Seen)) // a field that cannot be read counts as changed
	merged := maps.Clone(posted)
	merged[Seen] = current[Seen]

	var changed []string
	var clashes []*fault.Error
	for _, name := range fieldsOfEither(current, opened) {
		original := comparableText(opened[name])
		theirs := comparableText(current[name])
		mine := comparableText(posted[name])
		if name == Seen || theirs == original {
			continue
		}
		changed = append(changed, fieldInWords(name))
		switch {
		case theirs == mine:
			// Both made the same edit.
		case mine == original:
			merged[name] = current[name]
		case max(len(opened[name]), len(current[name]), len(posted[name])) > 1:
			// Only checkboxes send several values, and each box is an edit of its own.
			var note string
			merged[name], note = mergeTicks(opened[name], current[name], posted[name])
			clashes = append(clashes, fault.New(fault.Conflict, "%s", note).On(name))
		case theirs == "":
			clash := fault.New(fault.Conflict, "They cleared this. Saving replaces that with yours.")
			clashes = append(clashes, clash.On(name))
		default:
			clash := fault.New(fault.Conflict, "They set this to “%s”. Saving replaces that with yours.", theirs)
			clashes = append(clashes, clash.On(name))
		}
	}
	const format = "Somebody else changed this while you had it open (%s), so nothing was saved. " +
		"The form now has their changes and yours. Check it, and send it again."
	summary := fault.New(fault.Conflict, format, strings.Join(changed, ", "))
	return &Rejection{Code: fault.Conflict, Values: merged, Faults: append([]*fault.Error{summary}, clashes...)}
}

// mergeTicks returns my ticked boxes, with the other person's changes to the original ones. The note names those.
func mergeTicks(original, theirs, mine []string) (merged []string, note string) {
	added, removed := notIn(theirs, original), notIn(original, theirs)
	var sentences []string
	if len(added) > 0 {
		sentences = append(sentences, "They ticked "+impact.FirstTen(added)+".")
	}
	if len(removed) > 0 {
		sentences = append(sentences, "They unticked "+impact.FirstTen(removed)+".")
	}
	return distinct[string](append(notIn(mine, removed), added...)), strings.Join(sentences, " ")
}

// notIn returns the values that are not among the others.
func notIn(values, others []string) []string {
	isOther := setOf(others)
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return isOther[value] })
}

func setOf(values []string) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// fieldsOfEither returns the sorted names of the fields that are in a, in b or in both.
func fieldsOfEither(a, b url.Values) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

// comparableText joins a field's values into a text that depends neither on their order nor on the kind of line ends.
func comparableText(values []string) string {
	sorted := slices.Sorted(slices.Values(values))
	return strings.TrimSpace(unixLines(strings.Join(sorted, ", ")))
}
