package main

import (
	"net/http"
	"testing"
)

func TestMetricsHaveAListenerOfTheirOwn(t *testing.T) {
	t.Parallel()
	get := func(address string) string {
		return send(http.DefaultClient, must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
	}
	sh := newShell(t)
	server, gateway := sh.serve("--metrics-listen", "0")
	metrics := server.await(`(http://127\.0\.0\.1:\d+)/metrics`)
	contains(t, get(metrics+"/metrics"), "200 OK", `countersign_anomalies_total{kind="rate",tenant="default"} 0`, "go_goroutines")
	contains(t, get(metrics+"/login"), "404")
	omits(t, get(gateway+"/metrics"), "countersign_")
	contains(t, newShell(t).fails(exitFailed, "serve", "--listen", "0", "--metrics-listen", metrics[len("http://"):]), "give --metrics-listen another")
}
