package display

import (
	"github.com/go-json-experiment/json/jsontext"
)

// SummarizeText returns the start of a plain text on one line, such as a result or an error. Like Summarize, it always
// masks likely secrets, and keeps no part of the text in memory.
func SummarizeText(text string) (Summary, error) {
	object, _ := jsontext.AppendQuote([]byte(`{"text":`), text) // Invalid UTF-8 is replaced.
	root, invisible, err := parse(append(object, '}'), false, nil)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Invisible: invisible > 0}
	if text != "" {
		for _, span := range root.children[0].line(summaryBytes) {
			summary.Line = append(summary.Line, lineBreaks(span))
		}
	}
	summary.Cut = summary.Line.Has(Cut)
	return summary.detached(), nil
}
