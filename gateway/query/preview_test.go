package query_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what a page makes of a preview's answer.

// previewed holds a call that writes two lines to a file, gives it a preview, and reads both as an admin.
func previewed(
	t *testing.T, o *querytest.Office, state approval.Preview, answer approval.PreviewAnswer,
) query.HeldCall {
	t.Helper()
	request := o.Bot.Refund(`{"path":"/srv/notes.txt","content":"a\nb\n"}`)
	o.Approvals.KeepPreview(t.Context(), o.ID, request.ID, state, &answer)
	return assert.Must(o.Query.Call(t.Context(), o.As("ops@example.com"), request.ID, query.Mask))
}

func TestOnlyAnExactPreviewIsComparedWithTheCall(t *testing.T) {
	o := querytest.New(t, &url.URL{Scheme: "https", Host: "gate.example.com"})
	answered := approval.Preview{State: approval.PreviewAnswered}
	present := []string{"a\nc\n"}
	summary := func(state approval.Preview, answer approval.PreviewAnswer) string {
		return previewed(t, o, state, answer).Arguments.Summary.Line.String()
	}
	assert.Contains(t, summary(answered, approval.PreviewAnswer{Texts: present}), "Changes 1 of 2 lines")

	guarded := approval.Preview{State: approval.PreviewAnswered, Guardrails: "cards"}
	for _, line := range []string{
		summary(guarded, approval.PreviewAnswer{Texts: present}),
		summary(approval.Preview{State: approval.PreviewFailed}, approval.PreviewAnswer{Texts: present}),
		summary(answered, approval.PreviewAnswer{Texts: present, NotText: 1}),
		summary(answered, approval.PreviewAnswer{Texts: []string{"a\nc\n", "d\n"}}),
	} {
		assert.Contains(t, line, "may replace a file")
	}
}

func TestAnyAnswerOfAPreviewCanBeShown(t *testing.T) {
	o := querytest.New(t, &url.URL{Scheme: "https", Host: "gate.example.com"})
	deepest := strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)
	for text, fields := range map[string]int{
		` {"b":1,"a":{"c":2}}` + "\n": 2,
		`[1,2,3]`:                     3,
		`{"a":1,"a":2}`:               0, // As fields, one of the two values would be lost.
		`{}`:                          0,
		`"a"`:                         0,
		``:                            0,
		deepest:                       1,
	} {
		answer := approval.PreviewAnswer{Texts: []string{text}}
		part := previewed(t, o, approval.Preview{State: approval.PreviewAnswered}, answer).Preview.Parts[0]
		assert.Equal(t, len(part.Fields), fields, text[:min(len(text), 20)])
		if fields == 0 {
			assert.Equal(t, part.Text.Start.String(), text)
		}
	}
}

func TestSecretsInAnAgentsReasonAreMasked(t *testing.T) {
	const secret = "ghp_4kT9xW2mQ7vB1nR8sL5dF3hJ6yP0cZaE7uGi"
	o := querytest.New(t, &url.URL{Scheme: "https", Host: "gate.example.com"})
	request := o.Bot.Refund(`{"amount":1}`)
	caller := approval.Caller{Principal: o.Principal(o.Bot.Bearer), Polls: true, Reason: "I was given " + secret}
	assert.Must(o.Approvals.Resume(t.Context(), caller, request.ID))
	reason := assert.Must(o.Query.Request(t.Context(), o.As("ops@example.com"), request.ID)).StatedReason
	shown := reason.Text.Start.String()
	assert.Contains(t, shown, "I was given")
	assert.Equal(t, strings.Contains(shown, secret), false, "whether the secret is shown")
}
