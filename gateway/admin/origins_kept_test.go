package admin

import (
	"reflect"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestTheRecordsThatTellAnOriginOutlastArchiving(t *testing.T) {
	// The tenant gets one item in each of its lists, so that a new kind is covered too.
	tenant := &config.Tenant{SignOn: &config.SignOn{}}
	for _, field := range reflect.ValueOf(tenant).Elem().Fields() {
		if field.CanSet() && field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Pointer {
			field.Set(reflect.Append(field, reflect.New(field.Type().Elem().Elem())))
		}
	}
	items := fileItems(tenant)
	assert.Equal(t, len(items) > 2, true, "the lists have items")
	for _, it := range items {
		for _, verb := range []Verb{Created, Updated} {
			event := it.kind + "." + string(verb)
			assert.Equal(t, audit.AlwaysKept(event), true, event+" is kept")
		}
	}
}
