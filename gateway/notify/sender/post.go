package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
)

// This file has what the senders that post JSON over HTTP share.

// maxReplyBytes is how much of a reply is read. The status says nearly all that is needed.
const maxReplyBytes = 4 << 10

// An object is a JSON object.
type object = map[string]any

func encode(payload object) []byte {
	body, err := json.Marshal(payload, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // Payloads are made of plain values, which always encode.
	}
	return body
}

// A post is one HTTP request to a service, with the rules for reading a refusal by that service.
type post struct {
	url  string
	body []byte
	// headers are sent in addition to the channel's own.
	headers map[string]string

	// quotableReply matches the replies that may be shown to admins. No other is shown, since it may echo a secret.
	quotableReply *regexp.Regexp
	// waitWhenThrottled is the least time to wait after 429 Too Many Requests.
	waitWhenThrottled time.Duration
	// retryRefusals means that a status such as 400 or 404 is not permanent.
	retryRefusals bool
}

// send makes the request, and returns nil if the service has accepted it.
func (p post) send(ctx context.Context, channel *config.Channel) *Failure {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(p.body))
	if err != nil {
		return &Failure{Cause: "its URL is not valid", Permanent: true}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Countersign")
	for name, secret := range channel.Headers {
		request.Header.Set(name, secret.Value)
	}
	for name, value := range p.headers {
		request.Header.Set(name, value)
	}
	response, err := network.HTTPClient(channel.AllowPrivate, p.url).Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The outer error quotes the URL, which may be a secret.
	}
	if err != nil {
		return &Failure{Cause: "it could not be reached: " + err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode/100 == 2 {
		return nil
	}
	return p.failure(response, reply)
}

// failure works out what a status other than success means for the next attempt.
func (p post) failure(response *http.Response, reply []byte) *Failure {
	status := response.StatusCode
	failure := &Failure{
		Cause:      fmt.Sprintf("it answered %d %s", status, http.StatusText(status)),
		RetryAfter: network.RetryAfter(response.Header),
		TooLarge:   status == http.StatusRequestEntityTooLarge,
	}
	if p.quotableReply != nil && p.quotableReply.Match(reply) {
		failure.Cause += ": " + string(reply)
	}
	switch {
	case status == http.StatusGone:
		failure.Permanent = true
	case status == http.StatusTooManyRequests:
		failure.RetryAfter = max(failure.RetryAfter, p.waitWhenThrottled)
	case status == http.StatusRequestTimeout, status >= 500:
		// The service is in trouble, so the whole channel waits and then tries again.
	case failure.RetryAfter == 0:
		failure.OnlyThisMessage = true
		failure.Permanent = !p.retryRefusals
	}
	return failure
}

// validateSecureURL is for a service whose credential is in every request. Only an operator may have that sent
// without TLS. The example completes the words "such as".
func validateSecureURL(channel *config.Channel, example string) []Problem {
	u, err := url.Parse(channel.URL.Value)
	if err == nil && isSecureURL(u, channel.AllowPrivate) {
		return nil
	}
	return []Problem{problemAt(KeyURL, "the url must be a whole https address, such as "+example+
		"; http works only where an operator allows a private address")}
}

func isSecureURL(u *url.URL, allowPrivate bool) bool {
	return u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http" && allowPrivate)
}
