package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"
)

// newCertificate returns a certificate for localhost and its key as PEM, and has the pool trust it.
func newCertificate(t *testing.T, serial int64, trusted *x509.CertPool) (certificate, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	packed, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	trusted.AppendCertsFromPEM(encoded)
	return string(encoded), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: packed}))
}

func TestTLSCarriesStreamsOverHTTP2AcrossARenewal(t *testing.T) {
	t.Parallel()
	o, trusted := openOffice(t), x509.NewCertPool()
	approver, token := o.enrol(controller), o.token("patient-bot")
	o.process.stop()
	firstCertificate, firstKey := newCertificate(t, 1, trusted)
	nextCertificate, nextKey := newCertificate(t, 2, trusted)
	flags := []string{"serve", "--listen", "0", "--tls-cert", o.write("cert.pem", firstCertificate), "--tls-key", o.write("key.pem", nextKey)}
	contains(t, "a start with another's key", o.try(flags...).stderr, "--tls-key", "does not match")
	contains(t, "a start without a key", o.try(flags[:5]...).stderr, "--tls-key")

	o.write("key.pem", firstKey)
	o.process = o.start(flags...)
	o.url = o.process.await(`url=(https://localhost:\d+) `)
	served := func() int64 {
		conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: trusted}}).DialContext(t.Context(), "tcp", strings.TrimPrefix(o.url, "https://"))
		check(t, err)
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: true}
	approver.client.Transport = transport
	approver.signIn(controller)
	inbox := approver.watchInbox()
	equal(t, "the protocol", inbox.protocol, "HTTP/2.0")
	inbox.shows(0)
	bot := o.connect(client{token: token, transport: transport, version: handshake})
	request := bot.call("refund", `{"amount":25}`).is("pending")
	inbox.shows(1)
	waiting := bot.begin(1, "refund", `{"amount":25}`)

	o.write("cert.pem", nextCertificate)
	o.advance(time.Minute)
	equal(t, "the certificate halfway through a renewal", served(), 1)
	o.write("key.pem", nextKey)
	o.advance(time.Minute)
	equal(t, "the certificate after it", served(), 2)

	approver.approve(request, "once").accepted()
	(<-waiting).is("approved")
	inbox.shows(0)
	o.bank.ran(`refund {"amount":25}`)
	o.process.stop()
}
