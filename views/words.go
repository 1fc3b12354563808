package views

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the wording of values that many templates show: counts, sizes, durations and lists of names.

// sentence turns one of the product's own identifiers into a label. See page.IdentifierLabel.
func sentence(identifier string) string { return page.IdentifierLabel(identifier) }

// visible returns a name that an agent or a server chose, with invisible characters written as their codes. It is for
// attributes and other places that take only a string. Elsewhere, use the component that marks them.
func visible(name string) string { return display.Name(name).String() }

// validityWords says how long an approval lasts, such as "once", "15 min" or "2 days".
func validityWords(v config.Validity) string {
	d := time.Duration(v)
	switch {
	case v == config.Once:
		return "once"
	case d > 24*time.Hour && d%(24*time.Hour) == 0:
		return plural(int64(d/(24*time.Hour)), "day")
	case d%time.Hour == 0:
		return plural(int64(d/time.Hour), "hour")
	case d%time.Minute == 0:
		return fmt.Sprintf("%d min", d/time.Minute)
	default:
		return v.String()
	}
}

// plural writes a count with its noun, such as "1 call" or "1,200 calls".
func plural[N int | int64](n N, noun string) string { return english.Plural(int(n), noun, "") }

// withCommas writes a count with commas.
func withCommas[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func sizeWords(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return plural(bytes, "byte")
	case bytes < 1<<20:
		return fmt.Sprintf("%d KiB", (bytes+512)>>10)
	default:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
}

// listWords joins names as in a sentence, and counts those that do not fit.
func listWords(names []string, conjunction string) string {
	const most = 6
	if len(names) > most {
		others := plural(len(names)-(most-1), "other")
		names = append(slices.Clone(names[:most-1]), others)
	}
	return english.WordSeries(names, conjunction)
}

// optionsOf makes an option of each value, labelled by the function words.
func optionsOf[V ~string](values []V, words func(string) string) []Option {
	options := make([]Option, len(values))
	for i, value := range values {
		options[i] = Option{string(value), words(string(value))}
	}
	return options
}

func riskOptions() []Option { return optionsOf(config.Risks, sentence) }

// sentences joins the parts that are not empty, and ends each with a full stop.
func sentences(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	for i, part := range parts {
		parts[i] = strings.TrimSuffix(part, ".") + "."
	}
	return strings.Join(parts, " ")
}

// only returns the words if the condition holds, and otherwise an empty string.
func only(holds bool, words string) string {
	if holds {
		return words
	}
	return ""
}
