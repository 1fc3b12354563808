package wire

import (
	"net/http"
	"strings"
)

// This file reads W3C Trace Context. MCP carries a traceparent in _meta, and HTTP carries one in a header.

// traceparentSize is the length of a traceparent of version 00. A later version may add fields after these.
const traceparentSize = len("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")

// CallerTraceID returns the trace id of a client's message, or "" if it has no valid one.
// The message's own _meta comes first, because a proxy may have given the HTTP request a trace of its own.
func CallerTraceID(meta Object, header http.Header) string {
	id := TraceID(meta.Text(MetaTraceparent))
	if id != "" {
		return id
	}
	values := header["Traceparent"]
	if len(values) != 1 {
		return ""
	}
	return TraceID(values[0])
}

// TraceID returns the trace id in a traceparent, or "" if the traceparent is not valid.
func TraceID(traceparent string) string {
	if len(traceparent) < traceparentSize {
		return ""
	}
	version, rest, _ := strings.Cut(traceparent[:traceparentSize], "-")
	traceID, rest, _ := strings.Cut(rest, "-")
	parentID, flags, _ := strings.Cut(rest, "-")
	if !isHex(version, 2) || version == "ff" || !IsTraceID(traceID) || !isID(parentID, 16) || !isHex(flags, 2) {
		return ""
	}
	laterFields := traceparent[traceparentSize:]
	if laterFields != "" && (version == "00" || laterFields[0] != '-') {
		return ""
	}
	return traceID
}

// IsTraceID reports whether a text is a valid trace id: 32 lower-case hexadecimal digits, not all of them zero.
func IsTraceID(text string) bool { return isID(text, 32) }

// IsPlainTraceparent reports whether a text is a valid traceparent of version 00, which has no room for other text.
func IsPlainTraceparent(text string) bool {
	return strings.HasPrefix(text, "00-") && TraceID(text) != ""
}

func isID(text string, digits int) bool { return isHex(text, digits) && strings.Trim(text, "0") != "" }

func isHex(text string, digits int) bool {
	return len(text) == digits && strings.Trim(text, "0123456789abcdef") == ""
}
