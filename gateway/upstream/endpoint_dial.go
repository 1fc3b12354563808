package upstream

import (
	"crypto/tls"
	"net/http"
)

// This file configures the HTTP connections to servers, so that no request is sent twice by accident.

// tlsSessions is for how many hosts a TLS session is kept, so that a new connection can resume it.
const tlsSessions = 1024

// httpSettings returns a function that makes the settings of a transport. They speak only HTTP/1.1, where net/http
// sends a POST again only if no byte of it was written. Over HTTP/2 it also does so after some resets.
func httpSettings() func() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	// Tenants can share TLS sessions: the gateway shows no client certificate, so a session stands for nobody.
	sessions := tls.NewLRUClientSessionCache(tlsSessions)
	return func() *http.Transport {
		return &http.Transport{
			Protocols:              &protocols,
			TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: sessions},
			TLSHandshakeTimeout:    ownMessageTimeout,
			MaxIdleConnsPerHost:    256,
			MaxResponseHeaderBytes: 1 << 20,
			DisableCompression:     true,
		}
	}
}
