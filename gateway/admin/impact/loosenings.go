package impact

import (
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// Loosenings collects what a change loosens in two forms: sentences for the second admin to read, and fingerprints
// to compare when that admin agrees. Sentences cannot be compared, since they shorten lists and use names that may
// change or repeat.
type Loosenings struct {
	// Reasons are the sentences. There are none if the change needs no second admin.
	Reasons []string
	// given has the reasons that were passed to Add.
	given map[string]bool
	// values has a set of fingerprints for each subject, which names what is loosened, such as "refund on payments".
	values map[string]map[string]bool
}

// Add notes one loosening. The values are all that the second admin's agreement to it depends on.
// By convention the first is a word for the kind of loosening, so that two kinds never have the same values.
func (l *Loosenings) Add(reason, subject string, values ...any) {
	if l.given == nil {
		l.given = map[string]bool{}
	}
	if !l.given[reason] {
		l.given[reason] = true
		l.Reasons = append(l.Reasons, reason)
	}
	l.addFingerprints(subject, config.Fingerprint(values...))
}

func (l *Loosenings) addFingerprints(subject string, fingerprints ...string) {
	if l.values == nil {
		l.values = map[string]map[string]bool{}
	}
	if l.values[subject] == nil {
		l.values[subject] = map[string]bool{}
	}
	for _, fingerprint := range fingerprints {
		l.values[subject][fingerprint] = true
	}
}

// Stored returns the fingerprints as a referral stores them. Subjects with the same fingerprints share one entry,
// since one policy can loosen thousands of tools in the same way.
func (l *Loosenings) Stored() []config.Loosening {
	var groups []config.Loosening
	indexOf := map[string]int{}
	for _, subject := range slices.Sorted(maps.Keys(l.values)) {
		values := slices.Sorted(maps.Keys(l.values[subject]))
		key := config.Fingerprint(values)
		if _, known := indexOf[key]; !known {
			indexOf[key] = len(groups)
			groups = append(groups, config.Loosening{Values: values})
		}
		group := &groups[indexOf[key]]
		group.Subjects = append(group.Subjects, subject)
	}
	return groups
}

// Beyond returns the subjects that are loosened in a way that the agreed loosenings do not include.
func (l *Loosenings) Beyond(agreed []config.Loosening) []string {
	var allowed Loosenings
	for _, group := range agreed {
		for _, subject := range group.Subjects {
			allowed.addFingerprints(subject, group.Values...)
		}
	}
	var subjects []string
	for subject, values := range l.values {
		for value := range values {
			if !allowed.values[subject][value] {
				subjects = append(subjects, subject)
				break
			}
		}
	}
	slices.Sort(subjects)
	return subjects
}
