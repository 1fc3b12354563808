package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/web"
)

// This file makes a form safe to post twice. Each page gets a nonce. The first post with it runs, and its response is
// stored. A repeat gets that response, and does not run.

const (
	// nonceField is also named in static/live.js.
	nonceField = "form_nonce"
	// newNonceKey is where postOnce stores, for render, the function that makes a page's nonce.
	newNonceKey = "new form nonce"
	// browserLeftKey is where postOnce stores the channel that is closed when the browser closes the connection.
	// The handler's own context outlasts that.
	browserLeftKey = "browser left"
)

// postFormTag cannot match text from a person, an agent or a server, because templ escapes "<", ">" and quotes.
var postFormTag = regexp.MustCompile(`<form\b[^>]* method="post"[^>]*>`)

// withFormNonce adds one new nonce to every form of a page that posts. It is done here
// and not in the templates, so that a new form cannot be left without one.
func withFormNonce(c echo.Context, html []byte) []byte {
	newNonce, ok := c.Get(newNonceKey).(func() string)
	if !ok || !postFormTag.Match(html) {
		return html
	}
	field := `<input type="hidden" name="` + nonceField + `" value="` + newNonce() + `">`
	return postFormTag.ReplaceAll(html, []byte("${0}"+field))
}

// postOnce is middleware that gives a repeated post, such as a double tap or a reload, the result of the first.
// A post without a nonce always runs.
func (h *Handlers) postOnce(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		c.Set(newNonceKey, func() string {
			h.Cookies.GiveBrowserID(c.Response(), r)
			return h.Identity.NewFormNonce()
		})
		c.Set(browserLeftKey, r.Context().Done())
		nonce := r.PostForm.Get(nonceField)
		r.PostForm.Del(nonceField)
		r.Form.Del(nonceField)
		// The console's scripts post a form's fields only to get a challenge or a preview, which changes nothing.
		if nonce == "" || isFromScript(r) {
			return next(c)
		}

		claim, stored, err := h.Identity.Submit(r.Context(), h.submissionOf(c, nonce))
		switch {
		case errors.Is(err, identity.ErrDoneAlready):
			return render(c, statusOf(err), views.DoneAlready(messageOf(err)))
		case err != nil:
			return err
		case claim != nil:
			h.runClaimed(c, claim, next).send(c.Response().Writer)
			return nil
		}
		var first answer
		if err := json.Unmarshal(stored, &first); err != nil {
			return fmt.Errorf("reading the stored answer to a form: %w", err)
		}
		first.send(c.Response().Writer)
		return nil
	}
}

// isFromScript reports whether a script made the request, and not a link or a form.
func isFromScript(r *http.Request) bool { return r.Header.Get("Sec-Fetch-Dest") == "empty" }

// submissionOf describes a post, so that a repeat can be recognised: the same browser, nonce, URL and fields.
func (h *Handlers) submissionOf(c echo.Context, nonce string) identity.Submission {
	r := c.Request()
	cookie := h.Cookies.BrowserID(r)
	if isSignedIn(c) {
		cookie = h.Cookies.Token(r)
	}
	content := r.URL.RequestURI() + " " + r.PostForm.Encode()
	return identity.Submission{Session: sessionOf(c), Cookie: cookie, Nonce: nonce, Content: content}
}

// isSignedIn is false on a public route, whatever cookies the browser has.
func isSignedIn(c echo.Context) bool { return actorOf(c).User != nil }

// runClaimed runs the handler, stores its answer for repeats, and returns that answer unsent.
func (h *Handlers) runClaimed(c echo.Context, claim *identity.Claim, handle echo.HandlerFunc) *answer {
	r := c.Request()
	response := c.Response()
	client := response.Writer
	given := &answer{Status: http.StatusOK, Headers: client.Header().Clone()}
	response.Writer = given
	c.SetRequest(r.WithContext(claim.Context(r.Context())))

	// A panic becomes an error page here, so that the claim is finished in every case.
	failure := web.RecoverPanic()(handle)(c)
	if failure != nil {
		c.Error(failure)
	}
	outcome := outcomeOf(c, claim.Recorded(), failure)
	response.Writer = client
	c.SetRequest(r)

	if err := storeAnswer(r.Context(), claim, outcome, given); err != nil {
		// The post has run, so its answer is still sent. A repeat is told that the result is not known.
		h.Log.Error("cannot store the answer to a form", "route", c.Path(), "error", err)
	}
	return given
}

// storeAnswer finishes a claim with the answer that repeats of its post will get.
func storeAnswer(ctx context.Context, claim *identity.Claim, outcome identity.Outcome, given *answer) error {
	encoded, err := json.Marshal(given)
	if err != nil {
		return fmt.Errorf("encoding the answer: %w", err)
	}
	return claim.Finish(ctx, outcome, encoded)
}

// outcomeOf decides what a repeat of a post gets. Recorded says whether the post added to the log.
func outcomeOf(c echo.Context, recorded bool, failure error) identity.Outcome {
	status := c.Response().Status
	// A record alone does not mean a change, because refusals are recorded too. But if an internal error follows
	// a record, the change was already made.
	if recorded && (status < http.StatusBadRequest || status == http.StatusInternalServerError) {
		return identity.Changed
	}
	// Running a wrong guess again would count it twice.
	rejected := status == http.StatusUnprocessableEntity
	if !isSignedIn(c) {
		if rejected {
			return identity.Rejected
		}
		return identity.Repeatable
	}
	if rejected && proofOf(c).Method() != config.Manual {
		return identity.Answered
	}
	// A redirect ends an action, unless an error leads to signing in or to a step-up.
	if status == http.StatusSeeOther && failure == nil {
		return identity.Answered
	}
	return identity.Repeatable
}

// An answer is an http.ResponseWriter that keeps the response in memory.
type answer struct {
	Status  int
	Headers http.Header
	Body    []byte
}

func (a *answer) Header() http.Header    { return a.Headers }
func (a *answer) WriteHeader(status int) { a.Status = status }

func (a *answer) Write(p []byte) (int, error) {
	a.Body = append(a.Body, p...)
	return len(p), nil
}

func (a *answer) send(w http.ResponseWriter) {
	maps.Copy(w.Header(), a.Headers)
	w.WriteHeader(a.Status)
	_, _ = w.Write(a.Body) // It fails only if the browser has left, as it has after a double tap.
}
