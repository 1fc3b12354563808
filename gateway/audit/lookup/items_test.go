package lookup

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

func TestEveryRecordOfAHistoryOutlastsArchiving(t *testing.T) {
	for _, kind := range Kinds {
		for _, verb := range verbs {
			if !audit.AlwaysKept(kind + "." + verb) {
				t.Errorf("archiving would take %s.%s out of an item's history: see audit.AlwaysKept", kind, verb)
			}
		}
	}
}
