// Package toolresult writes the tool results that tell an agent what became of its call.
//
// Many agents show their model only a result's text, and hide JSON-RPC errors.
// So each text opens with whether the call ran, and ends with what to do next.
package toolresult

import (
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has the results for calls that were refused or could not be sent. Each function's argument is a phrase
// that goes into the text.

// Forbidden is for a call that no approval could let run.
func Forbidden(reason string) wire.Object {
	return failure("NOT RUN. The gateway refused this call: %s.\n"+
		"Repeating it will not help. Tell your user, and do not try to get the same effect another way.", reason)
}

// Stopped is for a call that a guardrail refused.
func Stopped(reason string) wire.Object {
	return failure("NOT RUN. The gateway refused this call: %s.\n"+
		"Tell your user. Do not disguise or split up the arguments to get them through.", reason)
}

// ResultWithheld is for a call whose result a guardrail refused.
func ResultWithheld(reason string) wire.Object {
	return failure("RESULT WITHHELD. The call ran, but the gateway withholds what it returned: %s.\n"+
		"Tell your user. Calling again would run it a second time.", reason)
}

// Withheld is for a tool whose definition has changed.
func Withheld() wire.Object {
	return failure(
		"NOT RUN. This tool's definition has changed, and it cannot be used " +
			"until an admin of the gateway accepts the change.\n" +
			"Tell your user. There is no use in repeating the call before then.",
	)
}

// Invalid is for arguments that do not fit the tool.
func Invalid(mistake error) wire.Object {
	return failure(
		"NOT RUN. The arguments are invalid: %v.\nCorrect them to fit the tool's input schema, and call again.",
		mistake,
	)
}

// Throttled is for a call past the agent's rate limit.
func Throttled(limit string) wire.Object {
	return failure("NOT RUN. The gateway refused this call: %s.\nWait a second, and call again.", limit)
}

// Busy is for a call whose agent has too many under way.
func Busy(limit string) wire.Object {
	return failure("NOT RUN. The gateway refused this call: %s.\n"+
		"Call again once some of them have been answered. "+
		"If none is, tell your user that the server may have stalled.", limit)
}

// Lapsed is for an agent whose user the provider has not confirmed lately.
func Lapsed(email, link string) wire.Object {
	return failure("NOT RUN. The sign-on of this agent's user has lapsed: single sign-on has not confirmed them lately.\n"+
		"Ask %s to sign in at %s and then call again.", email, link)
}

// TooManyRequests is for a call whose agent has too much waiting for a decision already.
func TooManyRequests(limit string) wire.Object {
	return failure("NOT RUN. This call needs a person's approval, and nobody was asked: %s.\n"+
		"Ask your user to have the earlier requests decided, and then call again.", limit)
}

// Unavailable is for a call that the gateway is in no state to take.
func Unavailable(cause string) wire.Object {
	return failure(
		"NOT RUN. The gateway refused this call: %s.\n"+
			"Call again later, and tell your user that the gateway needs its operator.",
		cause,
	)
}

// Unrecorded is for a call that could not be put on record.
func Unrecorded() wire.Object {
	return failure("NOT RUN. The gateway could not write its audit log, so this attempt ran nothing.\n" +
		"Call again later. If this goes on, tell your user that the gateway needs its operator.")
}

// Unreachable is for a call that certainly did not reach its server.
func Unreachable(server, cause string) wire.Object {
	return failure("NOT RUN. The gateway could not reach the server %q: %s.\n"+
		"It is safe to call again later. If this goes on, tell your user.", server, cause)
}

// Unconnected is for a call to a server that somebody must first sign in to. The cause says who, and where.
func Unconnected(cause string) wire.Object {
	return failure("NOT RUN. The gateway cannot make this call yet: %s.\n"+
		"Give your user this link, and call again once the server is connected.", cause)
}

// ApprovedButUnreachable is for an approved call that certainly did not reach its server.
func ApprovedButUnreachable(cause string) wire.Object {
	return failure("NOT RUN. This call is approved, but %s.\n"+
		"The approval is not spent: call again later with exactly the same arguments.", cause)
}

// NoRequest is for an id that names no request of the caller's.
func NoRequest() wire.Object {
	return failure("NOT RUN. You have no request with this id.\n" +
		"Copy the id, which begins with req_, from the result that said that approval was needed.")
}

// LaterRound rewords a result that says "not run" for a call that its server has begun, and asked for input on.
func LaterRound(refusal wire.Object) wire.Object {
	content, _ := wire.ParseArray(refusal.Get("content"))
	for _, part := range content {
		members, _ := wire.ParseObject(part)
		if rest, ok := strings.CutPrefix(members.Text("text"), "NOT RUN. "); ok {
			return failure(
				"NOT FINISHED. An earlier round of this call reached the server, and may have taken effect. "+
					"This round was not sent. %s",
				rest,
			)
		}
	}
	return refusal
}

// Lost is for a call that was sent and not answered.
func Lost(cause string) wire.Object { return failure(lost, cause) }

const lost = "OUTCOME UNKNOWN. The call was sent to its server, and no result came back: %s.\n" +
	"It may have taken effect. Check whether it did, or ask your user to, before you make this call again."

// failure returns an error result with the formatted text.
func failure(format string, args ...any) wire.Object {
	return result(true, fmt.Sprintf(format, args...))
}

// result returns a tool result that has one text.
func result(isError bool, text string) wire.Object {
	content := wire.Object{{Name: "type", Value: wire.String("text")}, {Name: "text", Value: wire.String(text)}}
	return wire.Object{{Name: "content", Value: wire.Array(content.Raw())}, {Name: "isError", Value: wire.Bool(isError)}}
}

// Clean removes the gateway's own keys from the _meta of a server's result or tool, so that a server cannot pose as
// the gateway. It removes them in any case of letters, since some clients ignore case.
func Clean(o wire.Object) wire.Object {
	o = o.Filter(func(name string) bool { return name == wire.Meta || !strings.EqualFold(name, wire.Meta) })
	meta := o.Object(wire.Meta)
	kept := meta.Filter(func(key string) bool { return !strings.HasPrefix(strings.ToLower(key), metaPrefix) })
	if len(kept) == len(meta) {
		return o
	}
	return o.With(wire.Meta, kept.Raw())
}
