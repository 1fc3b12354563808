package page

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file works out what a picker shows. A picker is a field with too many choices to draw at once. To search it, the
// browser sends the whole form, which is then drawn again and not saved.

// Each of these, followed by the name of a picker's field, names a field of the picker's own. static/picker.js has
// them too.
const (
	// FindPrefix is for the words that are typed into the picker.
	FindPrefix = "find:"
	// FoundPrefix is for the words whose matches the picker shows.
	FoundPrefix = "found:"
	// TurnPrefix is for the buttons that ask for a page of the matches.
	TurnPrefix = "turn:"
)

const (
	// MaxPlainChoices is the most choices that a field draws without a picker.
	MaxPlainChoices = 24
	// pickerPageSize is how many matches a picker shows at once, and the most chosen boxes that it keeps above them.
	pickerPageSize = 12
)

// Searches reports whether a form was sent to search the picker of this field. That is so if one of the picker's
// buttons sent it, or if its words have changed: without scripts, Enter in its search field presses the form's own
// button.
func Searches(values url.Values, field string) bool {
	return values.Has(TurnPrefix+field) || values.Get(FindPrefix+field) != values.Get(FoundPrefix+field)
}

// SearchesAnyPicker reports whether a form was sent to search one of its pickers. Such a form must not be saved.
func SearchesAnyPicker(values url.Values) bool {
	for name := range values {
		field, isOwn := pickerOf(name)
		if isOwn && Searches(values, field) {
			return true
		}
	}
	return false
}

// WithoutPickerFields copies the values of a form, and leaves out those that only say what its pickers show.
func WithoutPickerFields(values url.Values) url.Values {
	kept := url.Values{}
	for name, value := range values {
		_, isOwn := pickerOf(name)
		if !isOwn {
			kept[name] = value
		}
	}
	return kept
}

// pickerOf returns the name of a picker's field, given the name of one of the picker's own.
func pickerOf(name string) (field string, isOwn bool) {
	for _, prefix := range []string{FindPrefix, FoundPrefix, TurnPrefix} {
		if strings.HasPrefix(name, prefix) {
			return name[len(prefix):], true
		}
	}
	return "", false
}

// A Picker is what a picker shows. Each chosen value is in exactly one of Pinned, Matches and Carried, so that the form
// always sends it.
type Picker struct {
	// Text is the words that were searched for.
	Text string
	// Pinned are shown whatever is searched for: the box that stands for nothing, and the chosen ones if they are few.
	Pinned []Box
	// Matches are a page of the other boxes. Chosen ones come first.
	Matches search.Page[Box]
	// Carried are the chosen values whose boxes are not shown.
	Carried []string
	// Chosen has all the chosen values.
	Chosen map[string]bool
}

// NewPicker returns what the picker of a field shows, given the form's values. A chosen value that is not among the
// boxes gets one, so that it can be seen and taken away.
func NewPicker(values url.Values, field string, boxes []Box, chosen []string) Picker {
	picker := Picker{Text: values.Get(FindPrefix + field), Chosen: map[string]bool{}}
	for _, value := range chosen {
		picker.Chosen[value] = true
	}
	var ticked, others []Box
	for _, box := range withUnknown(boxes, chosen) {
		switch {
		case box.Value == "":
			picker.Pinned = append(picker.Pinned, box)
		case picker.Chosen[box.Value]:
			ticked = append(ticked, box)
		default:
			others = append(others, box)
		}
	}
	if len(ticked) <= pickerPageSize {
		picker.Pinned = append(picker.Pinned, ticked...)
		ticked = nil
	}

	number, _ := strconv.Atoi(values.Get(TurnPrefix + field)) // Anything but a number gives the first page.
	query := search.Query{Text: picker.Text, Page: number, Size: pickerPageSize}
	picker.Matches = search.Find(slices.Concat(ticked, others), query, Box.texts)
	for _, box := range ticked {
		isShown := slices.ContainsFunc(picker.Matches.Rows, func(shown Box) bool { return shown.Value == box.Value })
		if !isShown {
			picker.Carried = append(picker.Carried, box.Value)
		}
	}
	return picker
}

// withUnknown returns the boxes, after one for each chosen value that has none.
func withUnknown(boxes []Box, chosen []string) []Box {
	known := map[string]bool{"": true}
	for _, box := range boxes {
		known[box.Value] = true
	}
	var unknown []Box
	for _, value := range chosen {
		if !known[value] {
			known[value] = true
			unknown = append(unknown, Box{Value: value, Label: value, Note: "not offered here"})
		}
	}
	return append(unknown, boxes...)
}

// texts are those by which a picker finds the box.
func (b Box) texts() []string { return append([]string{b.Label, b.Note}, b.Keywords...) }

// PersonBox returns the box that chooses a person by their address. Its note has the address too if the label does not,
// since two people may have one name, and then the further notes.
func PersonBox(user *config.User, notes ...string) Box {
	if user.Name != "" {
		notes = append([]string{user.Email}, notes...)
	}
	return Box{
		Value:    user.Email,
		Label:    user.DisplayName(),
		Note:     strings.Join(notes, " · "),
		Keywords: search.PersonTexts(user),
	}
}
