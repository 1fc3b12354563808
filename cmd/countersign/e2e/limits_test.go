package e2e

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-mcp/countersign/web"
)

func TestAPasskeySignsATimeBoxWithItsLimits(t *testing.T) {
	t.Parallel()
	approver, o := openBrowser(t), openOffice(t)
	approver.enrol(o.url + o.invite(controller))
	bot := o.agent("support-bot")
	refund := func(amount int, note string) string { return fmt.Sprintf(`{"amount":%d,"note":%q}`, amount, note) }
	approver.visit(o.url + "/requests/" + bot.call("refund", refund(25, "a")).is("pending"))
	approver.click(`label:has([value="15m"])`)
	approver.click(".allows-more summary")
	approver.click(`[value="named"]`)
	contains(t, "the form", approver.text(), "if their arguments are exactly these")
	approver.click(`[name=vary][value=note]`)
	approver.fill("uses", "1")
	contains(t, "the form", approver.text(), "only in the ticked arguments", "Calls beyond your number are held")
	omits(t, "the form", approver.text(), "any arguments", "exactly these")
	approver.follow("[data-passkey=get]")

	bot.call("refund", refund(26, "a")).is("pending")
	bot.call("refund", refund(25, "b")).is("approved")
	bot.call("refund", refund(25, "c")).is("pending")
	bot.call("refund", refund(25, "a")).is("approved")
	contains(t, "the log", o.run("audit", "export", "--format", "jsonl"), `\"limits\":{\"varyingArguments\":[\"note\"],\"maxUses\":1}`)
}

func TestATimeBoxCanBeTiedToOneSession(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	approver, token := o.enrol(controller), o.token("support-bot")
	one, another := o.connect(client{token: token, version: "2025-11-25", name: "a\x00\x1b[2J"}), o.connect(client{token: token, version: "2025-11-25"})
	page := "/requests/" + one.call("refund", small).is("pending")
	contains(t, "the form", approver.get(page).text(), "Only from the MCP session")
	approver.post(page+"/approve", url.Values{"validity": {"15m"}, "session": {"same"}, "totp": {approver.code()}}).accepted()
	one.call("refund", other).is("approved")
	another.call("refund", other).is("pending")
	ledger := approver.download("/ledger.csv?sameSession=true")
	equal(t, "the client's name", ledger.column("clientName"), "a\uFFFD\uFFFD[2J")
}

// The binary's deadlines go by the real clock, so this runs its HTTP server on pipes, where time passes at once.
func TestABodyHasFiveMinutesAndItsCallAnyTime(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{"{": "late after 5m0s", "{}": "answered after 1h0m0s"} {
		synctest.Test(t, func(t *testing.T) {
			began, ended := time.Now(), make(chan string)
			server := web.New(web.Options{PublicURL: &url.URL{Scheme: "http", Host: "localhost"}, Log: slog.Default(), MCP: func(_ http.ResponseWriter, r *http.Request, _ string) {
				// As the gateway does, it reads no further than the declared length.
				if _, err := io.ReadFull(r.Body, make([]byte, r.ContentLength)); errors.Is(err, os.ErrDeadlineExceeded) {
					ended <- "late"
					return
				}
				select {
				case <-time.After(time.Hour):
					ended <- "answered"
				case <-r.Context().Done():
					ended <- "cut"
				}
			}}).HTTPServer()
			client, served := net.Pipe()
			go func() { _ = server.Serve(&oneConnection{conn: served}) }() // it ends at the second Accept
			_, err := io.WriteString(client, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"+body)
			check(t, err)
			how := <-ended
			equal(t, "the body "+body, fmt.Sprint(how, " after ", time.Since(began)), want)
			check(t, client.Close())
			time.Sleep(time.Second) // in no real time, for the server to close its end
		})
	}
}

// A oneConnection is a listener that accepts once.
type oneConnection struct{ conn net.Conn }

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneConnection) Close() error   { return nil }
func (*oneConnection) Addr() net.Addr { return &net.UnixAddr{} }
