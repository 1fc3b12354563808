package impact

import (
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file gathers like warnings, so that one cause with many effects does not hide the other warnings.

// A Warning is a problem together with what is needed to gather it with like ones.
type Warning struct {
	config.Problem
	// Kind is equal for like warnings.
	Kind string
	// Label tells it from like warnings, such as `policy "refunds" on payments`.
	Label string
}

// mostUngathered is how many like warnings are each given in full.
const mostUngathered = 3

// Gather returns the warnings as problems. Where many are alike, it gives the first in full and names the others in it.
func Gather(warnings []Warning) []config.Problem {
	labels := map[string][]string{}
	for _, w := range warnings {
		labels[w.Kind] = append(labels[w.Kind], w.Label)
	}
	var problems []config.Problem
	gathered := map[string]bool{}
	for _, w := range warnings {
		if gathered[w.Kind] {
			continue
		}
		if like := labels[w.Kind]; len(like) > mostUngathered {
			gathered[w.Kind] = true
			w.Message += fmt.Sprintf(" (and %d more like this: %s)", len(like)-1, FirstTen(slices.Compact(like[1:])))
		}
		problems = append(problems, w.Problem)
	}
	return problems
}
