package main

import (
	"context"
	"net"
	"net/http"
	"time"
)

// exposeMetrics serves them on a listener of their own, for as long as the server runs.
func (s *server) exposeMetrics(listener net.Listener) {
	s.log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	metrics := &http.Server{Handler: s.insights.Metrics(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	s.workers = append(s.workers, func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = metrics.Close() })
		if err := metrics.Serve(listener); ctx.Err() == nil {
			s.log.Error("metrics are no longer served", "error", err)
		}
	})
}
