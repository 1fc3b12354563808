package wire_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

const (
	traceID  = "0af7651916cd43dd8448eb211c80319c"
	parentID = "b7ad6b7169203331"
	bothIDs  = traceID + "-" + parentID
)

func TestOnlyAValidTraceparentHasATraceID(t *testing.T) {
	valid := []string{
		"00-" + bothIDs + "-01", "00-" + bothIDs + "-00", "cc-" + bothIDs + "-09", "01-" + bothIDs + "-01-more",
	}
	for _, traceparent := range valid {
		assert.Equal(t, wire.TraceID(traceparent), traceID)
	}
	for _, traceparent := range []string{
		"", traceID, "ff-" + bothIDs + "-01", "0g-" + bothIDs + "-01", "00-" + bothIDs + "-1", "00-" + bothIDs + "-0x",
		"00-" + bothIDs + "-01-more", "01-" + bothIDs + "-01more", "00-" + strings.ToUpper(bothIDs) + "-01",
		"00-" + strings.Repeat("0", 32) + "-" + parentID + "-01", "00-" + traceID + "-0000000000000000-01",
		"00-" + parentID + "-" + traceID + "-01", "00-0af7651916cd43dd 448eb211c80319c-" + parentID + "-01",
	} {
		if got := wire.TraceID(traceparent); got != "" {
			t.Errorf("%q has the trace id %s", traceparent, got)
		}
	}
}

func TestTheMessagesTraceComesBeforeTheHeaders(t *testing.T) {
	const other = "4bf92f3577b34da6a3ce929d0e0e4736"
	meta := func(traceparent string) wire.Object {
		return wire.Object{{Name: wire.MetaTraceparent, Value: wire.String(traceparent)}}
	}
	header := http.Header{}
	header.Add("traceparent", "00-"+other+"-"+parentID+"-01")
	assert.Equal(t, wire.CallerTraceID(meta("00-"+bothIDs+"-01"), header), traceID)
	assert.Equal(t, wire.CallerTraceID(meta("not valid"), header), other)
	assert.Equal(t, wire.CallerTraceID(nil, header), other)
	header.Add("traceparent", "00-"+bothIDs+"-01")
	assert.Equal(t, wire.CallerTraceID(nil, header), "")
}
